/* Puts, gets, atomics, signals, waits and locks, by their generic names, on the heap and on globals. */
#include "check.h"

enum { LONG_RUN = 100000 };
static const int table[3] = {4, 5, 6};
static int initialised = 77;
char large[64 << 20];

#define TRANSFERS(T) { \
    static T far[8]; \
    T near[8], back[8] = {0}; \
    EACH(i, 8) near[i] = (T)(10 * me + i); \
    shmem_put(ctx, far, near, 2, right); \
    shmem_put_nbi(far + 2, near + 2, 1, right); \
    shmem_p(ctx, far + 3, near[3], right); \
    shmem_iput(far + 4, near + 4, 2, 2, 2, right); \
    shmem_ibput(ctx, far + 5, near + 5, 2, 2, 1, 2, right); \
    shmem_ctx_quiet(ctx); \
    shmem_barrier_all(); \
    EACH(i, 8) CHECK(far[i] == (T)(10 * left + i)); \
    shmem_get(back, far, 2, right); \
    shmem_get_nbi(ctx, back + 2, far + 2, 1, right); \
    back[3] = shmem_g(far + 3, right); \
    shmem_ibget(back + 4, far + 4, 2, 2, 2, 2, right); \
    shmem_ctx_quiet(ctx); \
    EACH(i, 8) CHECK(back[i] == near[i]); \
    shmem_iget(ctx, back, far + 1, 1, 3, 3, right); \
    CHECK(back[0] == near[1] && back[1] == near[4] && back[2] == near[7]); \
    shmem_barrier_all(); \
}

#define ATOMICS(T) { \
    static T word, total; \
    T old[2]; \
    shmem_atomic_set(ctx, &word, 5, right); \
    shmem_ctx_fence(ctx); \
    CHECK(shmem_atomic_fetch_add(ctx, &word, 2, right) == 5); \
    CHECK(shmem_atomic_compare_swap(&word, 6, 0, right) == 7 && shmem_atomic_compare_swap(&word, 7, 9, right) == 7); \
    CHECK(shmem_atomic_swap(&word, (T)-3, right) == 9 && shmem_atomic_fetch(&word, right) == (T)-3); \
    shmem_atomic_fetch_inc_nbi(ctx, old, &word, right); \
    shmem_ctx_quiet(ctx); \
    shmem_atomic_fetch_nbi(old + 1, &word, right); \
    shmem_atomic_inc(&total, 0); \
    shmem_add(&total, 2, 0); \
    shmem_barrier_all(); \
    CHECK(old[0] == (T)-3 && old[1] == (T)-2 && shmem_g(&total, 0) == (T)(3 * pes)); \
    CHECK(shmem_test(&word, SHMEM_CMP_LT, 1) == ((T)-2 < 1)); \
    shmem_barrier_all(); \
}

static void on_context(shmem_ctx_t ctx) {
    static uint64_t bits;
    static double real;
    TRANSFERS(char) TRANSFERS(unsigned short) TRANSFERS(float) TRANSFERS(size_t) TRANSFERS(long double)
    shmem_atomic_set(ctx, &real, -0.5, right);
    shmem_atomic_set(ctx, &bits, 12, right);
    shmem_ctx_fence(ctx);
    CHECK(shmem_atomic_swap(ctx, &real, 1, right) == -0.5);
    CHECK(shmem_atomic_fetch_and(ctx, &bits, 6, right) == 12 && shmem_atomic_fetch_or(ctx, &bits, 5, right) == 4);
    CHECK(shmem_atomic_fetch_xor(ctx, &bits, 3, right) == 5 && shmem_atomic_fetch(ctx, &bits, right) == 6);
    shmem_barrier_all();
}

