/* With convey_opt_COMPRESS, small numbers cross a network in fewer bytes. */
#include <convey.h>

#include "check.h"

enum { COUNT = 100000 };

/* Sends the numbers below COUNT to the next PE, and returns the bytes that were sent. */
static uint64_t sent_bytes(uint64_t options) {
    convey_t *c = convey_new(SIZE_MAX, 0, NULL, options);
    uint64_t pushed = 0, pulled = 0, number;
    CHECK(convey_begin(c, sizeof number, 0) == convey_OK);
    while (convey_advance(c, pushed == COUNT)) {
        while (pushed < COUNT && convey_push(c, &pushed, right)) pushed++;
        while (convey_pull(c, &number, NULL) == convey_OK) CHECK(number == pulled++);
    }
    uint64_t sent = convey_statistic(c, convey_BYTES);
    CHECK(pulled == COUNT && convey_reset(c) == convey_OK);
    convey_free(c);
    return sent;
}

int main(void) {
    start(SHMEM_THREAD_SINGLE);
    uint64_t plain = sent_bytes(0), packed = sent_bytes(convey_opt_COMPRESS);
    CHECK(plain >= 8 * COUNT && packed > 0 && packed < plain / 3);
    shmem_finalize();
}
