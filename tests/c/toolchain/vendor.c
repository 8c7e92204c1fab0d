/* Passes only if every OpenSHMEM header is Windrow's: Open MPI's give the comparisons other numbers. */
#include <mpp/shmem.h>
#include <pshmem.h>
#include <shmem.h>

#include "../check.h"

int main(void) {
    static long five = 5;
    start(SHMEM_THREAD_SINGLE);
    CHECK(!strcmp(SHMEM_VENDOR_STRING, "Windrow"));
    CHECK(shmem_long_test(&five, SHMEM_CMP_NE, 4) && !shmem_long_test(&five, SHMEM_CMP_GT, 5));
    shmem_finalize();
}
