/* One job of two builds: PE 1's is built with -DSWAPPED. The argument names the routine with which
 * PE 0 reaches for a variable of PE 1. */
#include "check.h"

#ifdef SWAPPED
long b = 1, a = 1;
#else
long a = 1, b = 1;
#endif
static long lock;

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start(SHMEM_THREAD_SINGLE);
    long *cell = shmem_calloc(1, sizeof(long));
    shmem_long_p(cell, me + 1, right);
    if (me == 0) {
        /* PE 2 has the same build as PE 0. */
        shmem_long_p(&b, 7, 2);
        CHECK(shmem_addr_accessible(&a, 2) && shmem_ptr(&a, 2) && shmem_addr_accessible(cell, 1));
        if (!strcmp(argv[1], "heap")) CHECK(!shmem_addr_accessible(&a, 1) && !shmem_ptr(&a, 1));
        if (!strcmp(argv[1], "shmem_long_p")) shmem_long_p(&a, 42, 1);
        if (!strcmp(argv[1], "shmem_long_g")) shmem_long_g(&a, 1);
        if (!strcmp(argv[1], "shmem_long_atomic_inc")) shmem_long_atomic_inc(&a, 1);
        if (!strcmp(argv[1], "shmem_set_lock")) shmem_set_lock(&lock);
    }
    shmem_barrier_all();
    CHECK(*cell == left + 1 && b == (me == 2 ? 7 : 1));
    CHECK(a == (me == 1 && !strcmp(argv[1], "shmem_long_p") ? 42 : 1));
    shmem_finalize();
}
