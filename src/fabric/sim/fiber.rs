//! Fibers: the stacks on which simulated PEs run, all on one thread.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;
use std::rc::Rc;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

use crate::{Error, ErrorKind, Result};

use crate::error::print_diagnostic;

/// The stack size of a main thread, unless `RUST_MIN_STACK` asks for more. A stack takes memory
/// only as it is used.
const STACK_BYTES: usize = 8 << 20;

/// Points to a fiber's yielder while that fiber runs; `None` while it is suspended or has ended.
type Running = Rc<Cell<Option<NonNull<Yielder<(), ()>>>>>;

pub(super) struct Fiber(Coroutine<(), (), ()>);

impl Fiber {
    pub fn has_started(&self) -> bool {
        self.0.started()
    }

    /// Runs the fiber until it suspends itself. Returns whether it has ended.
    pub fn resume(&mut self) -> bool {
        self.0.done() || self.0.resume(()).as_return().is_some()
    }
}

/// The handle with which a fiber suspends itself.
pub(super) struct Suspender(Running);

impl Suspender {
    pub fn suspend(&self) {
        let Some(yielder) = self.0.take() else {
            // Abort, because unwinding would free buffers that operations in flight still point to.
            print_diagnostic("error", "a simulated PE used a team or a context of another PE");
            std::process::abort()
        };
        // SAFETY: the pointer is set only while its fiber runs, and the yielder lies on that
        // fiber's stack. A `Suspender` is not `Send`, so this call is on that fiber or on a fiber
        // nested in it.
        unsafe { yielder.as_ref() }.suspend(());
        self.0.set(Some(yielder));
    }
}

pub(super) fn stack_bytes() -> usize {
    let asked = std::env::var("RUST_MIN_STACK").ok().and_then(|bytes| bytes.parse().ok());
    STACK_BYTES.max(asked.unwrap_or(0))
}

/// Lends `body` `count` fibers, each of which runs `program` with its index. A fiber that has not
/// ended when `body` returns is unwound.
pub(super) fn with_fibers(
    count: usize,
    program: &dyn Fn(usize, Suspender),
    body: impl FnOnce(&mut [Fiber]),
) -> Result<()> {
    let stack_bytes = stack_bytes();
    let fiber = |index: usize| {
        let stack = DefaultStack::new(stack_bytes).map_err(|cause| {
            Error::new(ErrorKind::Launch, format!("cannot make stacks for {count} PEs: {cause}"))
        })?;
        let run = move |yielder: &Yielder<(), ()>, ()| {
            let running = Rc::new(Cell::new(Some(NonNull::from(yielder))));
            program(index, Suspender(running.clone()));
            running.set(None);
        };
        // SAFETY: the fibers borrow `program`, and are dropped before this function returns. Only
        // this function makes fibers, and `body` in `simulate` moves none out of the slice.
        Ok(Fiber(unsafe { Coroutine::with_stack_unchecked(stack, run) }))
    };
    body(&mut (0..count).map(fiber).collect::<Result<Vec<_>>>()?);
    Ok(())
}
