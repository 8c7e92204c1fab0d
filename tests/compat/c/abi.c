/* Stands for a binary that was built with the first release. It uses what the headers compile into a
 * program (inline code, struct layouts, constants, handles and signatures), and checks every answer. */
#include <biconvey.h>
#include <convey.h>
#include <pshmem.h>
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef convey_push
#error "compile with optimization, so that convey.h inlines pushes and pulls"
#endif

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(9)))
#define EACH(index, count) for (int index = 0; index < (int)(count); index++)

/* A struct for the library to fill in, with a word after it that shows whether the struct has grown. */
#define GUARD UINT64_C(0x5a5a5a5a5a5a5a5a)
#define GUARDED(type, name) struct { type value; uint64_t guard; } name = {.guard = GUARD}

enum { MOST_PES = 16 };
static int me, pes, left, right;

/* ---- convey.h and biconvey.h ---- */

/* Word i of item number n from a PE. */
static uint64_t word_of(int64_t pe, uint64_t n, int i) { return (uint64_t)pe << 40 | n << 8 | (uint64_t)i; }

/* Sends items of `words` words to every PE. The program and the library take turns at the inline
 * struct: a name in parentheses is the library's function, and not the macro. */
static void fixed_items(convey_t *c, int words) {
    enum { EACH_PAIR = 3000 };
    const struct windrow_hand *hand = (const struct windrow_hand *)c;
    uint64_t item[5], next[MOST_PES] = {0};
    int sent = 0, total = EACH_PAIR * pes, inline_pushes = 0, inline_pulls = 0;
    size_t bytes = 8 * (size_t)words;
    CHECK(convey_begin(c, bytes, 8) == convey_OK && convey_item_size(c) == bytes);
    while (convey_advance(c, sent == total) != convey_DONE) {
        for (; sent < total; sent++) {
            int pe = sent % pes;
            EACH(i, words) item[i] = word_of(me, sent / pes, i);
            inline_pushes += (size_t)pe < hand->destinations && hand->lanes[pe].next != hand->lanes[pe].end;
            if ((sent % 7 ? convey_push(c, item, pe) : (convey_push)(c, item, pe)) == convey_FAIL) break;
        }
        for (int round = 0;; round++) {
            int64_t from = -1;
            const uint64_t *got = item;
            inline_pulls += hand->next != hand->end;
            if (round % 4 == 0) got = convey_apull(c, &from);
            else if (round % 4 == 1) got = (convey_pull)(c, item, &from) == convey_OK ? item : NULL;
            else got = convey_pull(c, item, &from) == convey_OK ? item : NULL;
            if (!got) break;
            CHECK(from >= 0 && from < pes);
            EACH(i, words) CHECK(got[i] == word_of(from, next[from], i));
            if (round % 11 == 10) CHECK(convey_unpull(c) == convey_OK);
            else next[from]++;
        }
    }
    EACH(pe, pes) CHECK(next[pe] == EACH_PAIR);
    /* A library that left the struct empty would be right, but would make old binaries slow. Only a
     * conveyor of one hop, which is the default for so few PEs, has inline pushes. */
    CHECK(inline_pulls > total / 4 && (inline_pushes > total / 4 || getenv("WINDROW_HOPS")));
    CHECK(convey_statistic(c, convey_PUSHES) == total && convey_reset(c) == convey_OK);
}

enum { LARGEST = 100000, ELASTIC_ITEMS = 200 };
static size_t elastic_size(int n) { return n % 50 == 49 ? LARGEST : (size_t)n; }

static void elastic_items(void) {
    static unsigned char item[LARGEST];
    convey_t *c = convey_new_elastic(LARGEST, SIZE_MAX, 0, NULL, convey_opt_PROGRESS);
    GUARDED(convey_item_t, got);
    int sent = 0, pulled = 0;
    CHECK(convey_features(c) == (convey_ELASTIC | convey_STEADY) && convey_begin(c, 1, 1) == convey_OK);
    while (convey_advance(c, sent == ELASTIC_ITEMS)) {
        for (; sent < ELASTIC_ITEMS; sent++) {
            memset(item, sent, elastic_size(sent));
            if (convey_epush(c, elastic_size(sent), item, right) == convey_FAIL) break;
        }
        for (; convey_epull(c, &got.value) == convey_OK; pulled++) {
            CHECK(got.value.from == left && got.value.bytes == elastic_size(pulled) && got.guard == GUARD);
            EACH(i, got.value.bytes) CHECK(((const unsigned char *)got.value.data)[i] == pulled);
        }
    }
    CHECK(pulled == ELASTIC_ITEMS && convey_reset(c) == convey_OK && convey_free(c) == convey_OK);
}

