//! A conveyor with no item type. The fronts and the queues use it only through its methods.
//!
//! | File | Methods |
//! |---|---|
//! | `setup` | making a conveyor |
//! | `session` | beginning, advancing and completing a session |
//! | `push` | pushing items of a fixed size |
//! | `elastic` | pushing and reading items of any size, large items included |
//! | `buffers` | flushing, receiving and releasing buffers, and merging replies |
//! | `status` | counts, sizes, and the peers that this PE waits for |

mod buffers;
mod elastic;
mod push;
mod session;
mod setup;
mod status;

use std::cell::RefCell;
use std::rc::Rc;

pub(super) use push::ItemSource;
pub use session::State;

use super::hop::{HopReceiver, HopSender, Relay};
use super::layout::ItemLayout;
use super::link::rendezvous::Rendezvous;
use super::route::{FirstStep, Plan};
use super::{Options, PerfCounters};
use crate::rma::{Block, Members, ProgressHook, Runtime};

pub(crate) struct Engine {
    /// The sender of the first hop, which takes this PE's pushes.
    sender: HopSender,
    /// The receiver of the last hop, which has the items whose destination is this PE.
    receiver: HopReceiver,
    /// A progress hook during a session, so that this PE forwards while it waits for anything.
    forwarder: Rc<Forwarder>,
    first_step: FirstStep,
    runtime: Rc<Runtime>,
    members: Members,
    /// The symmetric memory of all the links.
    block: Rc<Block>,
    plan: Plan,
    /// The layout of the current or last session, or the planned layout before the first.
    layout: ItemLayout,
    counters: PerfCounters,
    options: Options,
    state: State,
    /// Whether a push has found no room since the last advance.
    refused: bool,
}

/// The work that a PE does for other PEs.
struct Forwarder {
    /// One for each hop but the last.
    relays: RefCell<Vec<Relay>>,
    steady: bool,
    /// Present if items are elastic.
    rendezvous: Option<Rendezvous>,
}

impl ProgressHook for Forwarder {
    fn make_progress(&self) {
        self.relays.borrow_mut().iter_mut().for_each(|relay| relay.make_progress(self.steady));
        self.rendezvous.iter().for_each(Rendezvous::make_progress);
    }
}
