/* What a Rust test needs of MPI, behind types that are the same for every MPI library. */
#include <mpi.h>
#include <stdlib.h>

int start(void) { return MPI_Init(NULL, NULL); }

int end(void) { return MPI_Finalize(); }

static void finalize(void) { MPI_Finalize(); }

int end_at_exit(void) { return atexit(finalize); }

int count_ranks(void) {
    int one = 1, ranks = 0;
    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return ranks;
}
