// What `windrow rma` measures on its default context, for any OpenSHMEM library.
// Usage: rma BYTES...; it prints a JSON object for each operation and size.
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PUT, GET, ADD, FETCH_ADD, BARRIER, REDUCE, OPS, REPEATS = 5, MOST_WORDS = 1 << 17 };
static const char *names[] = {"put", "get", "add", "fetch-add", "barrier", "reduce"};
static long sync_words[2][SHMEM_REDUCE_SYNC_SIZE];
static long *array, *sums, *work, *own;
static double *agreed;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void one_round(int op, int streamed, size_t len, size_t window, long round) {
    int pe = shmem_n_pes() - 1;
    switch (op) {
    case PUT:
        for (size_t at = 0; at < window * len; at += len)
            (streamed ? shmem_long_put_nbi : shmem_long_put)(array + at, own + at, len, pe);
        return shmem_quiet();
    case GET:
        if (!streamed) return shmem_long_get(own, array, len, pe);
        for (size_t at = 0; at < window * len; at += len) shmem_long_get_nbi(own + at, array + at, len, pe);
        return shmem_quiet();
    case ADD:
        for (size_t at = 0; at < window; at++) shmem_long_atomic_add(array + at, 1, pe);
        return shmem_quiet();
    case FETCH_ADD:
#if SHMEM_MAJOR_VERSION * 10 + SHMEM_MINOR_VERSION >= 15
        if (streamed) {
            for (size_t at = 0; at < window; at++) shmem_long_atomic_fetch_add_nbi(own + at, array + at, 1, pe);
            return shmem_quiet();
        }
#endif
        for (size_t at = 0; at < window; at++) own[at] = shmem_long_atomic_fetch_add(array + at, 1, pe);
        return;
    case BARRIER:
        return shmem_barrier_all();
    default:
        shmem_long_sum_to_all(sums, array, len, 0, 0, pe + 1, work, sync_words[round % 2]);
    }
}

// The seconds that PE 0 took, on every PE.
static double run(int op, int streamed, size_t len, size_t window, long rounds) {
    shmem_barrier_all();
    double start = now();
    if (op >= BARRIER || shmem_my_pe() == 0)
        for (long round = 0; round < rounds; round++) one_round(op, streamed, len, window, round);
    *agreed = now() - start;
    shmem_barrier_all();
    return shmem_double_g(agreed, 0);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median seconds of one operation.
static double measure(int op, int streamed, size_t len) {
    size_t window = !streamed ? 1 : MOST_WORDS / len > 4096 ? 4096 : MOST_WORDS / len;
    long rounds = 1;
    double times[REPEATS], shortfall;
    run(op, streamed, len, window, rounds);
    do {
        shortfall = 0.02 / run(op, streamed, len, window, rounds);
        rounds = rounds * (shortfall < 30 ? shortfall : 30) + 1;
    } while (shortfall >= 4);
    for (int i = 0; i < REPEATS; i++) times[i] = run(op, streamed, len, window, rounds) / rounds / window;
    qsort(times, REPEATS, sizeof *times, ascending);
    return times[REPEATS / 2];
}

int main(int argc, char **argv) {
    for (int i = 0; i < SHMEM_REDUCE_SYNC_SIZE; i++) sync_words[0][i] = sync_words[1][i] = SHMEM_SYNC_VALUE;
    shmem_init();
    array = shmem_calloc(MOST_WORDS, 8), sums = shmem_calloc(MOST_WORDS, 8), work = shmem_calloc(MOST_WORDS, 8);
    agreed = shmem_malloc(sizeof *agreed), own = malloc(MOST_WORDS * 8);
    for (long i = 0; i < MOST_WORDS; i++) own[i] = array[i] = i;
    for (int op = 0; op < OPS; op++) {
        int is_sized = op == PUT || op == GET || op == REDUCE;
        for (int arg = 1; arg < (is_sized ? argc : 2); arg++) {
            size_t len = is_sized ? atol(argv[arg]) / 8 : 1;
            if (len < 1 || len > MOST_WORDS) shmem_global_exit(2);
            double latency = measure(op, 0, len), each = op >= BARRIER ? latency : measure(op, 1, len);
            if (shmem_my_pe() == 0)
                printf("{\"op\": \"%s\", \"item_bytes\": %zu, \"seconds\": %g, \"items_per_second\": %g}\n",
                       names[op], op == BARRIER ? 0 : 8 * len, latency, 1 / each);
        }
    }
    fflush(stdout);
    shmem_finalize();
}
