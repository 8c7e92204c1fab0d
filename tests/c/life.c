/* Nested and repeated jobs, a fork, signals, and the old names, with no last shmem_finalize. */
#define _DEFAULT_SOURCE
#include <mpp/shmem.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static long rounds, in_child, *kept;

static void mark_child(void) {
    in_child = 1;
}

/* It is set up before shmem_init, and the job must still be there for it. */
static void at_exit(void) {
    if (in_child) return;
    shmem_long_p(kept, 2, right);
    shmem_barrier_all();
    if (*kept != 2) _exit(9);
}

static int is_initialized(void) {
    int answer = -1;
    shmem_query_initialized(&answer);
    return answer;
}

int main(void) {
    atexit(at_exit), pthread_atfork(NULL, NULL, mark_child);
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
    if (child == 0) exit(rounds++ == 3 && in_child ? 0 : 1);
    CHECK(waitpid(child, &status, 0) == child && status == 0 && rounds == 3 && !in_child);
    long *old = shrealloc(shmalloc(8), 16);
    shmem_long_p(old, 1, right);
    shmem_wait_until(old, _SHMEM_CMP_EQ, 1);
    shfree(old);
    kept = shmalloc(8);

    /* No thread of the library takes a signal that the program waits for. */
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGUSR1), pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    usleep(10000);
    CHECK(sigwait(&set, &status) == 0);
}
