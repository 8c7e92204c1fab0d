/* The deprecated include path of pshmem.h. */
#include "../pshmem.h"
