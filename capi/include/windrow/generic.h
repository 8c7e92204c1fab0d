/* The generic names of C11. Each picks a routine by the type that an argument points to, and by
 * whether the first argument is a context. */
#ifndef WINDROW_GENERIC_H
#define WINDROW_GENERIC_H

#define WINDROW_CASE(T, N, prefix, op) , T: prefix##N##op
#define WINDROW_PICK(TYPES, prefix, op, pointer) _Generic(*(pointer) TYPES(WINDROW_CASE, prefix, op))
#define WINDROW_FIRST(first, ...) first
#define WINDROW_BARE(TYPES, op, ...) WINDROW_PICK(TYPES, shmem, op, WINDROW_FIRST(__VA_ARGS__, ~))(__VA_ARGS__)
#define WINDROW_CTX(TYPES, op, ctx, ...) WINDROW_PICK(TYPES, shmem_ctx, op, WINDROW_FIRST(__VA_ARGS__, ~))(ctx, __VA_ARGS__)
#define WINDROW_TEAM(TYPES, op, team, ...) WINDROW_PICK(TYPES, shmem, op, WINDROW_FIRST(__VA_ARGS__, ~))(team, __VA_ARGS__)

/* ON_n is for a routine that has n arguments without a context. */
#define WINDROW_NINTH(_1, _2, _3, _4, _5, _6, _7, _8, ninth, ...) ninth
#define WINDROW_ON_2(TYPES, op, ...) WINDROW_NINTH(__VA_ARGS__, ~, ~, ~, ~, ~, WINDROW_CTX, WINDROW_BARE, ~)(TYPES, op, __VA_ARGS__)
#define WINDROW_ON_3(TYPES, op, ...) WINDROW_NINTH(__VA_ARGS__, ~, ~, ~, ~, WINDROW_CTX, WINDROW_BARE, ~)(TYPES, op, __VA_ARGS__)
#define WINDROW_ON_4(TYPES, op, ...) WINDROW_NINTH(__VA_ARGS__, ~, ~, ~, WINDROW_CTX, WINDROW_BARE, ~)(TYPES, op, __VA_ARGS__)
#define WINDROW_ON_5(TYPES, op, ...) WINDROW_NINTH(__VA_ARGS__, ~, ~, WINDROW_CTX, WINDROW_BARE, ~)(TYPES, op, __VA_ARGS__)
#define WINDROW_ON_6(TYPES, op, ...) WINDROW_NINTH(__VA_ARGS__, ~, WINDROW_CTX, WINDROW_BARE, ~)(TYPES, op, __VA_ARGS__)
#define WINDROW_ON_7(TYPES, op, ...) WINDROW_NINTH(__VA_ARGS__, WINDROW_CTX, WINDROW_BARE, ~)(TYPES, op, __VA_ARGS__)

#define shmem_g(...) WINDROW_ON_2(WINDROW_REAL_TYPES, _g, __VA_ARGS__)
#define shmem_p(...) WINDROW_ON_3(WINDROW_REAL_TYPES, _p, __VA_ARGS__)
#define shmem_put(...) WINDROW_ON_4(WINDROW_REAL_TYPES, _put, __VA_ARGS__)
#define shmem_get(...) WINDROW_ON_4(WINDROW_REAL_TYPES, _get, __VA_ARGS__)
#define shmem_put_nbi(...) WINDROW_ON_4(WINDROW_REAL_TYPES, _put_nbi, __VA_ARGS__)
#define shmem_get_nbi(...) WINDROW_ON_4(WINDROW_REAL_TYPES, _get_nbi, __VA_ARGS__)
#define shmem_iput(...) WINDROW_ON_6(WINDROW_REAL_TYPES, _iput, __VA_ARGS__)
#define shmem_iget(...) WINDROW_ON_6(WINDROW_REAL_TYPES, _iget, __VA_ARGS__)
#define shmem_ibput(...) WINDROW_ON_7(WINDROW_REAL_TYPES, _ibput, __VA_ARGS__)
#define shmem_ibget(...) WINDROW_ON_7(WINDROW_REAL_TYPES, _ibget, __VA_ARGS__)
#define shmem_put_signal(...) WINDROW_ON_7(WINDROW_REAL_TYPES, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) WINDROW_ON_7(WINDROW_REAL_TYPES, _put_signal_nbi, __VA_ARGS__)
#define shmem_broadcast(...) WINDROW_TEAM(WINDROW_REAL_TYPES, _broadcast, __VA_ARGS__)
#define shmem_collect(...) WINDROW_TEAM(WINDROW_REAL_TYPES, _collect, __VA_ARGS__)
#define shmem_fcollect(...) WINDROW_TEAM(WINDROW_REAL_TYPES, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) WINDROW_TEAM(WINDROW_REAL_TYPES, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) WINDROW_TEAM(WINDROW_REAL_TYPES, _alltoalls, __VA_ARGS__)
#define shmem_min_reduce(...) WINDROW_TEAM(WINDROW_REAL_TYPES, _min_reduce, __VA_ARGS__)
#define shmem_max_reduce(...) WINDROW_TEAM(WINDROW_REAL_TYPES, _max_reduce, __VA_ARGS__)