static void answer(const void *query, void *reply, void *factor) {
    int asked, answers[2];
    memcpy(&asked, query, sizeof asked);
    answers[0] = asked * *(const int *)factor, answers[1] = me;
    memcpy(reply, answers, sizeof answers);
}

static void requests_and_replies(void) {
    enum { QUERIES = 10000 };
    biconvey_t *b = biconvey_new(SIZE_MAX, 0, NULL, 0);
    int factor = 3, asked = 0, answered = 0, reply[2];
    CHECK(biconvey_begin(b, sizeof asked, sizeof reply, answer, &factor) == convey_OK);
    while (biconvey_advance(b, asked == QUERIES)) {
        while (asked < QUERIES && biconvey_push(b, &asked, asked % pes) == convey_OK) asked++;
        for (; biconvey_pull(b, reply) == convey_OK; answered++)
            CHECK(reply[0] == 3 * answered && reply[1] == answered % pes);
    }
    CHECK(answered == QUERIES && biconvey_reset(b) == convey_OK && biconvey_free(b) == convey_OK);
}

static void conveyors(void) {
    convey_t *c = convey_new(SIZE_MAX, 0, NULL, convey_opt_QUIET | convey_opt_SCATTER);
    uint64_t item = 0;
    /* Outside a session, the inline code must find nothing to do, and call the library. */
    CHECK(convey_push(c, &item, 0) < 0 && convey_pull(c, &item, NULL) < 0);
    fixed_items(c, 1), fixed_items(c, 2), fixed_items(c, 3), fixed_items(c, 5);
    CHECK(convey_push(c, &item, 0) < 0 && convey_statistic(c, convey_CUMULATIVE + convey_BEGINS) == 4);
    CHECK(convey_set_codec(c, &convey_standard_codec, NULL) == convey_FAIL && convey_free(c) == convey_OK);
    CHECK(strstr(convey_version, "0.6"));
    elastic_items(), requests_and_replies();
}

/* ---- shmem.h ---- */

static void puts_and_gets(void) {
    static double global[4];
    static uint64_t signal;
    long *heap = shmem_calloc(8, sizeof *heap), own[4] = {me, me + 1, me + 2, me + 3}, back[4];
    double halves[4] = {0.5, 1.5, 2.5, me};
    shmem_long_iput(heap, own, 2, 1, 4, right);
    pshmem_long_p(heap + 1, -me, right);
    shmem_put_signal(global, halves, 4, &signal, 5, SHMEM_SIGNAL_SET, right);
    shmem_fence();
    shmem_putmem_signal(heap + 3, own, sizeof *own, &signal, 2, SHMEM_SIGNAL_ADD, right);
    CHECK(shmem_signal_wait_until(&signal, SHMEM_CMP_GT, 5) == 7 && global[1] == 1.5 && global[3] == left);
    shmem_barrier_all();
    CHECK(heap[0] == left && heap[1] == -left && heap[3] == left && heap[6] == left + 3);
    shmem_long_iget(back, heap, 1, 2, 4, right);
    CHECK(!memcmp(back, own, sizeof own) && shmem_g(global + 3, right) == me);
    shmem_ctx_getmem_nbi(SHMEM_CTX_DEFAULT, back, heap, 2 * sizeof *back, right);
    shmem_quiet();
    CHECK(back[1] == -me && shmem_ptr(heap, me) == heap && shmem_addr_accessible(global, right));
    shmem_free(heap);
}