static void signals_and_waits(void) {
    static uint64_t signal;
    long *heap = shmem_calloc(LONG_RUN, sizeof *heap), *own = malloc(LONG_RUN * sizeof *own);
    EACH(i, LONG_RUN) own[i] = me + i;
    shmem_put_signal(heap, own, LONG_RUN, &signal, 3, SHMEM_SIGNAL_ADD, right);
    memset(own, 0, LONG_RUN * sizeof *own);
    shmem_signal_add(&signal, 4, right);
    CHECK(shmem_signal_wait_until(&signal, SHMEM_CMP_GT, 4) == 7 && shmem_signal_fetch(&signal) == 7);
    EACH(i, LONG_RUN) CHECK(heap[i] == left + i);

    int *flags = shmem_calloc(pes, sizeof *flags), seen[pes], wanted[pes];
    size_t indices[pes];
    EACH(pe, pes) seen[pe] = 0, wanted[pe] = pe + 1;
    CHECK(shmem_test_any(flags, pes, NULL, SHMEM_CMP_NE, 0) == SIZE_MAX && !shmem_test_all(flags, pes, NULL, SHMEM_CMP_NE, 0));
    shmem_barrier_all();
    EACH(pe, pes) shmem_atomic_set(flags + me, me + 1, pe);
    EACH(turn, pes) seen[shmem_wait_until_any_vector(flags, pes, seen, SHMEM_CMP_EQ, wanted)]++;
    EACH(pe, pes) CHECK(seen[pe] == 1);
    CHECK(shmem_wait_until_any(flags, pes, seen, SHMEM_CMP_EQ, 0) == SIZE_MAX && shmem_test_all(flags, pes, seen, SHMEM_CMP_EQ, 0));
    CHECK(shmem_wait_until_some(flags, pes, indices, NULL, SHMEM_CMP_GE, pes) == 1 && indices[0] == (size_t)pes - 1);
    EACH(turn, 200) seen[shmem_test_any(flags, pes, NULL, SHMEM_CMP_NE, 0)] = 0;
    EACH(pe, pes) CHECK(seen[pe] == 0);
    shmem_free(flags), shmem_free(heap), free(own);
}

static void locks(void) {
    static long lock, count;
    EACH(turn, 50) {
        if (turn % 2) shmem_set_lock(&lock);
        else while (shmem_test_lock(&lock)) {}
        shmem_p(&count, shmem_g(&count, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    CHECK(shmem_g(&count, 0) == 50 * pes && lock == 0);
}

static void memory(void) {
    int local = 0, *grown = shmem_malloc(sizeof *grown), *behind = shmem_align(16 << 20, 1);
    CHECK((uintptr_t)behind % (16 << 20) == 0 && !shmem_malloc(0));
    *grown = me;
    grown = shmem_realloc(grown, 32 << 20);
    CHECK(shmem_g(grown, right) == right && !shmem_realloc(grown, 0));
    CHECK(shmem_g(&initialised, right) == 77 && shmem_g(&table[1], right) == 5);
    CHECK(shmem_ptr(&initialised, me) == &initialised && !shmem_ptr(&local, me));
    CHECK(shmem_addr_accessible(large, right) && !shmem_addr_accessible(&local, right) && !shmem_pe_accessible(pes));
    large[sizeof large - 1] = (char)(me + 1);
    shmem_barrier_all();
    char *theirs = shmem_ptr(large, right);
    CHECK(shmem_g(large + sizeof large - 1, right) == right + 1 && (!theirs || theirs[sizeof large - 1] == right + 1));
    shmem_putmem(NULL, NULL, 0, right), shmem_getmem(NULL, NULL, 0, right), shmem_iput32(NULL, NULL, 1, 1, 0, right);
}

/* OpenSHMEM does not define a put or get that overlaps itself, but programs shift arrays so. */
static void shift(long *words, int count) {
    EACH(i, count + 1) words[i] = i;
    shmem_long_put(words + 1, words, count, me), shmem_quiet();
    EACH(i, count) CHECK(words[i + 1] == (long)i);
    shmem_long_get(words, words + 1, count, me);
    EACH(i, count) CHECK(words[i] == (long)i);
    shmem_long_get(words + 1, words, count, me);
    EACH(i, count) CHECK(words[i + 1] == (long)i);
}

static void overlap(void) {
    static long global[130];
    long *heap = shmem_malloc(sizeof global);
    shift(global, 3), shift(global, 128), shift(heap, 3), shift(heap, 128);
    shmem_free(heap);
}

int main(void) {
    shmem_ctx_t ctx;
    start(SHMEM_THREAD_SINGLE);
    on_context(SHMEM_CTX_DEFAULT);
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, NULL, 0);
    on_context(ctx);
    ATOMICS(int) ATOMICS(uint32_t) ATOMICS(long long) ATOMICS(size_t)
    shmem_ctx_session_stop(ctx);
    signals_and_waits(), locks(), memory(), overlap();
    shmem_finalize();
}
