/* An allocator that a program may offer to a conveyor. Windrow's conveyors never call it. */
#ifndef CONVEY_ALC8R_H
#define CONVEY_ALC8R_H

#include <stddef.h>
#include <stdint.h>

typedef struct convey_alc8r {
    void *alc8r;
    void *(*grab)(void *alc8r, size_t size, const char *tag, uint64_t value);
    void (*free)(void *alc8r, void *ptr);
} convey_alc8r_t;

#endif
