/* Windrow's extensions of OpenSHMEM: queues, contexts that only translate PE numbers, and tools.
 * A routine that returns an int returns 0 on success, unless its comment says otherwise. */
#ifndef WINDROW_SHMEMX_H
#define WINDROW_SHMEMX_H

#include <shmem.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An option of shmem_team_create_ctx: the context numbers PEs as its team does, and otherwise uses the
 * default context's network resource. The context still completes its own operations. */
#define SHMEMX_CTX_TRANSLATE_ONLY (1L << 16)

/* Seconds, on a clock that never goes back. */
double shmemx_wtime(void);

/* ---- Queues. They are named after a draft of the OpenSHMEM committee, and do not conform to it. ---- */

typedef struct windrow_queue *shmemx_queue_t;

/* The values of sharing_model. Threads may share any queue under SHMEM_THREAD_MULTIPLE, so the two models act alike. */
enum { SHMEMX_QUEUE_EXCLUSIVE, SHMEMX_QUEUE_SHARED };

/* The values of op_type. DATA is for a data queue whose elements are popped; the rest are for communication queues.
 * MIN and MAX compare signed numbers. */
enum {
    SHMEMX_QUEUE_OP_DATA, SHMEMX_QUEUE_OP_PUT, SHMEMX_QUEUE_OP_GET,
    SHMEMX_QUEUE_OP_ATOMIC_ADD, SHMEMX_QUEUE_OP_ATOMIC_INC, SHMEMX_QUEUE_OP_ATOMIC_SET,
    SHMEMX_QUEUE_OP_ATOMIC_AND, SHMEMX_QUEUE_OP_ATOMIC_OR, SHMEMX_QUEUE_OP_ATOMIC_XOR,
    SHMEMX_QUEUE_OP_ATOMIC_MIN, SHMEMX_QUEUE_OP_ATOMIC_MAX
};

/* Zero selects the default of every field except elem_size. */
typedef struct {
    int op_type;
    size_t elem_size;     /* in bytes; 4 or 8 for atomics */
    int sharing_model;
    size_t max_elems;     /* a push waits while this many are outstanding (a put or a get is one) */
    size_t max_bytes;     /* the same limit in bytes, headers included */
    double timeout_flush; /* any call on the queue sends what has waited this many seconds; 0 for never */
    shmem_team_t team;    /* of a data queue; SHMEM_TEAM_INVALID for the world */
} shmemx_queue_config_t;

/* A communication queue batches one kind of operation on symmetric memory. None of its calls is
 * collective. A push moves nelems elements as shmem_put or shmem_get would, or updates each element
 * atomically with its operand from `source`, which INC does not read. A push of a put or an update copies
 * its source before it returns. Operations on one PE take effect in order, and a flush completes them all. */
int shmemx_queue_comm_create(shmemx_queue_t *queue, const shmemx_queue_config_t *config);
int shmemx_queue_comm_push(shmemx_queue_t queue, void *dest, const void *source, size_t nelems, int pe);
/* Flushes the queue first. */
int shmemx_queue_comm_destroy(shmemx_queue_t queue);

/* The function of a user-defined op. It runs on the target PE, inside the queue's push, progress or flush,
 * on elements that arrived together. `elems` is aligned to 8 if elem_size is a multiple of 8. The function
 * may push to this queue, but must make no other call of a queue or a conveyor, and no collective call. */
typedef void (*shmemx_queue_op_fn)(shmemx_queue_t queue, const void *elems, size_t nelems, void *arg);
/* Creates an op_type for data queues. This call is not collective: each PE names its own function and arg. */
int shmemx_queue_op_create(int *op_type, shmemx_queue_op_fn apply, void *arg);

/* A data queue carries elements to any PE of its team, in order for each pair of PEs. Creating and
 * destroying the queue are collective. A push copies its elements, and waits if there is no room. */
int shmemx_queue_data_create(shmemx_queue_t *queue, const shmemx_queue_config_t *config);
int shmemx_queue_data_push(shmemx_queue_t queue, const void *source, size_t nelems, int pe);
/* Returns the number of elements popped, up to nelems, and never waits. After a global flush, a pop returns
 * 0 once, between the elements pushed before the flush and any later elements. */
size_t shmemx_queue_data_pop(shmemx_queue_t queue, void *dest, size_t nelems);
/* Flushes globally first. Elements that were not popped are dropped. */
int shmemx_queue_data_destroy(shmemx_queue_t queue);

