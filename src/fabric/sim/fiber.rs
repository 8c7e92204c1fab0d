//! Stacks of their own for the PEs of one thread.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;
use std::rc::Rc;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

use crate::{Error, ErrorKind, Result};

use crate::error::print_diagnostic;

/// As a main thread has, unless `RUST_MIN_STACK` asks for more. It takes memory only as it is used.
const STACK_BYTES: usize = 8 << 20;

/// The yielder of a fiber, while that is the one that runs.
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

/// What a fiber suspends itself with.
pub(super) struct Suspender(Running);

impl Suspender {
    pub fn suspend(&self) {
        let Some(yielder) = self.0.take() else {
            // Unwinding would free buffers that the other PE's operations still name.
            print_diagnostic("error", "a simulated PE used a team or a context of another");
            std::process::abort()
        };
        // SAFETY: it is set only while its fiber runs, on whose stack it lies. This cannot leave
        // the thread, and so is called on that fiber, or on one that it has started.
        unsafe { yielder.as_ref() }.suspend(());
        self.0.set(Some(yielder));
    }
}

/// Lends `body` so many fibers, each of which runs `program` with its index. Any that has not ended
/// by then is unwound.
pub(super) fn with_fibers(
    count: usize,
    program: &dyn Fn(usize, Suspender),
    body: impl FnOnce(&mut [Fiber]),
) -> Result<()> {
    let asked = std::env::var("RUST_MIN_STACK").ok().and_then(|bytes| bytes.parse().ok());
    let fiber = |index: usize| {
        let stack = DefaultStack::new(STACK_BYTES.max(asked.unwrap_or(0))).map_err(|cause| {
            Error::new(ErrorKind::Launch, format!("cannot make stacks for {count} PEs: {cause}"))
        })?;
        let run = move |yielder: &Yielder<(), ()>, ()| {
            let running = Rc::new(Cell::new(Some(NonNull::from(yielder))));
            program(index, Suspender(running.clone()));
            running.set(None);
        };
        // SAFETY: the fibers are dropped before this function returns, and `body` can get no other
        // to swap one with, as this is the only place that makes any.
        Ok(Fiber(unsafe { Coroutine::with_stack_unchecked(stack, run) }))
    };
    body(&mut (0..count).map(fiber).collect::<Result<Vec<_>>>()?);
    Ok(())
}
