/* Conveyors, elastic conveyors and biconveyors. */
#include <biconvey.h>

#include "check.h"

enum { LARGEST = 300000 };
static unsigned char item[LARGEST];

/* Every item is pulled twice, with an unpull between, and is read only after the next call. */
static void fixed(convey_t *c, size_t size, int count) {
    int next[pes], pushed = 0, total = 0;
    int64_t from;
    EACH(pe, pes) next[pe] = 0;
    CHECK(convey_begin(c, size, 0) == convey_OK && convey_item_size(c) == size);
    while (convey_advance(c, pushed == count * pes)) {
        for (; pushed < count * pes; pushed++) {
            memset(item, pushed / pes, size);
            if (!convey_push(c, item, pushed % pes)) break;
        }
        for (; convey_pull(c, item, NULL) == convey_OK; total++) {
            CHECK(convey_unpull(c) == convey_OK);
            unsigned char *same = convey_apull(c, &from);
            CHECK((uintptr_t)same % ((size & -size) < 64 ? size & -size : 64) == 0);
            convey_advance(c, pushed == count * pes);
            CHECK(same[0] == (unsigned char)next[from]++ && !memcmp(same, item, size));
        }
    }
    CHECK(convey_statistic(c, convey_PULLS) == 2 * total && convey_statistic(c, convey_UNPULLS) == total);
    CHECK(total == count * pes && convey_statistic(c, convey_PUSHES) == total && convey_statistic(c, convey_COMMS) > 0);
    CHECK(convey_reset(c) == convey_OK && convey_item_size(c) == 0 && convey_statistic(c, convey_PUSHES) == 0);
}

/* Runs of pulls with no other call between, which the header does itself. */
static void plain(convey_t *c) {
    long next[pes], pair[2], pushed = 0, count = 30000 * pes, total = 0;
    int64_t from;
    EACH(pe, pes) next[pe] = 0;
    convey_begin(c, sizeof pair, 0);
    while (convey_advance(c, pushed == count)) {
        while (pushed < count && convey_push(c, (long[]){me, pushed / pes}, pushed % pes)) pushed++;
        for (int run = 0; run < 1000 && convey_pull(c, pair, &from) == convey_OK; run++, total++)
            if (run == 999) convey_unpull(c), total--;
            else CHECK(pair[0] == from && pair[1] == next[from]++);
    }
    CHECK(total == count && convey_reset(c) == convey_OK);
}

/* The sizes include none, and those around one and two buffers of 256 bytes or 64 KiB. */
static size_t size_of(int number) {
    size_t sizes[] = {0, 1, 247, 248, 249, 496, 65528, 65529, 2 * 65528, LARGEST};
    return number < 10 ? sizes[number] : (size_t)number % 50;
}

static void elastic(convey_t *c) {
    int next[pes], pushed = 0, count = 500 * pes, total = 0;
    convey_item_t got;
    EACH(pe, pes) next[pe] = 0;
    EACH(i, LARGEST) item[i] = (unsigned char)(i % 251 + me);
    convey_begin(c, 8, 8);
    while (convey_advance(c, pushed == count)) {
        while (pushed < count && convey_epush(c, size_of(pushed / pes), item, pushed % pes)) pushed++;
        for (; convey_epull(c, &got) == convey_OK; total++) {
            CHECK(convey_unpull(c) == convey_OK && convey_advance(c, pushed == count) && convey_epull(c, &got) == convey_OK);
            CHECK(got.bytes == size_of(next[got.from]++));
            EACH(i, got.bytes) CHECK(((unsigned char *)got.data)[i] == (unsigned char)(i % 251 + got.from));
        }
    }
    CHECK(total == count && convey_reset(c) == convey_OK);
}

/* Every PE pushes only large items, and is done while its last item has not been fetched. PE 0 pulls nothing
 * at first, so the others find no room. */
static void large(convey_t *c) {
    int next[pes], pushed = 0, count = 3 * pes, total = 0, idle = me == 0 ? 200 : 0;
    convey_item_t got;
    EACH(pe, pes) next[pe] = 0;
    convey_begin(c, 8, 8);
    while (convey_advance(c, pushed == count)) {
        for (; pushed < count; pushed++) {
            memset(item, 16 * me + pushed / pes, LARGEST);
            if (!convey_epush(c, LARGEST - pushed / pes, item, pushed % pes)) break;
        }
        memset(item, 0xff, LARGEST);
        if (idle-- > 0) continue;
        for (; convey_epull(c, &got) == convey_OK; total++) {
            int number = next[got.from]++;
            CHECK(got.bytes == (size_t)(LARGEST - number));
            EACH(i, got.bytes) CHECK(((unsigned char *)got.data)[i] == 16 * got.from + number);
        }
    }
    CHECK(total == count && convey_statistic(c, convey_BYTES) > (int64_t)count * (LARGEST - 3));
    CHECK(convey_reset(c) == convey_OK);
}

/* A PE may push several large items, and small ones behind them, before any PE pulls. The items must
 * fit the memory of the conveyor's buffers, which the default buffers ensure. */
static void large_before_pulling(convey_t *c) {
    if (getenv("WINDROW_BUFFER_BYTES")) return;
    size_t lengths[] = {LARGEST, 5, LARGEST - 1, LARGEST - 2}, count = 0;
    convey_item_t got;
    convey_begin(c, 8, 8);
    EACH(i, 4) while (!convey_epush(c, lengths[i], item, (me + 1) % pes)) convey_advance(c, false);
    while (convey_advance(c, true))
        while (convey_epull(c, &got) == convey_OK) CHECK(count < 4 && got.bytes == lengths[count++]);
    CHECK(count == 4 && convey_reset(c) == convey_OK);
}

