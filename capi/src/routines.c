/* Defines each routine of windrow/routines.h as `pshmem_...`, with its usual name as a weak alias. C types
 * go no further than this file: the Rust side gets sizes, bit patterns, and functions that merge numbers. */
#define WINDROW_NO_GENERICS
#include <pshmem.h>
#include <string.h>

#include "entries.h"

/* On overflow returns SIZE_MAX, which the Rust side rejects as a size. */
static inline size_t times(size_t count, size_t bytes) {
    size_t product;
    return __builtin_mul_overflow(count, bytes, &product) ? SIZE_MAX : product;
}

static int contexts(const shmem_team_config_t *config, long mask) {
    return config && (mask & SHMEM_TEAM_NUM_CONTEXTS) ? config->num_contexts : 0;
}

/* The bit pattern of a value of 4 or 8 bytes. */
static inline uint64_t bits(const void *value, size_t bytes) {
    uint32_t narrow;
    uint64_t wide;
    return bytes == sizeof narrow ? (memcpy(&narrow, value, sizeof narrow), narrow)
                                  : (memcpy(&wide, value, sizeof wide), wide);
}

/* Defines a function that combines each value of `other` into `own`. The values need not be aligned. */
#define MERGE(T, name, result) \
    static void name(void *own, const void *other, size_t count) { \
        for (size_t at = 0; at < count * sizeof(T); at += sizeof(T)) { \
            T a, b; \
            memcpy(&a, (char *)own + at, sizeof a); \
            memcpy(&b, (const char *)other + at, sizeof b); \
            a = result; \
            memcpy((char *)own + at, &a, sizeof a); \
        } \
    }
#define BITWISE_MERGES(T, N, R) MERGE(T, merge##N##_and, a & b) MERGE(T, merge##N##_or, a | b) MERGE(T, merge##N##_xor, a ^ b)
#define ORDER_MERGES(T, N, R) MERGE(T, merge##N##_min, b < a ? b : a) MERGE(T, merge##N##_max, b > a ? b : a)
#define SUM_MERGES(T, N, R) MERGE(T, merge##N##_sum, a + b) MERGE(T, merge##N##_prod, a * b)
WINDROW_FAMILY(BITWISE_MERGES, WINDROW_INTEGER_TYPES, WINDROW_INTEGER_ALIASES)
WINDROW_FAMILY(ORDER_MERGES, WINDROW_REAL_TYPES, WINDROW_INTEGER_ALIASES)
WINDROW_FAMILY(SUM_MERGES, WINDROW_NUMBER_TYPES, WINDROW_INTEGER_ALIASES)

/* The macros that the bodies in windrow/routines.h use. They refer to a routine's parameters by the
 * names that the standard gives them. */
#define ASK(entry) windrow_##entry(routine)
#define CALL(entry, ...) windrow_##entry(routine, __VA_ARGS__)
#define DEFAULT_CTX shmem_ctx_t ctx = SHMEM_CTX_DEFAULT
#define MOVE(entry, bytes) CALL(entry, ctx, dest, source, times(nelems, bytes), pe)
#define LOAD(T) T found; CALL(get, ctx, &found, source, sizeof found, pe); return found
#define SIGNALLED(bytes, blocks) CALL(put_signal, ctx, dest, source, times(nelems, bytes), sig_addr, signal, sig_op, pe, blocks)
#define STRIDED(is_put, bytes, block, count) CALL(strided, ctx, dest, source, dst, sst, bytes, block, count, pe, is_put)
#define ATOMIC(T, op, value, cond, old, blocks) \
    CALL(atomic, ctx, dest, pe, (struct atomic){op, sizeof(T), blocks}, bits(&(T){value}, sizeof(T)), bits(&(T){cond}, sizeof(T)), old)
#define UPDATE(T, op, value, cond, old) ATOMIC(T, op, value, cond, old, false)
#define FETCH(T, op, value, cond) T found; ATOMIC(T, op, value, cond, &found, true); return found
#define WATCH(T, goal, blocks, indices, values, is_vector) \
    CALL(watch, &(struct watch){ivars, nelems, status, values, indices, cmp, sizeof(T), (T)-1 < 1, is_vector, goal, blocks})
#define WATCH_ONE(T, cmp, blocks) \
    CALL(watch, &(struct watch){ivar, 1, NULL, &cmp_value, NULL, cmp, sizeof(T), (T)-1 < 1, false, GOAL_ALL, blocks})
#define OF_WORLD (&(struct group){.team = SHMEM_TEAM_WORLD})
#define OF_TEAM (&(struct group){.team = team})
#define OF_SET (&(struct group){SHMEM_TEAM_WORLD, pSync, PE_start, logPE_stride, PE_size, true})
#define GROUP(entry, group, bytes, ...) CALL(entry, group, &(struct arrays){dest, source, nelems, bytes}, __VA_ARGS__)
#define REDUCE(group, T, merge, op) CALL(reduce, group, &(struct arrays){dest, source, nreduce, sizeof(T)}, merge, &op[1])

#define WINDROW_ROUTINE(result, name, parameters, ...) \
    result p##name parameters { \
        __attribute__((unused)) const char *routine = #name; \
        __VA_ARGS__; \
    } \
    result name parameters __attribute__((weak, alias("p" #name)));
#define WINDROW_GENERIC(result, name, generic, ...) WINDROW_ROUTINE(result, name, __VA_ARGS__)
#include <windrow/routines.h>
