/* The older place of shmemx.h. */
#include "../shmemx.h"
