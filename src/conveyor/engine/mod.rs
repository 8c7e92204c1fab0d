//! A conveyor with no item type. The fronts and the queues use it only through its methods.
//!
//! | File | Methods |
//! |---|---|
//! | `setup` | making a conveyor |
//! | `session` | beginning, advancing and completing a session |
//! | `push` | pushing items of a fixed size |
//! | `elastic` | pushing and reading items of any size, large items included |
//! | `buffers` | flushing, receiving and releasing buffers, and merging replies |
//! | `forwarder` | the progress hook, which forwards buffers and detects the end of a session |
//! | `recovery` | giving up a session that a failed query has cut off |
//! | `status` | counts, sizes, and the peers that this PE waits for |

mod buffers;
mod elastic;
mod forwarder;
mod push;
mod recovery;
mod session;
mod setup;
mod status;

use std::cell::RefMut;
use std::rc::Rc;

pub(super) use push::ItemSource;
pub use session::State;

use self::forwarder::{Forwarder, Hops};
use super::hop::HopSender;
use super::layout::ItemLayout;
use super::route::{FirstStep, Plan};
use super::{ItemType, Options, PerfCounters};
use crate::rma::{Block, Epoch, Members, Origin, Runtime};

pub(crate) struct Engine {
    /// The sender of the first hop, which takes this PE's pushes.
    sender: HopSender,
    /// A progress hook during a session, so that this PE forwards while it waits for anything.
    forwarder: Rc<Forwarder>,
    first_step: FirstStep,
    runtime: Rc<Runtime>,
    members: Members,
    /// The symmetric memory of all the links.
    block: Rc<Block>,
    origin: Origin,
    /// The epoch in which the links were made. In a later epoch their two ends are out of step.
    epoch: Epoch,
    plan: Plan,
    /// The items that the plan was made for.
    planned: ItemType,
    /// The layout of the current or last session, or the planned layout before the first.
    layout: ItemLayout,
    counters: PerfCounters,
    options: Options,
    state: State,
    /// Whether a push has found no room since the last advance.
    refused: bool,
}

impl Engine {
    /// The result must be dropped before the PE next waits, because the progress hook borrows the
    /// hops too.
    fn hops(&self) -> RefMut<'_, Hops> {
        self.forwarder.hops.borrow_mut()
    }
}
