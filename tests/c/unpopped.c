/* PE 0 pushes 3 MiB to PE 1, which never pops. The argument is the size of an element. */
#include "check.h"

static char bytes[3 << 20];

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start(SHMEM_THREAD_SINGLE);
    shmemx_queue_t queue;
    size_t size = (size_t)atoi(argv[1]);
    shmemx_queue_data_create(&queue, &(shmemx_queue_config_t){.elem_size = size});
    if (me == 0) shmemx_queue_data_push(queue, bytes, sizeof bytes / size, 1);
    shmemx_queue_data_destroy(queue);
    shmem_finalize();
}
