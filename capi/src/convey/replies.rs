//! The routines of biconvey.h: conveyors whose queries each get a reply.

use std::ffi::{c_int, c_void};

use windrow::raw::ItemLayout;

use super::errors::Misuse;
use super::{Answer, Conveyor, OK};
use crate::fault::Name;
use crate::job::Job;

#[unsafe(no_mangle)]
extern "C" fn biconvey_begin(
    conveyor: Option<&mut Conveyor>,
    query_bytes: usize,
    reply_bytes: usize,
    answer: Option<Answer>,
    context: *mut c_void,
) -> c_int {
    let name = Name::of(c"biconvey_begin");
    let Some(conveyor) = conveyor else { return Misuse::Null.code() };
    let Some(answer) = answer else { return conveyor.refuse(name, Misuse::NoFunction) };
    if reply_bytes == 0 {
        return conveyor.refuse(name, Misuse::Zero);
    }
    let status = conveyor.begin(name, query_bytes, ItemLayout::fixed(query_bytes, reply_bytes));
    if status == OK {
        conveyor.replies = Some((reply_bytes, answer, context));
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn biconvey_push(
    conveyor: Option<&mut Conveyor>,
    query: *const u8,
    pe: i64,
) -> c_int {
    let name = Name::of(c"biconvey_push");
    let conveyor = Conveyor::non_null(conveyor, name);
    // SAFETY: biconvey.h requires `query` to point to a query of the session's size.
    let query = unsafe { crate::slice(query, conveyor.item_bytes) };
    if conveyor.open().is_some_and(|engine| engine.write::<true>(pe as usize, query)) {
        return OK;
    }
    conveyor.push(name, query, pe)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn biconvey_pull(conveyor: Option<&mut Conveyor>, reply: *mut u8) -> c_int {
    let name = Name::of(c"biconvey_pull");
    let (conveyor, _guard) = (Conveyor::non_null(conveyor, name), Job::lock(name));
    match (conveyor.replies, conveyor.open()) {
        (Some((bytes, ..)), Some(engine)) => {
            // SAFETY: biconvey.h requires `reply` to have room for a reply of the session's size.
            engine.pull_reply(unsafe { crate::slice_mut(reply, bytes) }).into()
        }
        _ => conveyor.refuse(name, Misuse::State),
    }
}

#[unsafe(no_mangle)]
extern "C" fn biconvey_advance(conveyor: Option<&mut Conveyor>, done: bool) -> c_int {
    let name = Name::of(c"biconvey_advance");
    Conveyor::non_null(conveyor, name).advance(name, done, |conveyor, done| {
        let (Some((_, answer, context)), Some(engine)) = (conveyor.replies, conveyor.open()) else {
            name.misuse("the session was not begun with biconvey_begin")
        };
        // SAFETY: the program gave `answer` and `context` to `biconvey_begin` for queries and
        // replies of the sizes that these slices have.
        engine.advance_serving(done, |query, reply| unsafe {
            answer(query.as_ptr(), reply.as_mut_ptr(), context)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn biconvey_reset(conveyor: Option<&mut Conveyor>) -> c_int {
    conveyor.map_or(Misuse::Null.code(), |conveyor| conveyor.reset(Name::of(c"biconvey_reset")))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn biconvey_free(conveyor: *mut Conveyor) -> c_int {
    // SAFETY: biconvey.h requires a null pointer, or a biconveyor that has not been freed.
    unsafe { Conveyor::free(Name::of(c"biconvey_free"), conveyor) }
}
