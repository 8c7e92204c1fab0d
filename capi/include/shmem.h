/* OpenSHMEM 1.6, by Windrow. windrow/routines.h lists the routines. */
#ifndef WINDROW_SHMEM_H
#define WINDROW_SHMEM_H

/* Suppresses warnings about the newer C features that this header uses, for programs in older dialects. */
#if defined(__GNUC__) && !defined(WINDROW_WARN)
#pragma GCC system_header
#endif

#include <stddef.h>
#include <stdint.h>

#define SHMEM_MAJOR_VERSION 1
#define SHMEM_MINOR_VERSION 6
#define SHMEM_MAX_NAME_LEN 256
#define SHMEM_VENDOR_STRING "Windrow"

#define SHMEM_THREAD_SINGLE 0
#define SHMEM_THREAD_FUNNELED 1
#define SHMEM_THREAD_SERIALIZED 2
#define SHMEM_THREAD_MULTIPLE 3

#define SHMEM_MALLOC_ATOMICS_REMOTE 1L
#define SHMEM_MALLOC_SIGNAL_REMOTE 2L

typedef struct windrow_team *shmem_team_t;
typedef struct {
    int num_contexts;
} shmem_team_config_t;
#define SHMEM_TEAM_INVALID ((shmem_team_t)0)
#define SHMEM_TEAM_WORLD ((shmem_team_t)1)
#define SHMEM_TEAM_SHARED ((shmem_team_t)2)
#define SHMEM_TEAM_NUM_CONTEXTS 1L

typedef struct windrow_ctx *shmem_ctx_t;
typedef struct {
    size_t total_ops;
} shmem_ctx_session_config_t;
#define SHMEM_CTX_INVALID ((shmem_ctx_t)0)
#define SHMEM_CTX_DEFAULT ((shmem_ctx_t)1)
#define SHMEM_CTX_SERIALIZED 1L
#define SHMEM_CTX_PRIVATE 2L
#define SHMEM_CTX_NOSTORE 4L
#define SHMEM_CTX_SESSION_BATCH 1L
#define SHMEM_CTX_SESSION_TOTAL_OPS 1L

#define SHMEM_SIGNAL_SET 0
#define SHMEM_SIGNAL_ADD 1

#define SHMEM_CMP_EQ 1
#define SHMEM_CMP_NE 2
#define SHMEM_CMP_GT 3
#define SHMEM_CMP_GE 4
#define SHMEM_CMP_LT 5
#define SHMEM_CMP_LE 6

/* pSync has a word for each step of a barrier of up to 2^22 PEs, and a word for the length in a collect. */
#define SHMEM_SYNC_SIZE 24
#define SHMEM_SYNC_VALUE 0L
#define SHMEM_BARRIER_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_BCAST_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_COLLECT_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_REDUCE_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_ALLTOALL_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_ALLTOALLS_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_REDUCE_MIN_WRKDATA_SIZE 1

#define _SHMEM_MAJOR_VERSION SHMEM_MAJOR_VERSION
#define _SHMEM_MINOR_VERSION SHMEM_MINOR_VERSION
#define _SHMEM_MAX_NAME_LEN SHMEM_MAX_NAME_LEN
#define _SHMEM_VENDOR_STRING SHMEM_VENDOR_STRING
#define _SHMEM_CMP_EQ SHMEM_CMP_EQ
#define _SHMEM_CMP_NE SHMEM_CMP_NE
#define _SHMEM_CMP_GT SHMEM_CMP_GT
#define _SHMEM_CMP_GE SHMEM_CMP_GE
#define _SHMEM_CMP_LT SHMEM_CMP_LT
#define _SHMEM_CMP_LE SHMEM_CMP_LE
#define _SHMEM_SYNC_VALUE SHMEM_SYNC_VALUE
#define _SHMEM_BARRIER_SYNC_SIZE SHMEM_BARRIER_SYNC_SIZE
#define _SHMEM_BCAST_SYNC_SIZE SHMEM_BCAST_SYNC_SIZE
#define _SHMEM_COLLECT_SYNC_SIZE SHMEM_COLLECT_SYNC_SIZE
#define _SHMEM_REDUCE_SYNC_SIZE SHMEM_REDUCE_SYNC_SIZE
#define _SHMEM_REDUCE_MIN_WRKDATA_SIZE SHMEM_REDUCE_MIN_WRKDATA_SIZE

/* Python's cffi defines this macro in the modules that it builds. */
#ifdef _CFFI_
#include <windrow/shmem4py.h>
#endif

#define WINDROW_NORETURN __attribute__((__noreturn__))

#ifdef __cplusplus
/* In C++ the generic names are overloads, each bound to the symbol of a typed routine. */
#define WINDROW_OVERLOAD(result, generic, parameters, name) extern "C++" result generic parameters __asm__(#name);
#define WINDROW_ROUTINE(result, name, parameters, ...) extern "C" result name parameters;
#define WINDROW_GENERIC(result, name, generic, parameters, ...) \
    WINDROW_ROUTINE(result, name, parameters, ) WINDROW_OVERLOAD(result, generic, parameters, name)
#include <windrow/routines.h>
WINDROW_OVERLOAD(int, shmem_sync, (shmem_team_t team), shmem_team_sync)
WINDROW_OVERLOAD(void, shmem_signal_set, (shmem_ctx_t, uint64_t *, uint64_t, int), shmem_ctx_signal_set)
WINDROW_OVERLOAD(void, shmem_signal_add, (shmem_ctx_t, uint64_t *, uint64_t, int), shmem_ctx_signal_add)
#else
#define WINDROW_ROUTINE(result, name, parameters, ...) result(name) parameters;
#define WINDROW_GENERIC(result, name, generic, parameters, ...) result(name) parameters;
#include <windrow/routines.h>
#if defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L && !defined(WINDROW_NO_GENERICS)
#include <windrow/generic.h>
#endif
#endif

#endif