/* A pull that fails leaves the item before it in place. */
static void misfit(convey_t *c) {
    long first = 42, *held = NULL;
    convey_item_t got = {0};
    convey_begin(c, sizeof first, 0);
    CHECK(convey_push(c, &first, me) == convey_OK && convey_epush(c, 200, item, me) == convey_OK);
    while (convey_advance(c, true))
        if (!held) held = convey_apull(c, NULL);
        else if (convey_pull(c, item, NULL) < 0) CHECK(*held == 42 && convey_epull(c, &got) == convey_OK);
    CHECK(got.bytes == 200 && convey_reset(c) == convey_OK && convey_epull(c, &got) == convey_FAIL);
}

static void answer(const void *query, void *reply, void *size) {
    int numbers[3] = {0, me, me};
    memcpy(numbers, query, sizeof(int));
    numbers[0] += me;
    memcpy(reply, numbers, *(size_t *)size);
}

static void replies(biconvey_t *b, size_t reply_size) {
    int query[2] = {0}, reply[3], pulled = 0, count = 30000;
    CHECK(biconvey_begin(b, sizeof query, reply_size, answer, &reply_size) == convey_OK);
    while (biconvey_advance(b, query[0] == count)) {
        while (query[0] < count && biconvey_push(b, query, query[0] % pes)) query[0]++;
        for (; biconvey_pull(b, reply) == convey_OK; pulled++) CHECK(reply[0] == pulled + pulled % pes);
    }
    CHECK(pulled == count && biconvey_reset(b) == convey_OK);
}

/* One item goes round, so each must arrive in a buffer of its own. */
static void steady(convey_t *c) {
    int laps = 0;
    convey_begin(c, sizeof laps, 0);
    if (me == 0) CHECK(convey_push(c, &laps, right) == convey_OK);
    while (convey_advance(c, laps == 1))
        if (convey_pull(c, item, NULL) == convey_OK && ++laps && me != 0) CHECK(convey_push(c, item, right) == convey_OK);
    CHECK(convey_features(c) == convey_STEADY && convey_free(c) == convey_OK);
}

static void codes(convey_t *c) {
    convey_item_t got;
    CHECK(convey_push(c, item, 0) < 0 && convey_advance(c, true) < 0 && convey_begin(c, 0, 0) < 0);
    CHECK(convey_set_codec(c, &convey_standard_codec, NULL) == convey_FAIL && convey_features(c) == 0);
    convey_begin(c, 8, 0);
    CHECK(convey_epush(c, 8, item, 0) < 0 && convey_epull(c, &got) < 0 && convey_unpull(c) == convey_FAIL);
    CHECK(strstr(convey_error_string(c, convey_push(c, item, pes)), "no such PE") && convey_free(c) < 0);
    while (convey_advance(c, true)) {}
    CHECK(convey_free(c) == convey_OK && convey_free(NULL) == convey_OK && !convey_new_simple(0, NULL, NULL, 0));
}

/* Sends the numbers below COUNT to the next PE, and returns the bytes that were sent. */
static uint64_t sent_bytes(uint64_t options) {
    enum { COUNT = 100000 };
    convey_t *c = convey_new(SIZE_MAX, 0, NULL, options);
    uint64_t pushed = 0, pulled = 0, number;
    CHECK(convey_begin(c, sizeof number, 0) == convey_OK);
    while (convey_advance(c, pushed == COUNT)) {
        while (pushed < COUNT && convey_push(c, &pushed, right)) pushed++;
        while (convey_pull(c, &number, NULL) == convey_OK) CHECK(number == pulled++);
    }
    uint64_t sent = convey_statistic(c, convey_BYTES);
    CHECK(pulled == COUNT && convey_reset(c) == convey_OK);
    convey_free(c);
    return sent;
}

/* Small numbers take fewer bytes, but only on a link that crosses a network. */
static void compression(void) {
    uint64_t plain = sent_bytes(0), packed = sent_bytes(convey_opt_COMPRESS);
    CHECK(packed > 0 && (shmem_ptr(item, right) || packed < plain / 2));
}

int main(void) {
    start(SHMEM_THREAD_SINGLE);
    convey_t *c = convey_new(SIZE_MAX, 0, NULL, convey_opt_SCATTER), *small = convey_new(1, 0, NULL, 0);
    convey_t *e = convey_new_elastic(LARGEST, SIZE_MAX, 0, NULL, 0);
    biconvey_t *b = biconvey_new(SIZE_MAX, 0, NULL, 0);
    fixed(c, 8, 20000), fixed(c, 1, 300), fixed(c, 192, 1000), fixed(c, LARGEST, 3), fixed(small, 16, 100), fixed(e, 32, 1000);
    CHECK(convey_statistic(c, convey_CUMULATIVE + convey_BEGINS) == 4);
    plain(c), elastic(e), large(e), large_before_pulling(e), misfit(e), replies(b, 4), replies(b, 8), replies(b, 12);
    steady(convey_new_tensor(1000, 2, 1, 2, NULL, convey_opt_PROGRESS));
    codes(convey_new(SIZE_MAX, 0, NULL, convey_opt_QUIET | convey_opt_COMPRESS));
    if (!getenv("WINDROW_HOPS")) compression();
    convey_free(c), convey_free(small), convey_free(e), biconvey_free(b);
    shmem_finalize();
}
