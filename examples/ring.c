// Each PE greets its right neighbour, and all add up what they heard.
#include <shmem.h>
#include <stdio.h>

static int heard, total;

int main(void) {
    shmem_init();
    int me = shmem_my_pe(), pes = shmem_n_pes();
    shmem_p(&heard, me, (me + 1) % pes);
    shmem_barrier_all();
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &total, &heard, 1);
    printf("PE %d heard from PE %d; the ranks add up to %d\n", me, heard, total);
    shmem_finalize();
}
