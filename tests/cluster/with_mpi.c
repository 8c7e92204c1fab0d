/* MPI and OpenSHMEM in one program. Each letter of the argument is a step: M and S start MPI and
 * OpenSHMEM, m and s end them, and x calls shmem_global_exit on PE 1. After each step, the libraries
 * that are running must work, and must see all three processes. */
#include <mpi.h>
#include <shmem.h>

static int one = 1, pes;

int main(int argc, char **argv) {
    int has_mpi = 0, has_shmem = 0;
    for (const char *step = argv[1]; *step; step++) {
        switch (*step) {
        case 'M': has_mpi = MPI_Init(&argc, &argv) == MPI_SUCCESS; break;
        case 'm': has_mpi = MPI_Finalize() != MPI_SUCCESS; break;
        case 'S': shmem_init(), has_shmem = 1; break;
        case 's': shmem_finalize(), has_shmem = 0; break;
        case 'x': if (shmem_my_pe() == 1) shmem_global_exit(7);
        }
        int ranks = 3;
        if (has_mpi) MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (has_shmem) shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &pes, &one, 1);
        /* With a second argument the program does not check, as most programs would not. */
        if (argc == 2 && (ranks != 3 || (has_shmem && pes != 3))) return 2;
    }
    return 0;
}
