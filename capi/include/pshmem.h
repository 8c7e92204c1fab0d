/* The profiling interface: each routine of shmem.h again, with a `p` before its name. A profiler
 * defines the usual name, and calls the `p` name from there. */
#ifndef WINDROW_PSHMEM_H
#define WINDROW_PSHMEM_H

#if defined(__GNUC__) && !defined(WINDROW_WARN)
#pragma GCC system_header
#endif

#include <shmem.h>

#ifdef __cplusplus
extern "C" {
#endif
#define WINDROW_ROUTINE(result, name, parameters, ...) result p##name parameters;
#define WINDROW_GENERIC(result, name, generic, parameters, ...) result p##name parameters;
#include <windrow/routines.h>
#ifdef __cplusplus
}
#endif

#endif