/* Makes progress on a queue, without waiting for any other PE. */
int shmemx_queue_progress(shmemx_queue_t queue);
/* Completes this PE's operations on a communication queue, or sends all that it pushed to a data queue. */
int shmemx_queue_local_flush(shmemx_queue_t queue);
/* Collective: returns when everything that any PE has pushed, and everything that ops push in turn, has
 * taken effect or can be popped. */
int shmemx_queue_global_flush(shmemx_queue_t queue);

typedef struct {
    size_t outstanding_elems, outstanding_bytes; /* pushed by this PE, and not known to be consumed */
    size_t available_elems, available_bytes;     /* room left before a push waits */
    size_t arrived_elems;                        /* elements that can be popped now */
} shmemx_queue_size_t;
int shmemx_queue_query_size(shmemx_queue_t queue, shmemx_queue_size_t *size);

/* ---- Performance variables, and control variables, which are the job's settings ---- */

typedef struct windrow_pvar *shmemx_pvar_t;
/* The class, category and binding are words, as `windrow info` prints them. */
typedef struct {
    const char *name, *description, *unit, *var_class, *category, *binding;
} shmemx_pvar_info_t;

/* Returns the number of performance variables. */
int shmemx_pvar_get_num(void);
int shmemx_pvar_get_info(int index, shmemx_pvar_info_t *info);
/* Opens a handle on a variable's sum over the whole PE, or on its value for one context, team or queue.
 * Fails if there is no such variable. */
int shmemx_pvar_open(const char *name, shmemx_pvar_t *handle);
int shmemx_pvar_open_ctx(shmem_ctx_t ctx, const char *name, shmemx_pvar_t *handle);
int shmemx_pvar_open_team(shmem_team_t team, const char *name, shmemx_pvar_t *handle);
int shmemx_pvar_open_queue(shmemx_queue_t queue, const char *name, shmemx_pvar_t *handle);
uint64_t shmemx_pvar_read(shmemx_pvar_t handle);
/* Reads the variable, and restarts a counter or a total from zero for this handle alone. */
uint64_t shmemx_pvar_reset(shmemx_pvar_t handle);
void shmemx_pvar_close(shmemx_pvar_t handle);

typedef struct {
    const char *name, *description, *variable, *values;
    int is_writable;
} shmemx_cvar_info_t;

/* Returns the number of control variables. */
int shmemx_cvar_get_num(void);
int shmemx_cvar_get_info(int index, shmemx_cvar_info_t *info);
/* Stores the value as text, which is empty for the default. Fails if the text needs more than `size` bytes. */
int shmemx_cvar_read(const char *name, char *value, size_t size);
/* Affects the conveyors and queues that are made later. All PEs must write the same value. */
int shmemx_cvar_write(const char *name, const char *value);

/* ---- Messages to the tools that WINDROW_TOOLS names. No call is collective. ---- */

/* Phases nest. */
void shmemx_phase_begin(const char *name);
void shmemx_phase_end(void);

/* A message's name within a namespace. Make each key once, and reuse it. */
typedef const struct windrow_key *shmemx_control_key_t;
shmemx_control_key_t shmemx_control_key(const char *space, const char *name);
void shmemx_control_send(shmemx_control_key_t key);
void shmemx_control_send_int(shmemx_control_key_t key, int64_t value);
void shmemx_control_send_double(shmemx_control_key_t key, double value);
void shmemx_control_send_text(shmemx_control_key_t key, const char *value);
void shmemx_control_send_bytes(shmemx_control_key_t key, const void *value, size_t size);

/* ---- Sandia OpenSHMEM's counters. Writes are puts and atomics, and reads are gets. `target` counts
 * the messages from other nodes that this PE's CPU has processed, including the library's own messages. ---- */

typedef struct {
    uint64_t pending_put, pending_get; /* issued so far, as in Sandia OpenSHMEM */
    uint64_t completed_put, completed_get;
    uint64_t target;
} shmemx_pcntr_t;

void shmemx_pcntr_get_issued_write(shmem_ctx_t ctx, uint64_t *value);
void shmemx_pcntr_get_issued_read(shmem_ctx_t ctx, uint64_t *value);
void shmemx_pcntr_get_completed_write(shmem_ctx_t ctx, uint64_t *value);
void shmemx_pcntr_get_completed_read(shmem_ctx_t ctx, uint64_t *value);
void shmemx_pcntr_get_completed_target(uint64_t *value);
void shmemx_pcntr_get_all(shmem_ctx_t ctx, shmemx_pcntr_t *counters);

#ifdef __cplusplus
}
#endif

#endif
