/* The deprecated include path of shmemx.h. */
#include "../shmemx.h"
