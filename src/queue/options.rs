//! The options of a data queue.

use crate::conveyor;
use crate::rma::Limits;

/// How to make a data queue. Every PE gives the same name and conveyor options.
///
/// ```
/// use windrow::conveyor;
/// use windrow::queue::{Limits, Options, ItemQueue};
///
/// let options = Options::new()
///     .name("edges")
///     .conveyor(conveyor::Options::new().buffer_bytes(4096))
///     .limits(Limits::new().max_ops(100));
/// windrow::run(|pe| ItemQueue::<u64>::with_options(pe.world(), options).map(drop))?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) name: Option<&'static str>,
    pub(super) conveyor: conveyor::Options,
    pub(super) limits: Limits,
    pub(super) spill_limit: Option<usize>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the queue's name in error messages. The default is the names of its op types.
    pub fn name(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    /// Sets the hops, the size of a buffer and the memory budget, which the op types share.
    pub fn conveyor(self, conveyor: conveyor::Options) -> Self {
        Self { conveyor, ..self }
    }

    /// Limits how many ops may be unacknowledged before `push` waits, and how long an op may sit in a
    /// buffer. Pushes by handlers never wait for these limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets the most bytes that the queue may hold outside its buffers on this PE. The default is
    /// the job's `spill-limit` if that is set, and otherwise a quarter of the PE's share of memory.
    pub fn spill_limit(self, bytes: usize) -> Self {
        Self { spill_limit: Some(bytes), ..self }
    }
}
