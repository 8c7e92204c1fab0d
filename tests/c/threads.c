/* Threads that share the default context and a queue, while each is in collectives of its own team. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 3, ROUNDS = 20, LONG = 20000 };
static shmem_team_t teams[THREADS];
static shmemx_queue_t queue;
static long count, lock, guarded, values[THREADS][LONG], flags[THREADS];

static void *work(void *argument) {
    long id = (long)argument, *own = values[id];
    shmem_team_t child;
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_create(id == 0 ? 0 : SHMEM_CTX_PRIVATE, &ctx) == 0);
    EACH(round, ROUNDS) {
        shmem_atomic_inc(&count, 0), shmem_atomic_inc(ctx, &count, 0);
        shmemx_queue_data_push(queue, &id, 1, right);
        shmem_set_lock(&lock);
        shmem_p(&guarded, shmem_g(&guarded, 0) + 1, 0);
        shmem_clear_lock(&lock);
        CHECK(shmem_team_split_strided(teams[id], 0, 1, pes, NULL, 0, &child) == 0);
        EACH(i, LONG) own[i] = id + round;
        shmem_sum_reduce(child, own, own, round % 5 ? 1 : LONG);
        CHECK(own[0] == pes * (id + round));
        shmem_team_destroy(child);
    }
    shmem_ctx_destroy(ctx);
    shmem_atomic_set(&flags[(id + 1) % THREADS], 1, right);
    shmem_wait_until(&flags[id], SHMEM_CMP_EQ, 1);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    long popped[THREADS * ROUNDS + 1];
    start(SHMEM_THREAD_MULTIPLE);
    shmemx_queue_data_create(&queue, &(shmemx_queue_config_t){.elem_size = 8, .sharing_model = SHMEMX_QUEUE_SHARED});
    EACH(id, THREADS) shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &teams[id]);
    EACH(id, THREADS) pthread_create(&threads[id], NULL, work, (void *)(long)id);
    EACH(id, THREADS) pthread_join(threads[id], NULL);
    shmemx_queue_global_flush(queue);
    CHECK(shmemx_queue_data_pop(queue, popped, THREADS * ROUNDS + 1) == THREADS * ROUNDS);
    shmemx_queue_data_destroy(queue);
    shmem_barrier_all();
    CHECK(shmem_g(&count, 0) == 2 * THREADS * ROUNDS * pes && shmem_g(&guarded, 0) == THREADS * ROUNDS * pes);
    shmem_finalize();
}
