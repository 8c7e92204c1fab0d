//! The communication by which PEs cancel a query and recover. No query cancels this communication.

use std::sync::atomic::Ordering::Relaxed;

use crate::fabric::{Region, SignalOp};
use crate::rma::{Block, Call, Runtime, SignalChannel, Team};
use crate::{Error, Result};

const SETTLES: &str = "waits for the other PEs to learn that the query has failed";
const RECOVERS: &str = "waits for the other PEs to leave a failed query";

/// Made by a PE's first query, and kept for the rest of the job.
pub(in crate::rma) struct Control {
    team: Team,
    /// Begins with the notice word, which is zero between queries.
    notice: Block,
    /// This PE's neighbours in the team's tree.
    neighbours: Vec<SignalChannel>,
}

impl Control {
    /// Collective.
    pub fn new(world: &Team) -> Result<Self> {
        let call = Call::plain("begins its first query");
        let team = world.split_control(&call)?;
        let notice = world.reserve(&call, Region::Arena, size_of::<u64>())?;
        let (tree, start) = (team.tree_position(), notice.bytes.start);
        let pes =
            tree.parent.map(|(pe, _)| pe).into_iter().chain(tree.partner).chain(tree.children);
        let connect = |pe| SignalChannel::outbound(&world.runtime, pe, start, start);
        Ok(Self { team, neighbours: pes.map(connect).collect(), notice })
    }

    pub fn runtime(&self) -> &Runtime {
        &self.team.runtime
    }

    /// The offset of the notice word in every PE's arena.
    pub fn notice(&self) -> usize {
        self.notice.bytes.start
    }

    #[allow(unsafe_code)]
    pub fn notify_neighbours(&self) {
        for neighbour in &self.neighbours {
            // SAFETY: no bytes are sent, and the word is in a block that every PE keeps for the job.
            unsafe { neighbour.commit(self.runtime(), 0..0, self.notice(), SignalOp::Raise(1)) };
        }
    }

    /// Collective: waits until nothing is in flight, and returns whether any PE then `has_message`.
    pub fn any_message(&self, has_message: &dyn Fn() -> bool) -> bool {
        self.drain(SETTLES);
        self.sum(SETTLES, has_message().into()) > 0
    }

    /// Collective: the error of the lowest PE that has one of its own.
    pub fn first_error(&self, own: Option<Error>) -> Error {
        let pe = self.or_abort(self.team.first_with_error(own.is_some()));
        let pe = pe.expect("only a PE with an error cancels a query");
        self.or_abort(self.team.broadcast_error(pe, own))
    }

    /// Collective: leaves a failed query that has settled, and makes the PE ready for the next.
    pub fn recover(&self) {
        let (runtime, all) = (self.runtime(), self.runtime().recoverables());
        runtime.context().complete_all_contexts();
        self.drain(RECOVERS);
        runtime.signal_words(self.notice(), 1)[0].store(0, Relaxed);
        all.iter().for_each(|state| state.reset());
        runtime.progress.end_query(true);
        self.barrier(RECOVERS);
        all.iter().for_each(|state| state.resume());
        self.barrier(RECOVERS);
    }

    pub fn barrier(&self, what: &str) {
        self.or_abort(self.team.sync_on(&Call::plain(what)));
    }

    /// Collective: waits until every operation of every PE's default context has taken effect. A PE
    /// sends nothing else meanwhile, so its count can only fall.
    fn drain(&self, what: &str) {
        self.runtime().context().complete_all();
        while self.sum(what, self.runtime().pe_state.fabric.unacked_writes()) != 0 {}
    }

    fn sum(&self, what: &str, count: u64) -> u64 {
        self.or_abort(self.team.sum_while(&Call::plain(what), [count], &mut || {}))[0]
    }

    /// PEs that are out of step here cannot recover.
    fn or_abort<T>(&self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| self.runtime().abort(error))
    }
}
