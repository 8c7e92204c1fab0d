// Histogram and index-gather on `convey.h`, for any library that has that interface.
// Usage: convey histogram|index-gather ITEMS_PER_PE TABLE_WORDS_PER_PE
// It checks each run, and prints "conveyor SECONDS", the median of the warm runs.
//
// It has what Windrow's own kernels have: indices made beforehand, huge pages and prefetch.
// Define POLL() to call something in every round, for a library that needs it to make progress.
#define _GNU_SOURCE
#include <convey.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#ifndef POLL
#define POLL() ((void)0)
#endif

enum { REPEATS = 5, AHEAD = 24, WINDOW = 32, PE_BITS = 20, LARGE_WORDS = 1 << 18 };

typedef struct { uint64_t slot, word; } Request;
// A request that has been pulled, and whose table word is being prefetched.
typedef struct { Request request; int64_t from; } Waiting;

static size_t count, words;
static int me, pes;
// Each entry is an offset above PE_BITS, and a PE below.
static uint64_t *entries, *table, *gathered, *expected;
static convey_t *out, *back;

static void require(int holds, const char *what) {
    if (!holds) fprintf(stderr, "PE %d: %s\n", me, what), shmem_global_exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static uint64_t *allocate(size_t length) {
    void *memory = mmap(NULL, length * 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "out of memory");
    madvise(memory, length * 8, MADV_HUGEPAGE);
    return memset(memory, 0, length * 8);
}

static int owner(uint64_t entry) { return entry & ((1 << PE_BITS) - 1); }

// Any PE can draw any PE's entries, and so knows its own histogram without communication.
static void draw(int pe) {
    unsigned short state[3] = {pe + 1, 2, 3};
    for (size_t i = 0; i < count; i++) {
        uint64_t index = erand48(state) * words * pes;
        entries[i] = index / pes << PE_BITS | index % pes;
    }
}

static inline void histogram(int prefetches) {
    uint64_t waiting[WINDOW], *counts = table, *item;
    size_t next = 0, pulled = 0, added = 0;
    require(convey_begin(out, 8, 8) == convey_OK, "convey_begin failed");
    while (convey_advance(out, next == count)) {
        for (; next < count; next++) {
            uint64_t offset = entries[next] >> PE_BITS;
            if (!convey_push(out, &offset, owner(entries[next]))) break;
        }
        while (!prefetches && (item = convey_apull(out, NULL))) counts[*item]++;
        while (prefetches && (item = convey_apull(out, NULL))) {
            __builtin_prefetch(&counts[waiting[pulled++ % WINDOW] = *item], 1);
            if (pulled - added > AHEAD) counts[waiting[added++ % WINDOW]]++;
        }
        POLL();
    }
    while (added < pulled) counts[waiting[added++ % WINDOW]]++;
    convey_reset(out);
}

static inline int answer(Request request, int64_t from) {
    request.word = table[request.word];
    return convey_push(back, &request, from);
}

static inline void gather(int prefetches) {
    Waiting waiting[WINDOW];
    Request *item;
    int64_t from;
    size_t next = 0, pulled = 0, answered = 0;
    require(convey_begin(out, 16, 8) == convey_OK && convey_begin(back, 16, 8) == convey_OK, "convey_begin failed");
    for (int more; more = convey_advance(out, next == count), more | convey_advance(back, !more && answered == pulled);) {
        for (; next < count; next++) {
            Request request = {next, entries[next] >> PE_BITS};
            if (!convey_push(out, &request, owner(entries[next]))) break;
        }
        while (!prefetches && (item = convey_apull(out, &from)))
            if (!answer(*item, from)) {
                convey_unpull(out);
                break;
            }
        for (; prefetches; answered++) {
            while (pulled - answered < AHEAD && (item = convey_apull(out, &from))) {
                __builtin_prefetch(&table[item->word]);
                waiting[pulled++ % WINDOW] = (Waiting){*item, from};
            }
            Waiting *first = &waiting[answered % WINDOW];
            if (answered == pulled || !answer(first->request, first->from)) break;
        }
        while ((item = convey_apull(back, NULL))) gathered[item->slot] = item->word;
        POLL();
    }
    convey_reset(out), convey_reset(back);
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double measure(int gathers, int prefetches) {
    double seconds[1 + REPEATS];
    for (int run = 0; run <= REPEATS; run++) {
        for (size_t i = 0; i < words; i++) table[i] = gathers ? i << PE_BITS | me : 0;
        memset(gathered, 0xff, count * 8);
        shmem_barrier_all();
        double start = now();
        if (gathers) prefetches ? gather(1) : gather(0);
        else prefetches ? histogram(1) : histogram(0);
        shmem_barrier_all();
        seconds[run] = now() - start;
        require(!(gathers ? memcmp(gathered, entries, count * 8) : memcmp(table, expected, words * 8)), "wrong result");
    }
    qsort(seconds + 1, REPEATS, sizeof *seconds, ascending);
    return seconds[1 + REPEATS / 2];
}

int main(int argc, char **argv) {
    shmem_init();
    me = shmem_my_pe(), pes = shmem_n_pes();
    int gathers = argc == 4 && !strcmp(argv[1], "index-gather");
    require(gathers || (argc == 4 && !strcmp(argv[1], "histogram")), "usage: convey histogram|index-gather ITEMS WORDS");
    count = strtoull(argv[2], NULL, 10), words = strtoull(argv[3], NULL, 10);
    entries = allocate(count), gathered = allocate(count), table = allocate(words), expected = allocate(words);
    for (int pe = 0; !gathers && pe < pes; pe++) {
        draw(pe);
        for (size_t i = 0; i < count; i++) expected[entries[i] >> PE_BITS] += owner(entries[i]) == me;
    }
    draw(me);
    out = convey_new(SIZE_MAX, 0, NULL, convey_opt_RECKLESS | convey_opt_SCATTER);
    back = convey_new(SIZE_MAX, 0, NULL, convey_opt_RECKLESS);
    require(out && back, "convey_new failed");
    // On a large table, the faster of the two loops counts.
    double plain = measure(gathers, 0), ahead = words * pes >= 2 * LARGE_WORDS ? measure(gathers, 1) : plain;
    if (me == 0) printf("conveyor %.6f\n", plain < ahead ? plain : ahead);
    convey_free(out), convey_free(back);
    shmem_finalize();
}
