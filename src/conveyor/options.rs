//! What a program may ask of a conveyor, and what a conveyor tells about itself.

use crate::Settings;

/// How to make a conveyor. Every PE gives the same options.
///
/// Hops, buffer size and budget that are not set here come from the job's
/// [`Settings`], and else are chosen for the job.
///
/// ```
/// use windrow::conveyor::{Conveyor, Options};
///
/// windrow::run_threads(4, |pe| {
///     let conveyor = Conveyor::<u64>::with_options(pe.world(), Options::new().hops(2))?;
///     assert_eq!((conveyor.shape().hops, conveyor.shape().links), (2, 4));
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) hops: Option<usize>,
    pub(super) buffer_bytes: Option<usize>,
    pub(super) memory_budget: Option<usize>,
    pub(super) steady: bool,
    pub(super) origin: bool,
    pub(super) loops: Option<usize>,
    /// The other conveyors that share the budget.
    pub(super) sharers: usize,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Routes every item over 1, 2 or 3 hops.
    pub fn hops(self, hops: usize) -> Self {
        Self { hops: Some(hops), ..self }
    }

    /// Sets the size of a buffer, for items and their tags. It is raised to hold one item.
    pub fn buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: Some(bytes), ..self }
    }

    /// Sets the most memory that the conveyor may take on each PE.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// Delivers part-full buffers too, as long as all PEs keep advancing and pulling. A program
    /// needs this if what it pushes next depends on what it has pushed arriving.
    pub fn steady(self) -> Self {
        Self { steady: true, ..self }
    }

    /// Lets the receiver ask who pushed an item. Past one hop, that is 4 more bytes on the last.
    pub fn origin(self) -> Self {
        Self { origin: true, ..self }
    }

    /// These options for one of a queue's `conveyors`, which share the memory budget.
    pub(crate) fn for_queue(self, conveyors: usize) -> Self {
        Self { steady: true, origin: false, loops: None, sharers: conveyors - 1, ..self }
    }

    pub(super) fn or(self, settings: &Settings) -> Self {
        Self {
            hops: self.hops.or(settings.hops),
            buffer_bytes: self.buffer_bytes.or(settings.buffer_bytes),
            memory_budget: self.memory_budget.or(settings.memory_budget),
            ..self
        }
    }

    /// For benchmarks, and not part of the API: gives a team of one PE this many destinations, each
    /// with a link of its own that leads back to it.
    #[doc(hidden)]
    pub fn loop_back(self, links: usize) -> Self {
        Self { loops: Some(links), ..self }
    }
}

/// The shape that a conveyor was given. It is the same on every PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// The links that each item crosses.
    pub hops: usize,
    /// The PEs of a routing group, but for the last, which takes the remainder too.
    pub group: usize,
    /// The most links that a PE sends on, over all hops.
    pub links: usize,
    /// The buffers of each link.
    pub slots: usize,
    /// The size of a buffer.
    pub buffer_bytes: usize,
    /// The most memory that the conveyor ever takes on one PE.
    pub memory_bytes: usize,
}

/// What one PE's part of a conveyor or queue has done since it was made. Items count as their
/// buffer goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Items that this PE sent on their first hop.
    pub pushed: u64,
    /// Items that it sent on a later hop.
    pub forwarded: u64,
    /// Items that ended their way here.
    pub delivered: u64,
    /// Buffers that it sent, on any hop.
    pub buffers: u64,
    /// The bytes that it sent in buffers, with their tags and headers, and with its replies.
    pub bytes: u64,
    /// The bytes that items and their tags took in those buffers.
    pub filled_bytes: u64,
    /// The most that they could have taken.
    pub room_bytes: u64,
}

impl Statistics {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            pushed: self.pushed + other.pushed,
            forwarded: self.forwarded + other.forwarded,
            delivered: self.delivered + other.delivered,
            buffers: self.buffers + other.buffers,
            bytes: self.bytes + other.bytes,
            filled_bytes: self.filled_bytes + other.filled_bytes,
            room_bytes: self.room_bytes + other.room_bytes,
        }
    }
}
