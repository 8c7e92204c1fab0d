/* The table of OpenSHMEM's routines. shmem.h and pshmem.h expand it into declarations, and the library
 * expands it into definitions. Before including this file, define:
 *
 *   WINDROW_ROUTINE(result, name, (parameters), body)
 *   WINDROW_GENERIC(result, name, generic name, (parameters), body), for a type that a generic name picks
 *
 * Only the library's routines.c expands a body, and that file defines the macros that the bodies use. */

#include <windrow/types.h>

/* A family repeats ROWS(T, N, R) for each type T, whose part in a routine's name is N. ROWS makes each
 * routine with R: WINDROW_R_GENERIC if a generic name picks T, and otherwise WINDROW_R_PLAIN. */
#define WINDROW_R_GENERIC(result, N, op, ...) WINDROW_GENERIC(result, shmem##N##op, shmem##op, __VA_ARGS__)
#define WINDROW_R_PLAIN(result, N, op, ...) WINDROW_ROUTINE(result, shmem##N##op, __VA_ARGS__)
#define WINDROW_ROWS_OF(T, N, ROWS, R) ROWS(T, N, R)
#define WINDROW_FAMILY(ROWS, TYPES, ALIASES) \
    TYPES(WINDROW_ROWS_OF, ROWS, WINDROW_R_GENERIC) ALIASES(WINDROW_ROWS_OF, ROWS, WINDROW_R_PLAIN)
