//! The routines of shmem.h, without their types. `entries.h` declares them to `routines.c`.

mod active_set;
mod collectives;
mod contexts;
mod locks;
mod memory;
mod rma;
mod teams;
mod waits;
