// Every header from C++, where the generic names are overloads.
#include <biconvey.h>
#include <pshmem.h>

#include "check.h"

template <typename T> static void round_trip() {
    static T far, sum;
    shmem_p(&far, T(me), right);
    shmem_barrier_all();
    CHECK(shmem_g(SHMEM_CTX_DEFAULT, &far, right) == T(me));
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &sum, &far, 1);
    CHECK(sum == T(pes * (pes - 1) / 2));
}

// It outlives `main`, and still has the job.
static struct Holder {
    char *block = nullptr;
    ~Holder() { *block = 1, shmem_free(block), shmem_finalize(); }
} holder;

int main() {
    start(SHMEM_THREAD_SINGLE);
    round_trip<char>(), round_trip<size_t>(), round_trip<long double>();
    holder.block = (char *)shmem_malloc(1);
    CHECK(shmem_sync(SHMEM_TEAM_WORLD) == 0 && convey_free(convey_new(SIZE_MAX, 0, nullptr, 0)) == convey_OK);
}
