/* Each collective, on a team and on an active set: of all PEs, and of every other one. */
#include <complex.h>

#include "check.h"

enum { MOST = 64, MANY = 40000 };
static long from[MOST], to[MOST], sync_words[SHMEM_SYNC_SIZE];

#define SUMS(T) { \
    static T in[2], out[2]; \
    in[0] = (T)(rank + 1), in[1] = 2; \
    shmem_sum_reduce(team, out, in, 2); \
    CHECK(out[0] == (T)(size * (size + 1) / 2) && out[1] == (T)(2 * size)); \
    shmem_sum_exscan(team, out, in, 2); \
    CHECK(out[1] == (T)(2 * rank)); \
    shmem_sum_inscan(team, out, in, 2); \
    CHECK(out[0] == (T)((rank + 1) * (rank + 2) / 2)); \
    shmem_prod_reduce(team, in, in, 2); \
    CHECK(in[1] == (T)(1 << size)); \
}

static void on_team(shmem_team_t team) {
    int rank = shmem_team_my_pe(team), size = shmem_team_n_pes(team);
    static double complex turned;
    static long double many[MANY];
    static short mask;
    SUMS(signed char) SUMS(uint16_t) SUMS(float) SUMS(long) SUMS(long double) SUMS(float complex) SUMS(double complex)
    turned = I, mask = (short)(1 << rank);
    shmem_sum_reduce(team, &turned, &turned, 1), shmem_xor_reduce(team, &mask, &mask, 1);
    CHECK(turned == size * I && mask == (1 << size) - 1);
    EACH(i, MANY) many[i] = -i - rank;
    shmem_min_reduce(team, many, many, MANY);
    EACH(i, MANY) CHECK(many[i] == -i - size + 1);

    EACH(i, MOST) from[i] = 100 * rank + i;
    shmem_broadcast(team, to, from, 2, size - 1);
    CHECK(to[1] == 100 * (size - 1) + 1);
    shmem_collect(team, to, from, rank);
    EACH(r, size) EACH(i, r) CHECK(to[r * (r - 1) / 2 + i] == 100 * r + i);
    shmem_alltoall(team, to, from, 2);
    EACH(r, size) CHECK(to[2 * r + 1] == 100 * r + 2 * rank + 1);
    to[1] = -1;
    shmem_alltoalls(team, to, from, 2, 3, 2);
    EACH(r, size) CHECK(to[4 * r + 2] == 100 * r + 6 * rank + 3 && to[1] == -1);
    CHECK(shmem_sync(team) == 0 && shmem_fcollectmem(team, NULL, NULL, 0) == 0);
}

#define SET 0, log_stride, size
static void on_set(int log_stride, int rank, int size) {
    static const long constants[] = {5, 6};
    static long work[MOST];
    EACH(i, MOST) from[i] = 100 * rank + i, to[i] = -1;
    EACH(turn, 20) shmem_barrier(SET, sync_words);
    shmem_broadcast64(to, from, 2, size - 1, SET, sync_words);
    CHECK(to[1] == (rank == size - 1 ? -1 : 100 * (size - 1) + 1));
    shmem_broadcast64(to, constants, 2, 0, SET, sync_words);
    CHECK(rank == 0 || to[1] == 6);
    shmem_collect64(to, from, rank, SET, sync_words);
    EACH(r, size) EACH(i, r) CHECK(to[r * (r - 1) / 2 + i] == 100 * r + i);
    shmem_alltoalls64(to, from, 2, 3, 2, SET, sync_words);
    EACH(r, size) CHECK(to[4 * r + 2] == 100 * r + 6 * rank + 3);
    shmem_long_max_to_all(from, from, 3, SET, work, sync_words);
    CHECK(from[2] == 100 * (size - 1) + 2);
    shmem_sync(SET, sync_words);
    EACH(i, SHMEM_SYNC_SIZE) CHECK(sync_words[i] == SHMEM_SYNC_VALUE);
}

int main(void) {
    shmem_team_t even, row, column, none = SHMEM_TEAM_WORLD, found;
    shmem_team_config_t config = {2};
    shmem_ctx_t ctx;
    static int word;
    start(SHMEM_THREAD_FUNNELED);
    int half = (pes + 1) / 2;
    on_team(SHMEM_TEAM_WORLD), on_team(SHMEM_TEAM_SHARED), on_set(0, me, pes);
    shmem_barrier_all();
    if (me % 2 == 0) on_set(1, me / 2, half);

    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 1, pes, NULL, 0, &none) != 0 && none == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_n_pes(none) == -1 && shmem_team_create_ctx(none, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 2 * half - 2, -2, half, &config, SHMEM_TEAM_NUM_CONTEXTS, &even) == 0);
    CHECK((even == SHMEM_TEAM_INVALID) == me % 2);
    if (even != SHMEM_TEAM_INVALID) {
        config.num_contexts = 0;
        CHECK(shmem_team_get_config(even, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 && config.num_contexts == 2);
        CHECK(shmem_team_translate_pe(even, half - 1, SHMEM_TEAM_WORLD) == 0);
        on_team(even);
        CHECK(shmem_team_create_ctx(even, SHMEMX_CTX_TRANSLATE_ONLY, &ctx) == 0);
        CHECK(shmem_ctx_get_team(ctx, &found) == 0 && found == even);
        shmem_atomic_inc(ctx, &word, 0);
    }
    /* That completes and destroys its context. */
    shmem_team_destroy(even);
    shmem_barrier_all();
    CHECK(word == (me == 2 * half - 2 ? half : 0));
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &column) == 0);
    CHECK(shmem_team_my_pe(row) == me % 2 && shmem_team_my_pe(column) == me / 2);
    on_team(column);
    shmem_finalize();
}
