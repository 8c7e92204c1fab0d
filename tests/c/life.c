/* Nested and repeated jobs, a fork, and the old names, with no last shmem_finalize. */
#define _DEFAULT_SOURCE
#include <mpp/shmem.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static long rounds;

static int is_initialized(void) {
    int answer = -1;
    shmem_query_initialized(&answer);
    return answer;
}

int main(void) {
    EACH(round, 3) {
        CHECK(!is_initialized());
        start(round == 1 ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_SINGLE);
        shmem_init();
        long *left_behind = shmem_calloc(1, sizeof(long));
        shmem_finalize();
        CHECK(is_initialized() && shmem_fadd(left_behind, 1, right) == 0);
        shmem_atomic_inc(&rounds, right);
        shmem_finalize();
        CHECK(rounds == round + 1);
    }

    start_pes(0), start_pes(0);
    CHECK(_my_pe() == me && _num_pes() == pes);
    int status;
    pid_t child = fork();
    if (child == 0) exit(rounds++ == 3 ? 0 : 1);
    CHECK(waitpid(child, &status, 0) == child && status == 0 && rounds == 3);
    long *old = shrealloc(shmalloc(8), 16);
    shmem_long_p(old, 1, right);
    shmem_wait_until(old, _SHMEM_CMP_EQ, 1);
    shfree(old);
}
