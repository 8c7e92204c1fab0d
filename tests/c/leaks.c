/* For -fsanitize=address: a correct program, which with an argument leaks ten blocks on PE 0. */
#include "check.h"

static long cell;
static void *volatile block;

int main(int argc, char **argv) {
    (void)argv;
    start(SHMEM_THREAD_SINGLE);
    shmem_ctx_t context;
    CHECK(shmem_ctx_create(0, &context) == 0);
    shmem_ctx_long_p(context, &cell, me + 1, right);
    shmem_ctx_destroy(context);
    shmem_barrier_all();
    CHECK(cell == left + 1);
    if (argc > 1 && me == 0) EACH(count, 11) block = malloc(1234);
    shmem_finalize();
}
