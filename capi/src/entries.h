/* The Rust functions that routines.c calls, grouped by the file that defines them. A `name` is the name
 * of the routine that the program called, for error messages. */
#include <stdbool.h>

typedef const char *name;

/* life.rs */
int windrow_init(name, int level, bool asked);
void windrow_finalize(name);
bool windrow_is_initialized(void);
int windrow_thread_level(name);
WINDROW_NORETURN void windrow_global_exit(int status);
int windrow_my_pe(name);
int windrow_n_pes(name);

/* messages.rs */
void windrow_pcontrol(int level);

/* memory.rs */
void *windrow_alloc(name, size_t bytes, size_t align);
void *windrow_realloc(name, void *, size_t bytes);
void windrow_free(name, void *);
void *windrow_ptr(name, shmem_team_t, const void *, int pe);
bool windrow_is_accessible(name, const void *, int pe);

/* teams.rs */
int windrow_team_my_pe(name, shmem_team_t);
int windrow_team_n_pes(name, shmem_team_t);
int windrow_team_contexts(name, shmem_team_t);
int windrow_team_translate(name, shmem_team_t from, int pe, shmem_team_t to);
int windrow_split_strided(name, shmem_team_t, int start, int stride, int size, int contexts, shmem_team_t *);
int windrow_split_2d(name, shmem_team_t, int width, int row_contexts, shmem_team_t *row, int column_contexts,
                     shmem_team_t *column);
void windrow_team_destroy(name, shmem_team_t);

/* contexts.rs */
shmem_ctx_t windrow_ctx_create(name, shmem_team_t, long options);
void windrow_ctx_destroy(name, shmem_ctx_t);
shmem_team_t windrow_ctx_team(name, shmem_ctx_t);
void windrow_set_batching(name, shmem_ctx_t, bool);
void windrow_fence(name, shmem_ctx_t);
void windrow_quiet(name, shmem_ctx_t);
void windrow_quiet_pes(name, shmem_ctx_t, const int *pes, size_t count);

/* rma.rs */
enum { OP_ADD, OP_AND, OP_OR, OP_XOR, OP_SWAP, OP_COMPARE };
struct atomic {
    uint8_t op, bytes;
    bool blocks;
};
void windrow_put(name, shmem_ctx_t, void *dest, const void *source, size_t bytes, int pe);
void windrow_get(name, shmem_ctx_t, void *dest, const void *source, size_t bytes, int pe);
void windrow_put_nbi(name, shmem_ctx_t, void *dest, const void *source, size_t bytes, int pe);
void windrow_get_nbi(name, shmem_ctx_t, void *dest, const void *source, size_t bytes, int pe);
void windrow_put_signal(name, shmem_ctx_t, void *dest, const void *source, size_t bytes, uint64_t *word, uint64_t value,
                        int op, int pe, bool blocks);
void windrow_strided(name, shmem_ctx_t, void *dest, const void *source, ptrdiff_t dest_stride, ptrdiff_t source_stride,
                     size_t element_bytes, size_t block, size_t count, int pe, bool is_put);
void windrow_atomic(name, shmem_ctx_t, void *dest, int pe, struct atomic, uint64_t value, uint64_t expected, void *old);

/* waits.rs */
enum { GOAL_ALL, GOAL_ANY, GOAL_SOME };
struct watch {
    void *words;
    size_t count;
    const int *excluded;
    const void *values;
    size_t *indices;
    int compare;
    uint8_t bytes;
    bool is_signed, is_vector;
    uint8_t goal;
    bool blocks;
};
size_t windrow_watch(name, const struct watch *);
uint64_t windrow_signal_fetch(name, const uint64_t *);
uint64_t windrow_signal_wait(name, uint64_t *, int compare, uint64_t value);

/* locks.rs */
void windrow_set_lock(name, long *);
bool windrow_try_lock(name, long *);
void windrow_clear_lock(name, long *);

/* collectives.rs */
struct group {
    shmem_team_t team;
    long *sync;
    int start, log_stride, size;
    bool is_set;
};
struct arrays {
    void *dest;
    const void *source;
    size_t count, element_bytes;
};
typedef void merge_t(void *own, const void *other, size_t count);
void windrow_sync(name, const struct group *, bool quiets);
void windrow_broadcast(name, const struct group *, const struct arrays *, int root);
void windrow_collect(name, const struct group *, const struct arrays *, bool is_fixed);
void windrow_alltoall(name, const struct group *, const struct arrays *, ptrdiff_t dest_stride, ptrdiff_t source_stride);
void windrow_reduce(name, const struct group *, const struct arrays *, merge_t *, const char *op);
void windrow_scan(name, const struct group *, const struct arrays *, merge_t *, bool is_inclusive);
