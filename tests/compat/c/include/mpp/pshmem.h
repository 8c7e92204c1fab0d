/* The older place of pshmem.h. */
#include "../pshmem.h"
