//! Queries: parts of a program that an error on any PE ends on all PEs, after which the job goes on.
//!
//! A query that succeeds costs two barriers of the world. A query that fails takes three steps:
//!
//! 1. **Cancel.** The failing PE raises a *notice* word at its neighbours in the world's tree, and each
//!    PE that sees the notice passes it on. From then on a PE runs no hook and no handler, begins no
//!    round of a collective, and waits only for the network.
//! 2. **Settle.** A PE comes here from its next call that returns a `Result`, or from the end of the
//!    query. When all PEs are here and nothing is in flight, any PE that has a message for its
//!    unfinished round completes that round, and comes back later. When no PE has one, all agree on
//!    the error. So a round completes on all members or on none, and the members of a team still
//!    agree on which blocks are allocated.
//! 3. **Recover.** When all PEs have left the query and nothing is in flight, each PE resets its
//!    mailboxes, locks and communication queues. Conveyors and data queues are not reset, as the program
//!    may still hold their buffers. Each makes new links, in the same memory, in its next `begin` or
//!    `reset`.
//!
//! The last two steps use the *control* team, a copy of the world that only this module calls.

mod cancellation;
mod control;

pub(super) use cancellation::Query;
pub(super) use control::Control;
