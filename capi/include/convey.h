/* The conveyor interface of bale, on Windrow's engine. Call shmem_init first.
 *
 * A session is convey_begin, a loop of convey_advance with pushes and pulls until convey_advance
 * returns convey_DONE, and convey_reset. Making, beginning, resetting and freeing a conveyor are
 * collective over all PEs.
 * Each item is pulled once, in order for each pair of PEs.
 *
 * A misuse ends the job with a message. With convey_opt_QUIET the call returns a negative code instead. */
#ifndef CONVEY_H
#define CONVEY_H

#if defined(__GNUC__) && !defined(WINDROW_WARN)
#pragma GCC system_header
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "convey_alc8r.h"
#include "convey_codec.h"

#ifdef __cplusplus
extern "C" {
#endif

enum convey_status { convey_DONE = 0, convey_FAIL = 0, convey_OK = 1, convey_NEAR = 2 };

/* No conveyor reports convey_THRIFTY, because none takes a codec. convey_opt_COMPRESS needs no codec. */
enum convey_feature { convey_ELASTIC = 1, convey_STEADY = 2, convey_THRIFTY = 4 };

/* A statistic counts since the last reset, or with convey_CUMULATIVE added, since the conveyor was made.
 * Statistics lag during a session. convey_SYNCS is not kept, and reads -1. */
enum convey_statistic {
    convey_BEGINS, convey_PUSHES, convey_PULLS, convey_UNPULLS, convey_ADVANCES,
    convey_COMMS, convey_SYNCS, convey_BYTES, convey_CUMULATIVE
};

/* Only QUIET, PROGRESS (a steady conveyor) and COMPRESS (packing) have an effect. Windrow ignores the other options. */
enum convey_option {
    convey_opt_RECKLESS = 0x01, convey_opt_DYNAMIC = 0x02, convey_opt_QUIET = 0x04, convey_opt_SCATTER = 0x08,
    convey_opt_PROGRESS = 0x10, convey_opt_ALERT = 0x20, convey_opt_COMPRESS = 0x40
};
enum convey_expert_option { convey_opt_STANDARD = 0x100000, convey_opt_BLOCKING = 0x200000 };

#define CONVEY_MAX_ALIGN UINT64_C(64)

typedef struct conveyor convey_t;
typedef struct mpp_alltoall convey_mpp_a2a_t;
typedef struct {
    size_t bytes;
    void *data;
    int64_t from;
} convey_item_t;

/* The version of bale's interface. */
extern const char convey_version[];

/* max_bytes is a memory budget for each PE, or SIZE_MAX for the default. n_local and alloc are ignored:
 * Windrow knows which PEs share a node, and allocates its own buffers. */
convey_t *convey_new(size_t max_bytes, size_t n_local, const convey_alc8r_t *alloc, uint64_t options);
convey_t *convey_new_elastic(size_t item_bound, size_t max_bytes, size_t n_local, const convey_alc8r_t *alloc,
                             uint64_t options);

/* Aliases of convey_new and convey_new_elastic. The route and the buffer size come from WINDROW_HOPS and
 * WINDROW_BUFFER_BYTES, not from these arguments. */
convey_t *convey_new_simple(size_t capacity, const convey_alc8r_t *alloc, const convey_mpp_a2a_t *a2a, uint64_t options);
convey_t *convey_new_twohop(size_t capacity, size_t row_procs, const convey_alc8r_t *alloc, uint64_t options);
convey_t *convey_new_tensor(size_t capacity, int order, size_t n_local, size_t n_buffers, const convey_alc8r_t *alloc,
                            uint64_t options);
convey_t *convey_new_etensor(size_t buffer_bytes, size_t monster_bytes, int order, size_t n_local, size_t n_buffers,
                             const convey_alc8r_t *alloc, uint64_t options);

/* Pulled items get the greatest alignment that their size allows, up to CONVEY_MAX_ALIGN. */
int convey_begin(convey_t *c, size_t item_bytes, size_t align);
/* `done` promises no more pushes. Returns convey_OK until every item is pulled, and never convey_NEAR. */
int convey_advance(convey_t *c, bool done);
int convey_reset(convey_t *c);
int convey_free(convey_t *c);

/* convey_FAIL means no room, or no item yet: advance, and try again. `from` may be NULL. */
int convey_push(convey_t *c, const void *item, int64_t pe);
int convey_pull(convey_t *c, void *item, int64_t *from);
/* Returns a pointer to the item, which is valid until the next pull or unpull that succeeds. */
void *convey_apull(convey_t *c, int64_t *from);
/* Puts back the item that the last call pulled. */
int convey_unpull(convey_t *c);

/* Items of any size up to item_bound. On a conveyor that is not elastic, both return a negative code. */
int convey_epush(convey_t *c, size_t bytes, const void *item, int64_t pe);
int convey_epull(convey_t *c, convey_item_t *result);

/* Returns convey_FAIL. With convey_opt_COMPRESS, a conveyor packs its buffers by its own method. */
int convey_set_codec(convey_t *c, const convey_codec_t *codec, void *arg);
size_t convey_item_size(convey_t *c);
uint64_t convey_features(convey_t *c);
int64_t convey_statistic(convey_t *c, int which);
const char *convey_error_string(convey_t *c, int error);

/* ---- The rest is internal: it turns most pushes and pulls into a few inline instructions. ---- */
#if defined(__GNUC__) && defined(__OPTIMIZE__)

/* The first bytes of a conveyor: the free space in the buffer for each destination, and the received items
 * that are ready to pull. Compiled programs depend on this layout. */
struct windrow_hand {
    size_t item_bytes, destinations;
    struct windrow_lane { char *next, *end; } *lanes;
    char *next, *end;
    const uint32_t *origins;
    int64_t from;
};

#define WINDROW_INLINE static __inline__ __attribute__((__always_inline__, __unused__))

/* `room` is the compiler's upper bound on the size of the program's item. Testing it avoids warnings about
 * copies that never happen. An item is read in 8-byte words, because a wider load of fields that were just
 * stored would stall. */
WINDROW_INLINE void windrow_copy(void *to, const void *from, size_t bytes, size_t room) {
    uint64_t first, second, third;
    if (room >= 8 && bytes == 8) {
        __builtin_memcpy(to, from, 8);
    } else if (room >= 16 && (bytes == 16 || (room >= 24 && bytes == 24))) {
        __builtin_memcpy(&first, from, 8);
        __builtin_memcpy(&second, (const char *)from + 8, 8);
        __asm__("" : "+r"(first));
        __builtin_memcpy(to, &first, 8);
        __builtin_memcpy((char *)to + 8, &second, 8);
        if (room >= 24 && bytes == 24) {
            __builtin_memcpy(&third, (const char *)from + 16, 8);
            __builtin_memcpy((char *)to + 16, &third, 8);
        }
    } else {
        __builtin_memcpy(to, from, bytes);
    }
}

WINDROW_INLINE int windrow_push(convey_t *c, const void *item, int64_t pe) {
    struct windrow_hand *hand = (struct windrow_hand *)c;
    if (__builtin_expect(hand && (uint64_t)pe < hand->destinations && hand->lanes[pe].next != hand->lanes[pe].end, 1)) {
        char *place = hand->lanes[pe].next;
        size_t bytes = hand->item_bytes;
        hand->lanes[pe].next = place + bytes;
        windrow_copy(place, item, bytes, __builtin_object_size(item, 0));
        return convey_OK;
    }
    return convey_push(c, item, pe);
}

WINDROW_INLINE int windrow_has_item(convey_t *c) {
    return (int)__builtin_expect(c && ((struct windrow_hand *)c)->next != ((struct windrow_hand *)c)->end, 1);
}

WINDROW_INLINE void *windrow_apull(convey_t *c, int64_t *from) {
    struct windrow_hand *hand = (struct windrow_hand *)c;
    int64_t origin;
    if (!windrow_has_item(c)) return convey_apull(c, from);
    origin = hand->origins ? (int64_t)*hand->origins++ : hand->from;
    if (from) *from = origin;
    return (hand->next += hand->item_bytes) - hand->item_bytes;
}

WINDROW_INLINE int windrow_pull(convey_t *c, void *item, int64_t *from) {
    if (!windrow_has_item(c)) return convey_pull(c, item, from);
    windrow_copy(item, windrow_apull(c, from), ((struct windrow_hand *)c)->item_bytes, __builtin_object_size(item, 0));
    return convey_OK;
}

#define convey_push(...) windrow_push(__VA_ARGS__)
#define convey_pull(...) windrow_pull(__VA_ARGS__)
#define convey_apull(...) windrow_apull(__VA_ARGS__)
#endif

#ifdef __cplusplus
}
#endif

#endif
