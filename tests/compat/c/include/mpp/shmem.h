/* The older place of shmem.h. */
#include "../shmem.h"
