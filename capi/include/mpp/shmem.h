/* The deprecated include path of shmem.h. */
#include "../shmem.h"