static void atomics_and_locks(void) {
    static int tickets, swapped = 7;
    static uint64_t bits;
    static long lock, guarded;
    int ticket = shmem_atomic_fetch_inc(&tickets, 0);
    shmem_atomic_or(&bits, UINT64_C(1) << (32 + ticket), 0);
    CHECK(shmem_atomic_compare_swap(&swapped, 6, 1, right) == 7 && shmem_atomic_compare_swap(&swapped, 7, -2, right) == 7);
    CHECK(shmem_atomic_swap(&swapped, 3, right) == -2 && shmem_atomic_fetch_add(&swapped, 4, right) == 3);
    EACH(round, 10) {
        shmem_set_lock(&lock);
        shmem_p(&guarded, shmem_g(&guarded, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    CHECK(shmem_atomic_fetch(&bits, 0) == ((UINT64_C(1) << pes) - 1) << 32 && shmem_g(&guarded, 0) == 10 * pes);
    if (me == 0) CHECK(shmem_test_lock(&lock) == 0);
    shmem_barrier_all();
    if (me != 0) CHECK(shmem_test_lock(&lock) == 1);
    shmem_barrier_all();
    if (me == 0) shmem_clear_lock(&lock);
}

static void waits(void) {
    static int flags[3];
    const int without_first[3] = {1, 0, 0}, wanted[3] = {0, -5, 9};
    /* Whether -5 stands in each relation to -6, -5 and -4. */
    const int relations[6][4] = {{SHMEM_CMP_EQ, 0, 1, 0}, {SHMEM_CMP_NE, 1, 0, 1}, {SHMEM_CMP_GT, 1, 0, 0},
                                 {SHMEM_CMP_GE, 1, 1, 0}, {SHMEM_CMP_LT, 0, 0, 1}, {SHMEM_CMP_LE, 0, 1, 1}};
    size_t indices[3];
    shmem_atomic_set(flags + 1, -5, right), shmem_atomic_set(flags + 2, 9, right);
    shmem_wait_until_all(flags, 3, without_first, SHMEM_CMP_NE, 0);
    EACH(row, 6) EACH(i, 3) CHECK(shmem_test(flags + 1, relations[row][0], i - 6) == relations[row][i + 1]);
    CHECK(shmem_wait_until_any(flags, 3, NULL, SHMEM_CMP_GT, 0) == 2);
    CHECK(shmem_test_any(flags, 3, NULL, SHMEM_CMP_GT, 9) == SIZE_MAX);
    CHECK(shmem_wait_until_some(flags, 3, indices, without_first, SHMEM_CMP_LE, 0) == 1 && indices[0] == 1);
    CHECK(shmem_test_all_vector(flags, 3, NULL, SHMEM_CMP_EQ, wanted) == 1);
}

static void teams_and_contexts(void) {
    static long word;
    const long options[] = {0, SHMEM_CTX_PRIVATE, SHMEM_CTX_SERIALIZED | SHMEM_CTX_NOSTORE, SHMEMX_CTX_TRANSLATE_ONLY};
    shmem_team_t evens, found;
    shmem_team_config_t config = {.num_contexts = 2};
    GUARDED(shmem_team_config_t, stored);
    int members = (pes + 1) / 2;
    CHECK(shmem_team_n_pes(SHMEM_TEAM_WORLD) == pes && shmem_team_n_pes(SHMEM_TEAM_INVALID) == -1);
    CHECK(shmem_team_translate_pe(SHMEM_TEAM_SHARED, shmem_team_my_pe(SHMEM_TEAM_SHARED), SHMEM_TEAM_WORLD) == me);
    CHECK(shmem_ctx_get_team(SHMEM_CTX_DEFAULT, &found) == 0 && found == SHMEM_TEAM_WORLD);
    CHECK(shmem_ctx_get_team(SHMEM_CTX_INVALID, &found) != 0 && found == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 2, members, &config, SHMEM_TEAM_NUM_CONTEXTS, &evens) == 0);
    CHECK((evens == SHMEM_TEAM_INVALID) == (me % 2 == 1));
    if (evens == SHMEM_TEAM_INVALID) return;
    CHECK(shmem_team_get_config(evens, SHMEM_TEAM_NUM_CONTEXTS, &stored.value) == 0);
    CHECK(stored.value.num_contexts == 2 && stored.guard == GUARD);
    EACH(i, 4) {
        shmem_ctx_t ctx;
        CHECK(shmem_team_create_ctx(evens, options[i], &ctx) == 0 && shmem_ctx_get_team(ctx, &found) == 0 && found == evens);
        shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &(shmem_ctx_session_config_t){1}, SHMEM_CTX_SESSION_TOTAL_OPS);
        shmem_atomic_add(ctx, &word, 1L << i, members - 1);
        shmem_ctx_session_stop(ctx), shmem_ctx_quiet(ctx), shmem_ctx_destroy(ctx);
    }
    shmem_sync(evens);
    CHECK(word == (me / 2 == members - 1 ? 15 * members : 0));
    shmem_team_destroy(evens);
}

static void collectives(void) {
    static long source[MOST_PES], dest[MOST_PES], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    /* An old binary's pSync has the old length, and the library must stay within it. */
    static struct { long words[SHMEM_SYNC_SIZE], guard; } sync = {.guard = 77};
    EACH(i, SHMEM_SYNC_SIZE) sync.words[i] = SHMEM_SYNC_VALUE;
    EACH(pe, pes) source[pe] = 100 * me + pe;
#define COLLECTIVE(call) (shmem_barrier_all(), (call))
    CHECK(COLLECTIVE(shmem_broadcast(SHMEM_TEAM_WORLD, dest, source, 1, pes - 1)) == 0 && dest[0] == 100 * (pes - 1));
    CHECK(COLLECTIVE(shmem_alltoall(SHMEM_TEAM_WORLD, dest, source, 1)) == 0);
    EACH(pe, pes) CHECK(dest[pe] == 100 * pe + me);
    CHECK(COLLECTIVE(shmem_fcollect(SHMEM_TEAM_WORLD, dest, source, 1)) == 0);
    EACH(pe, pes) CHECK(dest[pe] == 100 * pe);
    CHECK(COLLECTIVE(shmem_sum_reduce(SHMEM_TEAM_WORLD, dest, source, 1)) == 0 && dest[0] == 50 * pes * (pes - 1));
    CHECK(COLLECTIVE(shmem_sum_inscan(SHMEM_TEAM_WORLD, dest, source, 1)) == 0 && dest[0] == 50 * me * (me + 1));
    COLLECTIVE(shmem_long_max_to_all(dest, source, 1, 0, 0, pes, work, sync.words));
    CHECK(dest[0] == 100 * (pes - 1));
    COLLECTIVE(shmem_collect64(dest, source, 1, 0, 0, pes, sync.words));
    EACH(pe, pes) CHECK(dest[pe] == 100 * pe);
    COLLECTIVE(shmem_barrier(0, 0, pes, sync.words));
    shmem_barrier_all();
    EACH(i, SHMEM_SYNC_SIZE) CHECK(sync.words[i] == SHMEM_SYNC_VALUE);
    CHECK(sync.guard == 77);
}

/* ---- shmemx.h ---- */

static void communication_queues(void) {
    static long word;
    /* Each op in turn, with its operand and the value that it leaves. */
    const long steps[][3] = {
        {SHMEMX_QUEUE_OP_PUT, 12, 12},        {SHMEMX_QUEUE_OP_ATOMIC_ADD, 6, 18}, {SHMEMX_QUEUE_OP_ATOMIC_INC, 0, 19},
        {SHMEMX_QUEUE_OP_ATOMIC_AND, 14, 2},  {SHMEMX_QUEUE_OP_ATOMIC_OR, 7, 7},   {SHMEMX_QUEUE_OP_ATOMIC_XOR, 9, 14},
        {SHMEMX_QUEUE_OP_ATOMIC_MIN, -3, -3}, {SHMEMX_QUEUE_OP_ATOMIC_MAX, 5, 5},  {SHMEMX_QUEUE_OP_ATOMIC_SET, 2, 2}};
    shmemx_queue_config_t config = {.elem_size = sizeof word, .sharing_model = SHMEMX_QUEUE_SHARED, .max_elems = 4};
    shmemx_queue_t queue;
    long back = 0;
    EACH(i, sizeof steps / sizeof *steps) {
        config.op_type = (int)steps[i][0];
        CHECK(shmemx_queue_comm_create(&queue, &config) == 0);
        CHECK(shmemx_queue_comm_push(queue, &word, &steps[i][1], 1, right) == 0 && shmemx_queue_local_flush(queue) == 0);
        CHECK(shmem_g(&word, right) == steps[i][2] && shmemx_queue_comm_destroy(queue) == 0);
    }
    config.op_type = SHMEMX_QUEUE_OP_GET;
    CHECK(shmemx_queue_comm_create(&queue, &config) == 0 && shmemx_queue_comm_push(queue, &back, &word, 1, right) == 0);
    CHECK(shmemx_queue_comm_destroy(queue) == 0 && back == 2);
}

/* An element is the number of hops that it has still to go. */
static void hop(shmemx_queue_t queue, const void *elements, size_t count, void *visits) {
    EACH(i, count) {
        long remaining = ((const long *)elements)[i] - 1;
        ++*(long *)visits;
        if (remaining > 0) shmemx_queue_data_push(queue, &remaining, 1, right);
    }
}

static void data_queues(void) {
    shmemx_queue_config_t config = {SHMEMX_QUEUE_OP_DATA, 3 * sizeof(int), SHMEMX_QUEUE_EXCLUSIVE, 0, 0, 0, SHMEM_TEAM_WORLD};
    shmemx_queue_t queue;
    GUARDED(shmemx_queue_size_t, sizes);
    int elements[100][3];
    long visits = 0, hops = 4;
    CHECK(shmemx_queue_data_create(&queue, &config) == 0);
    EACH(i, 100) CHECK(shmemx_queue_data_push(queue, (int[3]){me, i, -i}, 1, right) == 0);
    CHECK(shmemx_queue_progress(queue) == 0 && shmemx_queue_global_flush(queue) == 0);
    CHECK(shmemx_queue_query_size(queue, &sizes.value) == 0 && sizes.guard == GUARD);
    CHECK(sizes.value.arrived_elems == 100 && sizes.value.outstanding_elems == 0 && sizes.value.outstanding_bytes == 0);
    CHECK(shmemx_queue_data_pop(queue, elements, 100) == 100 && shmemx_queue_data_destroy(queue) == 0);
    EACH(i, 100) CHECK(elements[i][0] == left && elements[i][1] == i && elements[i][2] == -i);

    config = (shmemx_queue_config_t){.elem_size = sizeof hops, .max_bytes = 4096, .timeout_flush = 0.01};
    CHECK(shmemx_queue_op_create(&config.op_type, hop, &visits) == 0 && shmemx_queue_data_create(&queue, &config) == 0);
    EACH(i, 500) shmemx_queue_data_push(queue, &hops, 1, right);
    CHECK(shmemx_queue_data_destroy(queue) == 0 && visits == 2000);
}

static void variables_and_counters(void) {
    static long word;
    GUARDED(shmemx_pvar_info_t, pvar);
    GUARDED(shmemx_cvar_info_t, cvar);
    GUARDED(shmemx_pcntr_t, counters);
    shmemx_pvar_t handle;
    shmem_ctx_t ctx;
    int found = 0;
    EACH(i, shmemx_pvar_get_num()) {
        CHECK(shmemx_pvar_get_info(i, &pvar.value) == 0 && pvar.guard == GUARD);
        found += !strcmp(pvar.value.name, "puts.pending") && !strcmp(pvar.value.var_class, "level");
    }
    EACH(i, shmemx_cvar_get_num()) {
        CHECK(shmemx_cvar_get_info(i, &cvar.value) == 0 && cvar.guard == GUARD);
        found += !strcmp(cvar.value.name, "hops") && !strcmp(cvar.value.variable, "WINDROW_HOPS") && cvar.value.is_writable;
    }
    CHECK(found == 2 && shmem_ctx_create(0, &ctx) == 0 && shmemx_pvar_open_ctx(ctx, "puts.completed", &handle) == 0);
    EACH(i, 3) shmem_p(ctx, &word, i, right);
    shmem_g(ctx, &word, right);
    shmem_ctx_quiet(ctx);
    shmemx_pcntr_get_all(ctx, &counters.value);
    CHECK(counters.value.pending_put == 3 && counters.value.completed_put == 3 && counters.guard == GUARD);
    CHECK(counters.value.pending_get == 1 && counters.value.completed_get == 1 && shmemx_pvar_read(handle) == 3);
    shmemx_pvar_close(handle), shmem_ctx_destroy(ctx);
}

int main(void) {
    char name[SHMEM_MAX_NAME_LEN];
    int provided = -1, major, minor;
    CHECK(shmem_init_thread(SHMEM_THREAD_FUNNELED, &provided) == 0 && provided == SHMEM_THREAD_FUNNELED);
    shmem_info_get_version(&major, &minor), shmem_info_get_name(name);
    CHECK(major == SHMEM_MAJOR_VERSION && minor >= SHMEM_MINOR_VERSION && !strcmp(name, SHMEM_VENDOR_STRING));
    me = shmem_my_pe(), pes = shmem_n_pes();
    left = (me + pes - 1) % pes, right = (me + 1) % pes;
    CHECK(pes <= MOST_PES);
    conveyors();
    puts_and_gets(), atomics_and_locks(), waits(), teams_and_contexts(), collectives();
    communication_queues(), data_queues(), variables_and_counters();
    shmem_finalize();
}
