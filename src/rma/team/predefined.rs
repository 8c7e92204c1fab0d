//! The two teams that exist without a split: all PEs, and the PEs that share memory.
//!
//! No collective allocates their mailboxes, which lie in two fixed ranges at the start of the arena.

use std::cell::RefCell;
use std::rc::Rc;

use super::mailbox::{Tree, mailbox_bytes};
use super::{Team, TeamConfig};
use crate::Settings;
use crate::fabric::ARENA_EXTRA_BYTES;
use crate::rma::heap::Allocator;
use crate::rma::{Members, Runtime};

/// The length of each fixed range, which is enough for the largest team.
const RANGE_BYTES: usize = mailbox_bytes(crate::settings::MOST_PES);

/// The right to use one of the two fixed ranges. [`Team::world`] makes one value for each range.
pub(super) struct FixedRange {
    offset: usize,
}

impl FixedRange {
    #[allow(unsafe_code)]
    fn connect(self, runtime: &Rc<Runtime>, members: &Members) -> Tree {
        // SAFETY: arenas start zeroed, the allocator never hands out this range, and `self` is
        // consumed. Every member gives the first range to the world and the second to its shared team.
        unsafe { Tree::connect(runtime, self.offset, members, false) }
    }
}

impl Team {
    /// The team of all PEs, which is the first user of a new `runtime`'s memory.
    pub(in crate::rma) fn world(runtime: Rc<Runtime>, settings: Settings) -> Self {
        const { assert!(2 * RANGE_BYTES <= ARENA_EXTRA_BYTES) };
        let allocator = Allocator::new(runtime.clone(), 2 * RANGE_BYTES);
        let (members, settings) = (Members::world(&runtime.job), Rc::new(RefCell::new(settings)));
        let tree = FixedRange { offset: 0 }.connect(&runtime, &members);
        let world = Self::new(allocator, settings, members, tree, TeamConfig::new());
        world.shared_range.set(Some(FixedRange { offset: RANGE_BYTES }));
        world
    }

    /// The team of the PEs whose memory this PE maps. Call this at most once, on the world team.
    pub(in crate::rma) fn shared(&self) -> Self {
        let runtime = &self.runtime;
        let pes = (0..runtime.job.pes).filter(|&pe| runtime.context().maps(pe));
        let members = Members::listed(pes.collect(), runtime.job.rank);
        let range = self.shared_range.take().expect("the world makes the shared team once");
        let (tree, allocator) = (range.connect(runtime, &members), self.allocator.for_team(None));
        Self::new(allocator, self.settings.clone(), members, tree, TeamConfig::new())
    }
}
