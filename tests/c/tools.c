/* A profiler of the program's own, and the variables and phases of shmemx.h. */
#include <pshmem.h>

#include "check.h"

static int intercepted;
static long word;

void shmem_long_p(long *dest, long value, int pe) {
    intercepted++;
    pshmem_long_p(dest, value, pe);
}

int main(void) {
    shmemx_pvar_t puts, none;
    shmemx_pvar_info_t about;
    shmemx_cvar_info_t setting;
    shmemx_pcntr_t counters;
    char text[8];
    start(SHMEM_THREAD_SINGLE);
    CHECK(shmemx_pvar_get_info(0, &about) == 0 && !strcmp(about.name, "puts.pending") && !strcmp(about.var_class, "level"));
    CHECK(shmemx_pvar_get_info(shmemx_pvar_get_num(), &about) != 0 && shmemx_pvar_open("no such", &none) != 0);
    CHECK(shmemx_pvar_open_ctx(SHMEM_CTX_DEFAULT, "puts.completed", &puts) == 0);
    shmemx_phase_begin("my phase");
    EACH(i, 5) shmem_p(&word, i, right);
    shmem_g(&word, right);
    shmem_barrier_all();
    shmemx_phase_end();
    shmem_pcontrol(2, "more");
    shmemx_control_send_int(shmemx_control_key("test", "round"), 1);
    CHECK(intercepted == 5 && word == 4 && shmemx_pvar_reset(puts) == 5 && shmemx_pvar_read(puts) == 0);
    shmemx_pvar_close(puts);
    shmemx_pcntr_get_all(SHMEM_CTX_DEFAULT, &counters);
    CHECK(counters.pending_put == 5 && counters.completed_put == 5 && counters.completed_get == 1);
    CHECK(shmem_ptr(&word, left) || counters.target >= 6);

    CHECK(shmemx_cvar_get_info(shmemx_cvar_get_num() - 1, &setting) == 0 && !setting.is_writable);
    CHECK(shmemx_cvar_write("hops", "2") == 0 && shmemx_cvar_write("fabric", "shm") != 0);
    CHECK(shmemx_cvar_read("hops", text, sizeof text) == 0 && !strcmp(text, "2") && shmemx_cvar_read("hops", text, 1) != 0);
    shmem_finalize();
}
