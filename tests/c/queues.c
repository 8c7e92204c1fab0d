/* The queues of shmemx.h. */
#include "check.h"

enum { MANY = 20000 };
static long words[4];
static int narrow;

static void communicate(int op, size_t size, void *dest, const void *source, size_t count) {
    shmemx_queue_t queue;
    CHECK(shmemx_queue_comm_create(&queue, &(shmemx_queue_config_t){.op_type = op, .elem_size = size, .max_elems = 7}) == 0);
    EACH(turn, 100) shmemx_queue_comm_push(queue, dest, source, count, right);
    shmemx_queue_global_flush(queue);
    shmemx_queue_comm_destroy(queue);
}

static void pops(size_t size) {
    shmemx_queue_t queue;
    shmemx_queue_size_t sizes;
    int element[3] = {me}, next[pes], total = 0;
    EACH(pe, pes) next[pe] = 0;
    shmemx_queue_data_create(&queue, &(shmemx_queue_config_t){.elem_size = size});
    EACH(i, MANY) EACH(pe, pes) element[1] = i, shmemx_queue_data_push(queue, element, 1, pe);
    shmemx_queue_global_flush(queue);
    CHECK(shmemx_queue_query_size(queue, &sizes) == 0 && sizes.arrived_elems == (size_t)MANY * pes);
    shmemx_queue_data_push(queue, element, 1, right);
    shmemx_queue_local_flush(queue);
    for (; shmemx_queue_data_pop(queue, element, 1); total++) CHECK(element[1] == next[element[0]]++);
    CHECK(total == MANY * pes);
    while (!shmemx_queue_data_pop(queue, element, 1)) {}
    CHECK(element[0] == left);
    shmemx_queue_data_destroy(queue);
}

/* An element is its number of hops still to go, and then padding. */
static size_t hop_size;
static void hop(shmemx_queue_t queue, const void *elements, size_t count, void *visits) {
    EACH(i, count) {
        long next[3] = {*(const long *)((const char *)elements + i * hop_size) - 1};
        ++*(long *)visits;
        if (next[0] > 0) shmemx_queue_data_push(queue, next, 1, right);
    }
}

static void ops(size_t size) {
    shmemx_queue_t queue;
    shmemx_queue_config_t config = {.elem_size = hop_size = size, .max_bytes = 4096, .timeout_flush = 0.01};
    long visits = 0, first[3] = {5};
    shmemx_queue_op_create(&config.op_type, hop, &visits);
    shmemx_queue_data_create(&queue, &config);
    EACH(i, 1000) shmemx_queue_data_push(queue, first, 1, right);
    shmemx_queue_data_destroy(queue);
    CHECK(visits == 5000);
}

int main(void) {
    start(SHMEM_THREAD_SINGLE);
    long own[4] = {me, 2, 3, 4}, back[4];
    int negative = -me - 1;
    communicate(SHMEMX_QUEUE_OP_PUT, 16, words, own, 2);
    communicate(SHMEMX_QUEUE_OP_ATOMIC_ADD, 8, words + 1, own + 1, 2);
    communicate(SHMEMX_QUEUE_OP_ATOMIC_INC, 8, words + 3, NULL, 1);
    communicate(SHMEMX_QUEUE_OP_GET, 8, back, words, 4);
    communicate(SHMEMX_QUEUE_OP_ATOMIC_MIN, 4, &narrow, &negative, 1);
    CHECK(back[0] == me && back[1] == 202 && back[2] == 303 && back[3] == 104 && narrow == -left - 1);
    pops(8), pops(12), ops(8), ops(24);
    shmem_finalize();
}
