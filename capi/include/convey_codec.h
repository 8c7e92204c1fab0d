/* A compression method that a program may offer to a conveyor. Windrow's conveyors decline it. */
#ifndef CONVEY_CODEC_H
#define CONVEY_CODEC_H

#include <stdbool.h>
#include <stddef.h>

typedef struct convey_cargo {
    size_t tag_size, item_size, packet_size, max_items;
    void *arg;
} convey_cargo_t;

typedef struct convey_layout {
    size_t align, stride, slack, offset, overrun;
} convey_layout_t;

typedef struct convey_codec {
    const char *name;
    bool (*plan)(const convey_cargo_t *, convey_layout_t *);
    void *(*link)(const convey_cargo_t *, bool decompress);
    size_t (*compress)(const convey_cargo_t *, void *link, size_t items, void *in, size_t limit, void *out);
    void (*decompress)(const convey_cargo_t *, void *link, size_t items, size_t bytes, void *in, void *out);
    void (*unlink)(const convey_cargo_t *, void *link);
} convey_codec_t;

#ifdef __cplusplus
extern "C" const convey_codec_t convey_standard_codec;
#else
extern const convey_codec_t convey_standard_codec;
#endif

#endif