/* WINDROW_BOTH makes a routine on the default context, and its `_ctx` form. */
#define WINDROW_AFTER_CTX(...) (shmem_ctx_t ctx, __VA_ARGS__)
#define WINDROW_BOTH(R, result, N, op, parameters, ...) \
    R(result, N, op, parameters, DEFAULT_CTX; __VA_ARGS__) \
    R(result, _ctx##N, op, WINDROW_AFTER_CTX parameters, __VA_ARGS__)

/* ---- The job ---- */

WINDROW_ROUTINE(void, shmem_init, (void), CALL(init, SHMEM_THREAD_SERIALIZED, false))
WINDROW_ROUTINE(int, shmem_init_thread, (int requested, int *provided),
                int level = CALL(init, requested, true); if (provided) *provided = level; return 0)
WINDROW_ROUTINE(void, shmem_finalize, (void), ASK(finalize))
WINDROW_ROUTINE(void, shmem_query_initialized, (int *initialized), *initialized = windrow_is_initialized())
WINDROW_ROUTINE(void, shmem_query_thread, (int *provided), *provided = ASK(thread_level))
WINDROW_ROUTINE(WINDROW_NORETURN void, shmem_global_exit, (int status), windrow_global_exit(status))
WINDROW_ROUTINE(int, shmem_my_pe, (void), return ASK(my_pe))
WINDROW_ROUTINE(int, shmem_n_pes, (void), return ASK(n_pes))
WINDROW_ROUTINE(int, shmem_pe_accessible, (int pe), return pe >= 0 && pe < ASK(n_pes))
WINDROW_ROUTINE(int, shmem_addr_accessible, (const void *addr, int pe), return CALL(is_accessible, addr, pe))
WINDROW_ROUTINE(void *, shmem_ptr, (const void *dest, int pe), return CALL(ptr, SHMEM_TEAM_WORLD, dest, pe))
WINDROW_ROUTINE(void *, shmem_team_ptr, (shmem_team_t team, const void *dest, int pe), return CALL(ptr, team, dest, pe))
WINDROW_ROUTINE(void, shmem_info_get_version, (int *major, int *minor),
                *major = SHMEM_MAJOR_VERSION; *minor = SHMEM_MINOR_VERSION)
WINDROW_ROUTINE(void, shmem_info_get_name, (char *name), strcpy(name, SHMEM_VENDOR_STRING))
WINDROW_ROUTINE(void, shmem_pcontrol, (int level, ...), windrow_pcontrol(level))

/* ---- Memory ---- */

WINDROW_ROUTINE(void *, shmem_malloc, (size_t size), return CALL(alloc, size, 1))
WINDROW_ROUTINE(void *, shmem_malloc_with_hints, (size_t size, long hints), return CALL(alloc, size, 1))
WINDROW_ROUTINE(void *, shmem_calloc, (size_t count, size_t size), return CALL(alloc, times(count, size), 1))
WINDROW_ROUTINE(void *, shmem_align, (size_t alignment, size_t size), return CALL(alloc, size, alignment))
WINDROW_ROUTINE(void *, shmem_realloc, (void *ptr, size_t size), return CALL(realloc, ptr, size))
WINDROW_ROUTINE(void, shmem_free, (void *ptr), CALL(free, ptr))

/* ---- Teams ---- */

WINDROW_ROUTINE(int, shmem_team_my_pe, (shmem_team_t team), return CALL(team_my_pe, team))
WINDROW_ROUTINE(int, shmem_team_n_pes, (shmem_team_t team), return CALL(team_n_pes, team))
WINDROW_ROUTINE(int, shmem_team_get_config, (shmem_team_t team, long config_mask, shmem_team_config_t *config),
                if (team && (config_mask & SHMEM_TEAM_NUM_CONTEXTS)) config->num_contexts = CALL(team_contexts, team);
                return !team)
WINDROW_ROUTINE(int, shmem_team_translate_pe, (shmem_team_t src_team, int src_pe, shmem_team_t dest_team),
                return CALL(team_translate, src_team, src_pe, dest_team))
WINDROW_ROUTINE(int, shmem_team_split_strided,
                (shmem_team_t parent_team, int start, int stride, int size, const shmem_team_config_t *config,
                 long config_mask, shmem_team_t *new_team),
                return CALL(split_strided, parent_team, start, stride, size, contexts(config, config_mask), new_team))
WINDROW_ROUTINE(int, shmem_team_split_2d,
                (shmem_team_t parent_team, int xrange, const shmem_team_config_t *xaxis_config, long xaxis_mask,
                 shmem_team_t *xaxis_team, const shmem_team_config_t *yaxis_config, long yaxis_mask,
                 shmem_team_t *yaxis_team),
                return CALL(split_2d, parent_team, xrange, contexts(xaxis_config, xaxis_mask), xaxis_team,
                            contexts(yaxis_config, yaxis_mask), yaxis_team))
WINDROW_ROUTINE(void, shmem_team_destroy, (shmem_team_t team), CALL(team_destroy, team))

/* ---- Contexts, and the order of their operations ---- */

WINDROW_ROUTINE(int, shmem_ctx_create, (long options, shmem_ctx_t *ctx),
                return !(*ctx = CALL(ctx_create, SHMEM_TEAM_WORLD, options)))
WINDROW_ROUTINE(int, shmem_team_create_ctx, (shmem_team_t team, long options, shmem_ctx_t *ctx),
                return !(*ctx = CALL(ctx_create, team, options)))
WINDROW_ROUTINE(void, shmem_ctx_destroy, (shmem_ctx_t ctx), if (ctx) CALL(ctx_destroy, ctx))
WINDROW_ROUTINE(int, shmem_ctx_get_team, (shmem_ctx_t ctx, shmem_team_t *team),
                return !(*team = ctx ? CALL(ctx_team, ctx) : SHMEM_TEAM_INVALID))
WINDROW_ROUTINE(void, shmem_ctx_session_start,
                (shmem_ctx_t ctx, long options, const shmem_ctx_session_config_t *config, long config_mask),
                if (ctx && (options & SHMEM_CTX_SESSION_BATCH)) CALL(set_batching, ctx, true))
WINDROW_ROUTINE(void, shmem_ctx_session_stop, (shmem_ctx_t ctx), if (ctx) CALL(set_batching, ctx, false))
WINDROW_ROUTINE(void, shmem_fence, (void), CALL(fence, SHMEM_CTX_DEFAULT))
WINDROW_ROUTINE(void, shmem_ctx_fence, (shmem_ctx_t ctx), if (ctx) CALL(fence, ctx))
WINDROW_ROUTINE(void, shmem_quiet, (void), CALL(quiet, SHMEM_CTX_DEFAULT))
WINDROW_ROUTINE(void, shmem_ctx_quiet, (shmem_ctx_t ctx), if (ctx) CALL(quiet, ctx))
WINDROW_BOTH(WINDROW_R_PLAIN, void, , _pe_quiet, (const int *target_pes, size_t npes),
             if (ctx) CALL(quiet_pes, ctx, target_pes, npes))

/* ---- Puts and gets. S is the suffix after `put` or `get`, and BYTES is the size of an element. ---- */

#define WINDROW_TRANSFERS(T, N, S, BYTES, R) \
    WINDROW_BOTH(R, void, N, _put##S, (T *dest, const T *source, size_t nelems, int pe), MOVE(put, BYTES)) \
    WINDROW_BOTH(R, void, N, _get##S, (T *dest, const T *source, size_t nelems, int pe), MOVE(get, BYTES)) \
    WINDROW_BOTH(R, void, N, _put##S##_nbi, (T *dest, const T *source, size_t nelems, int pe), MOVE(put_nbi, BYTES)) \
    WINDROW_BOTH(R, void, N, _get##S##_nbi, (T *dest, const T *source, size_t nelems, int pe), MOVE(get_nbi, BYTES)) \
    WINDROW_BOTH(R, void, N, _put##S##_signal, \
                 (T *dest, const T *source, size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe), \
                 SIGNALLED(BYTES, true)) \
    WINDROW_BOTH(R, void, N, _put##S##_signal_nbi, \
                 (T *dest, const T *source, size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe), \
                 SIGNALLED(BYTES, false))
#define WINDROW_STRIDES(T, N, S, BYTES, R) \
    WINDROW_BOTH(R, void, N, _iput##S, (T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
                 STRIDED(true, BYTES, 1, nelems)) \
    WINDROW_BOTH(R, void, N, _iget##S, (T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
                 STRIDED(false, BYTES, 1, nelems)) \
    WINDROW_BOTH(R, void, N, _ibput##S, \
                 (T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks, int pe), \
                 STRIDED(true, BYTES, bsize, nblocks)) \
    WINDROW_BOTH(R, void, N, _ibget##S, \
                 (T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks, int pe), \
                 STRIDED(false, BYTES, bsize, nblocks))
#define WINDROW_RMA(T, N, R) \
    WINDROW_TRANSFERS(T, N, , sizeof(T), R) WINDROW_STRIDES(T, N, , sizeof(T), R) \
    WINDROW_BOTH(R, void, N, _p, (T *dest, T value, int pe), CALL(put, ctx, dest, &value, sizeof value, pe)) \
    WINDROW_BOTH(R, T, N, _g, (const T *source, int pe), LOAD(T))
#define WINDROW_SIZED_RMA(BITS) \
    WINDROW_TRANSFERS(void, , BITS, BITS / 8, WINDROW_R_PLAIN) WINDROW_STRIDES(void, , BITS, BITS / 8, WINDROW_R_PLAIN)

WINDROW_FAMILY(WINDROW_RMA, WINDROW_REAL_TYPES, WINDROW_INTEGER_ALIASES)
WINDROW_SIZED_RMA(8) WINDROW_SIZED_RMA(16) WINDROW_SIZED_RMA(32) WINDROW_SIZED_RMA(64) WINDROW_SIZED_RMA(128)
WINDROW_TRANSFERS(void, , mem, 1, WINDROW_R_PLAIN)

WINDROW_BOTH(WINDROW_R_PLAIN, void, , _signal_set, (uint64_t *sig_addr, uint64_t signal, int pe),
             CALL(put_signal, ctx, NULL, NULL, 0, sig_addr, signal, SHMEM_SIGNAL_SET, pe, true))
WINDROW_BOTH(WINDROW_R_PLAIN, void, , _signal_add, (uint64_t *sig_addr, uint64_t signal, int pe),
             CALL(put_signal, ctx, NULL, NULL, 0, sig_addr, signal, SHMEM_SIGNAL_ADD, pe, true))
WINDROW_ROUTINE(uint64_t, shmem_signal_fetch, (const uint64_t *sig_addr), return CALL(signal_fetch, sig_addr))
WINDROW_ROUTINE(uint64_t, shmem_signal_wait_until, (uint64_t *sig_addr, int cmp, uint64_t cmp_value),
                return CALL(signal_wait, sig_addr, cmp, cmp_value))

/* ---- Atomics ---- */

#define WINDROW_UPDATES(T, N, R, op, OP) \
    WINDROW_BOTH(R, void, N, _atomic##op, (T *dest, T value, int pe), UPDATE(T, OP, value, 0, NULL)) \
    WINDROW_BOTH(R, T, N, _atomic_fetch##op, (T *dest, T value, int pe), FETCH(T, OP, value, 0)) \
    WINDROW_BOTH(R, void, N, _atomic_fetch##op##_nbi, (T *fetch, T *dest, T value, int pe), \
                 UPDATE(T, OP, value, 0, fetch))
#define WINDROW_ATOMICS(T, N, R) \
    WINDROW_UPDATES(T, N, R, _add, OP_ADD) \
    WINDROW_BOTH(R, void, N, _atomic_inc, (T *dest, int pe), UPDATE(T, OP_ADD, 1, 0, NULL)) \
    WINDROW_BOTH(R, T, N, _atomic_fetch_inc, (T *dest, int pe), FETCH(T, OP_ADD, 1, 0)) \
    WINDROW_BOTH(R, void, N, _atomic_fetch_inc_nbi, (T *fetch, T *dest, int pe), UPDATE(T, OP_ADD, 1, 0, fetch)) \
    WINDROW_BOTH(R, T, N, _atomic_compare_swap, (T *dest, T cond, T value, int pe), FETCH(T, OP_COMPARE, value, cond)) \
    WINDROW_BOTH(R, void, N, _atomic_compare_swap_nbi, (T *fetch, T *dest, T cond, T value, int pe), \
                 UPDATE(T, OP_COMPARE, value, cond, fetch))
#define WINDROW_EXTENDED_ATOMICS(T, N, R) \
    WINDROW_BOTH(R, T, N, _atomic_fetch, (const T *source, int pe), LOAD(T)) \
    WINDROW_BOTH(R, void, N, _atomic_fetch_nbi, (T *fetch, const T *source, int pe), \
                 CALL(get_nbi, ctx, fetch, source, sizeof(T), pe)) \
    WINDROW_BOTH(R, void, N, _atomic_set, (T *dest, T value, int pe), UPDATE(T, OP_SWAP, value, 0, NULL)) \
    WINDROW_BOTH(R, T, N, _atomic_swap, (T *dest, T value, int pe), FETCH(T, OP_SWAP, value, 0)) \
    WINDROW_BOTH(R, void, N, _atomic_swap_nbi, (T *fetch, T *dest, T value, int pe), UPDATE(T, OP_SWAP, value, 0, fetch))
#define WINDROW_BITWISE_ATOMICS(T, N, R) \
    WINDROW_UPDATES(T, N, R, _and, OP_AND) WINDROW_UPDATES(T, N, R, _or, OP_OR) WINDROW_UPDATES(T, N, R, _xor, OP_XOR)

WINDROW_FAMILY(WINDROW_ATOMICS, WINDROW_ATOMIC_TYPES, WINDROW_ATOMIC_ALIASES)
WINDROW_FAMILY(WINDROW_EXTENDED_ATOMICS, WINDROW_EXTENDED_TYPES, WINDROW_ATOMIC_ALIASES)
WINDROW_FAMILY(WINDROW_BITWISE_ATOMICS, WINDROW_BITWISE_TYPES, WINDROW_BITWISE_ALIASES)

/* ---- Waits, tests and locks. V is empty or `_vector`. ---- */

#define WINDROW_WATCHES(T, N, R, V, value, values, is_vector) \
    R(void, N, _wait_until_all##V, (T *ivars, size_t nelems, const int *status, int cmp, value), \
      WATCH(T, GOAL_ALL, true, NULL, values, is_vector)) \
    R(size_t, N, _wait_until_any##V, (T *ivars, size_t nelems, const int *status, int cmp, value), \
      return WATCH(T, GOAL_ANY, true, NULL, values, is_vector)) \
    R(size_t, N, _wait_until_some##V, (T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, value), \
      return WATCH(T, GOAL_SOME, true, indices, values, is_vector)) \
    R(int, N, _test_all##V, (T *ivars, size_t nelems, const int *status, int cmp, value), \
      return WATCH(T, GOAL_ALL, false, NULL, values, is_vector)) \
    R(size_t, N, _test_any##V, (T *ivars, size_t nelems, const int *status, int cmp, value), \
      return WATCH(T, GOAL_ANY, false, NULL, values, is_vector)) \
    R(size_t, N, _test_some##V, (T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, value), \
      return WATCH(T, GOAL_SOME, false, indices, values, is_vector))
#define WINDROW_WAITS(T, N, R) \
    R(void, N, _wait_until, (T *ivar, int cmp, T cmp_value), WATCH_ONE(T, cmp, true)) \
    R(int, N, _test, (T *ivar, int cmp, T cmp_value), return WATCH_ONE(T, cmp, false)) \
    R(void, N, _wait, (T *ivar, T cmp_value), WATCH_ONE(T, SHMEM_CMP_NE, true)) \
    WINDROW_WATCHES(T, N, R, , T cmp_value, &cmp_value, false) \
    WINDROW_WATCHES(T, N, R, _vector, const T *cmp_values, cmp_values, true)

WINDROW_FAMILY(WINDROW_WAITS, WINDROW_WAIT_TYPES, WINDROW_ATOMIC_ALIASES)
WINDROW_ROUTINE(void, shmem_set_lock, (long *lock), CALL(set_lock, lock))
WINDROW_ROUTINE(int, shmem_test_lock, (long *lock), return !CALL(try_lock, lock))
WINDROW_ROUTINE(void, shmem_clear_lock, (long *lock), CALL(clear_lock, lock))

/* ---- Collectives. The collectives on active sets are deprecated. ---- */

#define WINDROW_SET int PE_start, int logPE_stride, int PE_size
#define WINDROW_MOVES(T, N, S, BYTES, R) \
    R(int, N, _broadcast##S, (shmem_team_t team, T *dest, const T *source, size_t nelems, int PE_root), \
      GROUP(broadcast, OF_TEAM, BYTES, PE_root); return 0) \
    R(int, N, _collect##S, (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      GROUP(collect, OF_TEAM, BYTES, false); return 0) \
    R(int, N, _fcollect##S, (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      GROUP(collect, OF_TEAM, BYTES, true); return 0) \
    R(int, N, _alltoall##S, (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      GROUP(alltoall, OF_TEAM, BYTES, 1, 1); return 0) \
    R(int, N, _alltoalls##S, (shmem_team_t team, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems), \
      GROUP(alltoall, OF_TEAM, BYTES, dst, sst); return 0)
#define WINDROW_TYPED_MOVES(T, N, R) WINDROW_MOVES(T, N, , sizeof(T), R)
#define WINDROW_SET_MOVES(BITS) \
    WINDROW_ROUTINE(void, shmem_broadcast##BITS, \
                    (void *dest, const void *source, size_t nelems, int PE_root, WINDROW_SET, long *pSync), \
                    GROUP(broadcast, OF_SET, BITS / 8, PE_root)) \
    WINDROW_ROUTINE(void, shmem_collect##BITS, (void *dest, const void *source, size_t nelems, WINDROW_SET, long *pSync), \
                    GROUP(collect, OF_SET, BITS / 8, false)) \
    WINDROW_ROUTINE(void, shmem_fcollect##BITS, (void *dest, const void *source, size_t nelems, WINDROW_SET, long *pSync), \
                    GROUP(collect, OF_SET, BITS / 8, true)) \
    WINDROW_ROUTINE(void, shmem_alltoall##BITS, (void *dest, const void *source, size_t nelems, WINDROW_SET, long *pSync), \
                    GROUP(alltoall, OF_SET, BITS / 8, 1, 1)) \
    WINDROW_ROUTINE(void, shmem_alltoalls##BITS, \
                    (void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, WINDROW_SET, long *pSync), \
                    GROUP(alltoall, OF_SET, BITS / 8, dst, sst))
#define WINDROW_REDUCTION(T, N, R, op) \
    R(int, N, op##_reduce, (shmem_team_t team, T *dest, const T *source, size_t nreduce), \
      REDUCE(OF_TEAM, T, merge##N##op, #op); return 0) \
    WINDROW_R_PLAIN(void, N, op##_to_all, (T *dest, const T *source, int nreduce, WINDROW_SET, T *pWrk, long *pSync), \
                    REDUCE(OF_SET, T, merge##N##op, #op))
#define WINDROW_BITWISE_REDUCTIONS(T, N, R) \
    WINDROW_REDUCTION(T, N, R, _and) WINDROW_REDUCTION(T, N, R, _or) WINDROW_REDUCTION(T, N, R, _xor)
#define WINDROW_ORDER_REDUCTIONS(T, N, R) WINDROW_REDUCTION(T, N, R, _min) WINDROW_REDUCTION(T, N, R, _max)
#define WINDROW_SUMS(T, N, R) \
    WINDROW_REDUCTION(T, N, R, _sum) WINDROW_REDUCTION(T, N, R, _prod) \
    R(int, N, _sum_inscan, (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      GROUP(scan, OF_TEAM, sizeof(T), merge##N##_sum, true); return 0) \
    R(int, N, _sum_exscan, (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      GROUP(scan, OF_TEAM, sizeof(T), merge##N##_sum, false); return 0)

WINDROW_ROUTINE(void, shmem_barrier_all, (void), CALL(sync, OF_WORLD, true))
WINDROW_ROUTINE(void, shmem_sync_all, (void), CALL(sync, OF_WORLD, false))
WINDROW_ROUTINE(int, shmem_team_sync, (shmem_team_t team), CALL(sync, OF_TEAM, false); return 0)
WINDROW_ROUTINE(void, shmem_barrier, (WINDROW_SET, long *pSync), CALL(sync, OF_SET, true))
WINDROW_ROUTINE(void, shmem_sync, (WINDROW_SET, long *pSync), CALL(sync, OF_SET, false))
WINDROW_FAMILY(WINDROW_TYPED_MOVES, WINDROW_REAL_TYPES, WINDROW_INTEGER_ALIASES)
WINDROW_MOVES(void, , mem, 1, WINDROW_R_PLAIN)
WINDROW_SET_MOVES(32) WINDROW_SET_MOVES(64)
WINDROW_FAMILY(WINDROW_BITWISE_REDUCTIONS, WINDROW_INTEGER_TYPES, WINDROW_INTEGER_ALIASES)
WINDROW_FAMILY(WINDROW_ORDER_REDUCTIONS, WINDROW_REAL_TYPES, WINDROW_INTEGER_ALIASES)
WINDROW_FAMILY(WINDROW_SUMS, WINDROW_NUMBER_TYPES, WINDROW_INTEGER_ALIASES)

/* ---- Other deprecated names ---- */

#define WINDROW_OLD_ATOMICS(T, N, R) \
    R(void, N, _add, (T *dest, T value, int pe), DEFAULT_CTX; UPDATE(T, OP_ADD, value, 0, NULL)) \
    R(void, N, _inc, (T *dest, int pe), DEFAULT_CTX; UPDATE(T, OP_ADD, 1, 0, NULL)) \
    R(T, N, _fadd, (T *dest, T value, int pe), DEFAULT_CTX; FETCH(T, OP_ADD, value, 0)) \
    R(T, N, _finc, (T *dest, int pe), DEFAULT_CTX; FETCH(T, OP_ADD, 1, 0)) \
    R(T, N, _cswap, (T *dest, T cond, T value, int pe), DEFAULT_CTX; FETCH(T, OP_COMPARE, value, cond))
#define WINDROW_OLD_EXTENDED_ATOMICS(T, N, R) \
    R(T, N, _fetch, (const T *source, int pe), DEFAULT_CTX; LOAD(T)) \
    R(void, N, _set, (T *dest, T value, int pe), DEFAULT_CTX; UPDATE(T, OP_SWAP, value, 0, NULL)) \
    R(T, N, _swap, (T *dest, T value, int pe), DEFAULT_CTX; FETCH(T, OP_SWAP, value, 0))

WINDROW_FAMILY(WINDROW_OLD_ATOMICS, WINDROW_ATOMIC_TYPES, WINDROW_ATOMIC_ALIASES)
WINDROW_FAMILY(WINDROW_OLD_EXTENDED_ATOMICS, WINDROW_EXTENDED_TYPES, WINDROW_ATOMIC_ALIASES)
/* C++ already has these three routines, as overloads of the generic names. */
#ifndef __cplusplus
WINDROW_ROUTINE(long, shmem_swap, (long *dest, long value, int pe), DEFAULT_CTX; FETCH(long, OP_SWAP, value, 0))
WINDROW_ROUTINE(void, shmem_wait, (long *ivar, long cmp_value), WATCH_ONE(long, SHMEM_CMP_NE, true))
WINDROW_ROUTINE(void, shmem_wait_until, (long *ivar, int cmp, long cmp_value), WATCH_ONE(long, cmp, true))
#endif
WINDROW_ROUTINE(void, start_pes, (int npes), if (!windrow_is_initialized()) CALL(init, SHMEM_THREAD_SERIALIZED, false))
WINDROW_ROUTINE(int, _my_pe, (void), return ASK(my_pe))
WINDROW_ROUTINE(int, _num_pes, (void), return ASK(n_pes))
WINDROW_ROUTINE(void *, shmalloc, (size_t size), return CALL(alloc, size, 1))
WINDROW_ROUTINE(void *, shmemalign, (size_t alignment, size_t size), return CALL(alloc, size, alignment))
WINDROW_ROUTINE(void *, shrealloc, (void *ptr, size_t size), return CALL(realloc, ptr, size))
WINDROW_ROUTINE(void, shfree, (void *ptr), CALL(free, ptr))
/* Caches are coherent, so these routines do nothing. */
WINDROW_ROUTINE(void, shmem_clear_cache_inv, (void), )
WINDROW_ROUTINE(void, shmem_set_cache_inv, (void), )
WINDROW_ROUTINE(void, shmem_clear_cache_line_inv, (void *dest), )
WINDROW_ROUTINE(void, shmem_set_cache_line_inv, (void *dest), )
WINDROW_ROUTINE(void, shmem_udcflush, (void), )
WINDROW_ROUTINE(void, shmem_udcflush_line, (void *dest), )

#undef WINDROW_ROUTINE
#undef WINDROW_GENERIC
