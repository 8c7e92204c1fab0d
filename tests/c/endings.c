/* Ends a job in the way that its argument names. The last PE is the culprit, while the others wait. */
#include <convey.h>

#include "check.h"

#define WAY(name) if (me == pes - 1 && !strcmp(argv[1], name))

static long word, sync_words[SHMEM_SYNC_SIZE];

static void say_goodbye(void) {
    printf("goodbye");
}

static void push_to_other(shmemx_queue_t queue, const void *elements, size_t count, void *other) {
    (void)queue;
    shmemx_queue_data_push(*(shmemx_queue_t *)other, elements, count, 0);
}

static void call_collective(shmemx_queue_t queue, const void *elements, size_t count, void *way) {
    (void)queue, (void)elements, (void)count;
    if (!strcmp(way, "op sum")) shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &word, &word, 1);
    if (!strcmp(way, "op barrier")) shmem_barrier_all();
}

int main(int argc, char **argv) {
    long local = 0;
    CHECK(argc == 2);
    if (!strcmp(argv[1], "early")) shmem_barrier_all();
    if (!strncmp(argv[1], "exit", 4)) atexit(say_goodbye);
    start(SHMEM_THREAD_SINGLE);
    long *heap = shmem_malloc(8);
    convey_t *c = convey_new(SIZE_MAX, 0, NULL, 0);
    convey_begin(c, 8, 0);
    WAY("push") convey_push(c, &local, -1);
    while (convey_advance(c, true)) {}
    WAY("state") convey_push(c, &local, 0);
    convey_free(c);
    shmemx_queue_t queue, other;
    shmemx_queue_config_t config = {.elem_size = 8};
    shmemx_queue_data_create(&other, &config);
    shmemx_queue_op_create(&config.op_type, push_to_other, &other);
    shmemx_queue_data_create(&queue, &config);
    WAY("op") shmemx_queue_data_push(queue, &local, 1, me);
    shmemx_queue_data_destroy(queue), shmemx_queue_data_destroy(other);
    shmemx_queue_op_create(&config.op_type, call_collective, argv[1]);
    shmemx_queue_data_create(&queue, &config);
    if (me == pes - 1) shmemx_queue_data_push(queue, &local, 1, me);
    shmemx_queue_data_destroy(queue);
    WAY("stack") shmem_long_put(&local, &word, 1, 0);
    WAY("collective") shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &local, &word, 1);
    WAY("past") shmem_getmem(&local, &word, SIZE_MAX / 2, 0);
    WAY("pe") shmem_long_atomic_inc(&word, pes);
    WAY("aligned") shmem_int_atomic_inc((int *)((char *)heap + 1), 0);
    WAY("context") shmem_ctx_long_p(SHMEM_CTX_INVALID, &word, 1, 0);
    WAY("free") shmem_free(heap + 1);
    WAY("set") shmem_barrier(0, 0, 1, sync_words);
    WAY("lock") shmem_clear_lock(&word);
    WAY("disagree") shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &word, &word, 1);
    WAY("deadlock") shmem_long_wait_until(&word, SHMEM_CMP_NE, 0);
    WAY("return") return 0;
    WAY("fail") return 3;
    WAY("exit 0") shmem_global_exit(0);
    WAY("exit 7") shmem_global_exit(7);
    shmem_barrier_all();
    if (!strcmp(argv[1], "memory")) CHECK(!shmem_malloc(SIZE_MAX) && !shmem_calloc(SIZE_MAX / 2, 4) && shmem_malloc(8));
    shmem_finalize();
    WAY("late") shmem_quiet();
    WAY("status") return 5;
}
