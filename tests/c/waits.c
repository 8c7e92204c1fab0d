/* A PE that waits still sends what its sessions hold back, and forwards for its queues. */
#include "check.h"

static long ball, finished;

static void ping_pong(shmem_ctx_t ctx) {
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, NULL, 0);
    EACH(way, 3) {
        long turn = ball + 1;
        shmem_barrier_all();
        if (me == 0) shmem_atomic_set(ctx, &ball, turn, right);
        if (way == 0) shmem_wait_until(&ball, SHMEM_CMP_EQ, turn);
        if (way == 1) while (!shmem_test(&ball, SHMEM_CMP_EQ, turn)) {}
        if (way == 2) while (shmem_atomic_fetch(&ball, me) != turn) {}
        if (me != 0) shmem_atomic_set(ctx, &ball, turn, right);
    }
    shmem_ctx_session_stop(ctx);
    shmem_barrier_all();
}

/* The last PE pops what PE 0 has pushed, while those on its way wait for a flag. */
static void forward(void) {
    shmemx_queue_t queue;
    long element = 7;
    shmemx_queue_data_create(&queue, &(shmemx_queue_config_t){.elem_size = 8});
    if (me == 0) shmemx_queue_data_push(queue, &element, 1, pes - 1), shmemx_queue_local_flush(queue);
    if (me == pes - 1) {
        while (!shmemx_queue_data_pop(queue, &element, 1)) {}
        EACH(pe, pes) shmem_atomic_inc(&finished, pe);
    }
    shmem_wait_until(&finished, SHMEM_CMP_NE, 0);
    finished = 0;
    shmemx_queue_data_destroy(queue);
}

int main(void) {
    for (int level = SHMEM_THREAD_SINGLE; level <= SHMEM_THREAD_MULTIPLE; level += 3) {
        shmem_ctx_t ctx;
        start(level);
        shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx);
        ping_pong(ctx), ping_pong(SHMEM_CTX_DEFAULT), forward();
        shmem_ctx_destroy(ctx);
        shmem_finalize();
    }
}
