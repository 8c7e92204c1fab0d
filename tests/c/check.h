/* What every C test starts with. */
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(9)))
#define EACH(index, count) for (int index = 0; index < (int)(count); index++)

static int me, pes, left, right;

static inline void start(int level) {
    int provided = -1;
    CHECK(shmem_init_thread(level, &provided) == 0 && provided == level);
    me = shmem_my_pe(), pes = shmem_n_pes();
    left = (me + pes - 1) % pes, right = (me + 1) % pes;
}
