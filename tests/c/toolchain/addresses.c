/* A pointer into the heap means the same on every PE, in each job of the process. With the argument
 * "statics", so does a pointer to a static variable. With "taken", the heap's usual address is not free. */
#define _DEFAULT_SOURCE
#include <sys/mman.h>

#include "../check.h"

static void check_same(void *own) {
    static void *from_left;
    shmem_putmem(&from_left, &own, sizeof own, right);
    shmem_barrier_all();
    CHECK(from_left == own);
    shmem_barrier_all();
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    char *taken = NULL;
    if (!strcmp(way, "taken")) {
        taken = mmap((void *)(64L << 40), 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *taken = 7;
    }
    EACH(job, 4) {
        start(SHMEM_THREAD_SINGLE);
        check_same(shmem_malloc(64));
        if (!strcmp(way, "statics")) check_same(&me);
        shmem_finalize();
    }
    CHECK(!taken || *taken == 7);
}
