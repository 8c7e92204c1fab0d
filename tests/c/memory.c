/* The heap and the spill limit. The first argument says what to do. */
#include "check.h"

enum { WALKS = 100000, STEPS = 4 };

/* An element is its number of steps still to go. Only PE 1 sends elements on, to PE 2 and itself. */
static void step(shmemx_queue_t queue, const void *elements, size_t count, void *visits) {
    EACH(i, count) {
        long rest = ((const long *)elements)[i] - 1;
        ++*(long *)visits;
        if (rest > 0) shmemx_queue_data_push(queue, &rest, 1, rest > 1 ? 1 : 2);
    }
}

static void walks(void) {
    static long visits, total;
    int op;
    long steps = STEPS;
    shmemx_queue_t queue;
    shmemx_queue_op_create(&op, step, &visits);
    shmemx_queue_data_create(&queue, &(shmemx_queue_config_t){.op_type = op, .elem_size = sizeof steps});
    EACH(walk, WALKS) shmemx_queue_data_push(queue, &steps, 1, 1);
    shmemx_queue_data_destroy(queue);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &total, &visits, 1);
    CHECK(total == (long)WALKS * STEPS * pes);
}

static void block(size_t bytes) {
    char *all = shmem_malloc(bytes);
    CHECK(all);
    shmem_char_p(all + bytes - 1, (char)(me + 1), right);
    shmem_barrier_all();
    CHECK(all[bytes - 1] == left + 1);
}

int main(int argc, char **argv) {
    CHECK(argc >= 2);
    start(SHMEM_THREAD_SINGLE);
    if (!strcmp(argv[1], "walks")) walks();
    if (!strcmp(argv[1], "block")) block((size_t)atol(argv[2]));
    if (!strcmp(argv[1], "return")) {
        block(2 << 20);
        if (me == 0) return 3;
        /* Waits for the launcher to end the job. */
        static long never;
        shmem_long_wait_until(&never, SHMEM_CMP_EQ, 1);
    }
    shmem_finalize();
}