#define shmem_and_reduce(...) WINDROW_TEAM(WINDROW_INTEGER_TYPES, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) WINDROW_TEAM(WINDROW_INTEGER_TYPES, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) WINDROW_TEAM(WINDROW_INTEGER_TYPES, _xor_reduce, __VA_ARGS__)

#define shmem_sum_reduce(...) WINDROW_TEAM(WINDROW_NUMBER_TYPES, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) WINDROW_TEAM(WINDROW_NUMBER_TYPES, _prod_reduce, __VA_ARGS__)
#define shmem_sum_inscan(...) WINDROW_TEAM(WINDROW_NUMBER_TYPES, _sum_inscan, __VA_ARGS__)
#define shmem_sum_exscan(...) WINDROW_TEAM(WINDROW_NUMBER_TYPES, _sum_exscan, __VA_ARGS__)

#define shmem_atomic_inc(...) WINDROW_ON_2(WINDROW_ATOMIC_TYPES, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) WINDROW_ON_2(WINDROW_ATOMIC_TYPES, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_add(...) WINDROW_ON_3(WINDROW_ATOMIC_TYPES, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) WINDROW_ON_3(WINDROW_ATOMIC_TYPES, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) WINDROW_ON_3(WINDROW_ATOMIC_TYPES, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) WINDROW_ON_4(WINDROW_ATOMIC_TYPES, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) WINDROW_ON_4(WINDROW_ATOMIC_TYPES, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) WINDROW_ON_5(WINDROW_ATOMIC_TYPES, _atomic_compare_swap_nbi, __VA_ARGS__)

#define shmem_atomic_fetch(...) WINDROW_ON_2(WINDROW_EXTENDED_TYPES, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) WINDROW_ON_3(WINDROW_EXTENDED_TYPES, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_set(...) WINDROW_ON_3(WINDROW_EXTENDED_TYPES, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) WINDROW_ON_3(WINDROW_EXTENDED_TYPES, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) WINDROW_ON_4(WINDROW_EXTENDED_TYPES, _atomic_swap_nbi, __VA_ARGS__)

#define shmem_atomic_and(...) WINDROW_ON_3(WINDROW_BITWISE_TYPES, _atomic_and, __VA_ARGS__)
#define shmem_atomic_or(...) WINDROW_ON_3(WINDROW_BITWISE_TYPES, _atomic_or, __VA_ARGS__)
#define shmem_atomic_xor(...) WINDROW_ON_3(WINDROW_BITWISE_TYPES, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) WINDROW_ON_3(WINDROW_BITWISE_TYPES, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) WINDROW_ON_3(WINDROW_BITWISE_TYPES, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) WINDROW_ON_3(WINDROW_BITWISE_TYPES, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) WINDROW_ON_4(WINDROW_BITWISE_TYPES, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) WINDROW_ON_4(WINDROW_BITWISE_TYPES, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) WINDROW_ON_4(WINDROW_BITWISE_TYPES, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _wait, __VA_ARGS__)
#define shmem_wait_until(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _test, __VA_ARGS__)
#define shmem_test_all(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _test_all, __VA_ARGS__)
#define shmem_test_any(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _test_any, __VA_ARGS__)
#define shmem_test_some(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) WINDROW_BARE(WINDROW_WAIT_TYPES, _test_some_vector, __VA_ARGS__)

#define shmem_add(...) WINDROW_BARE(WINDROW_ATOMIC_TYPES, _add, __VA_ARGS__)
#define shmem_inc(...) WINDROW_BARE(WINDROW_ATOMIC_TYPES, _inc, __VA_ARGS__)
#define shmem_fadd(...) WINDROW_BARE(WINDROW_ATOMIC_TYPES, _fadd, __VA_ARGS__)
#define shmem_finc(...) WINDROW_BARE(WINDROW_ATOMIC_TYPES, _finc, __VA_ARGS__)
#define shmem_cswap(...) WINDROW_BARE(WINDROW_ATOMIC_TYPES, _cswap, __VA_ARGS__)

#define shmem_fetch(...) WINDROW_BARE(WINDROW_EXTENDED_TYPES, _fetch, __VA_ARGS__)
#define shmem_set(...) WINDROW_BARE(WINDROW_EXTENDED_TYPES, _set, __VA_ARGS__)
#define shmem_swap(...) WINDROW_BARE(WINDROW_EXTENDED_TYPES, _swap, __VA_ARGS__)

#define shmem_sync(...) WINDROW_NINTH(__VA_ARGS__, ~, ~, ~, ~, shmem_sync, ~, ~, shmem_team_sync, ~)(__VA_ARGS__)
#define shmem_signal_set(...) WINDROW_NINTH(__VA_ARGS__, ~, ~, ~, ~, shmem_ctx_signal_set, shmem_signal_set, ~)(__VA_ARGS__)
#define shmem_signal_add(...) WINDROW_NINTH(__VA_ARGS__, ~, ~, ~, ~, shmem_ctx_signal_add, shmem_signal_add, ~)(__VA_ARGS__)

#endif
