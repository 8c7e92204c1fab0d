//! What a program may ask of a conveyor, and what a conveyor tells about itself.

use crate::Settings;

/// How to make a conveyor. Every PE gives the same options.
///
/// Hops, buffer size and budget that are not set here come from the job's
/// [`Settings`]. If those do not set them either, they are chosen to suit the job.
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
    pub(super) packing: bool,
    /// The number of links, if a benchmark wants them to [loop back](super::loop_back).
    pub(super) loop_back: Option<usize>,
    /// The number of other conveyors that share the memory budget.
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

    /// Sets the size of a buffer, which holds items and any routing tags. A buffer is always made
    /// large enough for one item.
    pub fn buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: Some(bytes), ..self }
    }

    /// Sets the most memory that the conveyor may take on each PE.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// Delivers part-full buffers too, as long as all PEs keep advancing and pulling. A program
    /// needs this if a PE pushes further items only after its earlier items have arrived.
    pub fn steady(self) -> Self {
        Self { steady: true, ..self }
    }

    /// Lets the receiver ask who pushed an item. On two or three hops, each item then takes 4
    /// more bytes on the last hop.
    pub fn origin(self) -> Self {
        Self { origin: true, ..self }
    }

    /// Packs each buffer that crosses a network, so that words with few significant bits travel in
    /// only those bits. A buffer that would not shrink is sent as it is. The setting `packing` turns
    /// this on for every conveyor and queue of a job.
    ///
    /// ```
    /// use windrow::conveyor::{Conveyor, Options};
    ///
    /// let job = windrow::Settings::default().with("fabric", "sim")?;
    /// windrow::run_threads_with(2, &job, |pe| {
    ///     let mut conveyor = Conveyor::<u64>::with_options(pe.world(), Options::new().packing())?;
    ///     conveyor.exchange((0..1000).map(|index| (1 - pe.rank(), index)), |_| {})?;
    ///     assert!(conveyor.statistics().bytes < 2000);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    pub fn packing(self) -> Self {
        Self { packing: true, ..self }
    }

    /// These options for one of a queue's `conveyors`, which share the memory budget.
    pub(crate) fn for_queue(self, conveyors: usize) -> Self {
        Self { steady: true, origin: false, loop_back: None, sharers: conveyors - 1, ..self }
    }

    /// These options, with the settings filling in what is not set.
    pub(super) fn or(self, settings: &Settings) -> Self {
        Self {
            hops: self.hops.or(settings.hops),
            buffer_bytes: self.buffer_bytes.or(settings.buffer_bytes),
            memory_budget: self.memory_budget.or(settings.memory_budget),
            packing: self.packing || settings.packing,
            ..self
        }
    }
}

/// The hops, links and memory of a conveyor. The shape is the same on every PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// The number of hops that each item takes, from 1 to 3.
    pub hops: usize,
    /// The PEs in a routing group. The last group also takes the PEs that are left over.
    pub group: usize,
    /// The most links that a PE sends on, over all hops. A link is the buffers from one PE to another.
    pub links: usize,
    /// The number of buffers in each link.
    pub slots: usize,
    /// The size of a buffer.
    pub buffer_bytes: usize,
    /// The most memory that the conveyor ever takes on one PE.
    pub memory_bytes: usize,
}

/// What one PE's part of a conveyor or queue has done since it was made. An item counts once its
/// buffer has been sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Items that this PE sent on their first hop.
    pub pushed: u64,
    /// Items that this PE sent on a later hop.
    pub forwarded: u64,
    /// Items that reached this PE as their destination.
    pub delivered: u64,
    /// Buffers that this PE sent, on any hop.
    pub buffers: u64,
    /// The bytes that this PE sent: items, tags, headers and replies.
    pub bytes: u64,
    /// The bytes that items and their tags took in the buffers that this PE sent.
    pub filled_bytes: u64,
    /// The bytes of items and tags that the same buffers could have held.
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
