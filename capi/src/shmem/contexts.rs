//! Making and destroying contexts, and ordering their operations.

use std::ffi::{c_int, c_long};

use crate::fault::Name;
use crate::job::{self, Context, ContextHandle, Job, NO_TEAM, TeamHandle};

#[unsafe(no_mangle)]
extern "C" fn windrow_ctx_create(name: Name, team: TeamHandle, options: c_long) -> ContextHandle {
    let locked = Job::lock(name);
    if team == NO_TEAM {
        return ContextHandle(std::ptr::null());
    }
    let context =
        Box::new(Context::new(locked.team(name, team), team, options, locked.is_threaded()));
    let mut owned = locked.owned();
    ContextHandle(&**owned.contexts.entry((&raw const *context).addr()).or_insert(context))
}

#[unsafe(no_mangle)]
extern "C" fn windrow_ctx_destroy(name: Name, handle: ContextHandle) {
    if job::is_exiting() {
        return;
    }
    let locked = Job::lock(name);
    let context = locked.owned().contexts.remove(&handle.0.addr());
    // Dropping a context completes its operations.
    drop(context.unwrap_or_else(|| {
        name.misuse("the context is SHMEM_CTX_DEFAULT, or has been destroyed already")
    }));
}

#[unsafe(no_mangle)]
extern "C" fn windrow_ctx_team(name: Name, context: ContextHandle) -> TeamHandle {
    context.get(name, Job::get(name)).team
}

#[unsafe(no_mangle)]
extern "C" fn windrow_set_batching(name: Name, context: ContextHandle, is_batching: bool) {
    context.get(name, Job::get(name)).raw.set_batching(is_batching);
}

#[unsafe(no_mangle)]
extern "C" fn windrow_fence(name: Name, context: ContextHandle) {
    context.get(name, Job::get(name)).raw.fence();
}

#[unsafe(no_mangle)]
extern "C" fn windrow_quiet(name: Name, context: ContextHandle) {
    context.get(name, Job::get(name)).raw.quiet();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn windrow_quiet_pes(
    name: Name,
    context: ContextHandle,
    pes: *const c_int,
    count: usize,
) {
    let context = context.get(name, Job::get(name));
    // SAFETY: OpenSHMEM requires that `pes` has `count` elements.
    let pes = unsafe { crate::slice(pes, count) }.iter().map(|&pe| name.rank(pe, context.size));
    context.raw.quiet_pes(&Vec::from_iter(pes));
}
