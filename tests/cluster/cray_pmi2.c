/* A stand-in for Cray's libpmi2, which finds its launcher through PALS_FD, with no PMI_FD in the
 * environment. It passes each call on to Slurm's library, whose path is REAL. */
#include <dlfcn.h>
#include <stdlib.h>

#define FORWARD(name, parameters, ...) \
    int name parameters { return ((int (*) parameters)dlsym(dlopen(REAL, RTLD_NOW), #name))(__VA_ARGS__); }

FORWARD(PMI2_Initialized, (void))
FORWARD(PMI2_Init, (int *spawned, int *size, int *rank, int *program), spawned, size, rank, program)
FORWARD(PMI2_Job_GetId, (char *id, int len), id, len)
FORWARD(PMI2_KVS_Put, (const char *key, const char *value), key, value)
FORWARD(PMI2_KVS_Fence, (void))
FORWARD(PMI2_KVS_Get, (const char *job, int rank, const char *key, char *value, int room, int *len),
        job, rank, key, value, room, len)
FORWARD(PMI2_Abort, (int flag, const char *message), flag, message)
FORWARD(PMI2_Finalize, (void))

/* With MPI_IS_FIRST, the library is initialised and finalized around Windrow's use, as MPI would do. */
__attribute__((constructor)) static void start(void) {
    int unused;
    setenv("PMI_FD", getenv("PALS_FD"), 1);
    if (getenv("MPI_IS_FIRST")) PMI2_Init(&unused, &unused, &unused, &unused);
}

__attribute__((destructor)) static void end(void) {
    if (getenv("MPI_IS_FIRST") && PMI2_Finalize() != 0) abort();
}
