//! The states of a session. `forwarder.rs` says how the PEs find that a session is over.

use super::{Engine, Hops};
use crate::Result;
use crate::conveyor::item::ItemType;
use crate::conveyor::layout::BufferLayout;
use crate::fabric::{Wait, WaitKind};
use crate::rma::{Call, Team};

/// Where a conveyor is in a session, on one PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// No session has begun.
    Dormant,
    /// The PE may push.
    Working,
    /// The PE has said that it is done, and has buffers still to send or forward.
    Endgame,
    /// The PE has sent all its buffers, and has items or replies still to receive or to pull.
    Cleanup,
    /// The session is over on this PE, and another may begin.
    Complete,
}

impl Engine {
    /// Collective: begins a session. The call synchronises the team, so every PE has left the last
    /// session before any item of the new one is sent. Unless the engine [is current](Engine::is_current),
    /// the caller must hold no received buffer.
    #[track_caller]
    pub fn begin(&mut self, team: &Team, item: ItemType) -> Result<()> {
        let _caller = team.enter();
        if !self.is_current() {
            self.reconnect(team)?;
        }
        self.expect_between_sessions("begin");
        let ItemType { layout, fingerprints: [[first, second], _], name } = item;
        let (id, size, origin) = (self.offset(), layout.item_bytes, self.origin);
        team.sync_on(&Call {
            what: "begins a conveyor's session",
            arguments: &[id as u64, first, second],
            text: format_args!(" of {name} ({size} bytes), on the one {origin}"),
        })?;
        self.layout = layout;
        self.open();
        Ok(())
    }

    /// Begins a session on this PE without synchronising. Call it only straight after a collective
    /// such as [`Engine::new`].
    pub fn open(&mut self) {
        let hops = self.plan.routes.hops;
        let tagged = |hop: usize| hop + 1 < hops || (hops > 1 && self.options.origin);
        let layout = |hop| BufferLayout::new(self.plan.buffer_bytes, self.layout, tagged(hop));
        self.sender.begin(layout(0));
        let Hops { relays, receiver, complete, .. } = &mut *self.forwarder.hops.borrow_mut();
        receiver.begin(layout(hops - 1));
        for (hop, relay) in relays.iter_mut().enumerate() {
            relay.begin(layout(hop), layout(hop + 1));
        }
        *complete = 0;
        self.runtime.progress.register(self.forwarder.clone());
        self.state = State::Working;
    }

    /// Ends the session on this PE without telling the others. A queue, which detects termination
    /// by counting, calls this in place of [`Engine::advance`] and [`Engine::try_complete`].
    pub fn close(&mut self) {
        self.runtime.progress.unregister(&*self.forwarder);
        self.state = State::Complete;
    }

    /// Makes progress and collects buffers. `done` promises that this PE will push no more.
    /// `stalled` is how the PE waits if it is done, or if a push has found no room.
    #[track_caller]
    pub fn advance(&mut self, done: bool, stalled: WaitKind) {
        if self.is_cut_off() {
            return self.runtime.progress.note_futile_poll();
        }
        match self.state {
            State::Complete => return,
            State::Dormant => self.wrong_state("advance"),
            State::Endgame | State::Cleanup if !done => self.wrong_state("advance(false)"),
            State::Working if done => {
                self.state = State::Endgame;
                self.hops().sent = Some(self.sender.finish());
                self.runtime.progress.note_progress();
            }
            _ => {}
        }
        let (kind, reason) = match (done, std::mem::take(&mut self.refused)) {
            (false, false) => (WaitKind::Free, "polls a conveyor"),
            (false, true) => (stalled, "waits for room in a conveyor"),
            (true, _) => (stalled, "waits for the end of a conveyor's session"),
        };
        self.runtime.poll(Wait { kind, reason, peers: &|| self.awaited() });
        self.collect_buffers();
        if self.state == State::Endgame && self.hops().has_sent_all() {
            self.state = State::Cleanup;
        } else if self.state == State::Working && self.options.steady {
            self.sender.flush_idle();
        }
    }

    /// Ends the session if this PE has sent and received everything, and returns whether the
    /// session is over. The caller must have released every buffer that it received.
    pub fn try_complete(&mut self) -> bool {
        if self.state == State::Cleanup && self.hops().has_received_all() && self.is_idle() {
            self.close();
        }
        self.state == State::Complete
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub(super) fn is_in_session(&self) -> bool {
        !matches!(self.state, State::Dormant | State::Complete)
    }

    /// Reports a misuse of `call` if a session is under way, unless a failed query has cut it off.
    #[track_caller]
    pub fn expect_between_sessions(&mut self, call: &str) {
        match self.is_in_session() {
            true if self.is_current() => self.wrong_state(call),
            true => self.abandon(),
            false => {}
        }
    }

    /// Reports a misuse of `call` if no session has ever begun.
    #[track_caller]
    pub fn expect_begun(&self, call: &str) {
        if self.state == State::Dormant {
            self.wrong_state(call);
        }
    }

    #[cold]
    #[track_caller]
    pub(super) fn wrong_state(&self, call: &str) -> ! {
        let when = match self.state {
            State::Dormant => "before begin",
            State::Working => "in the middle of a session",
            State::Endgame | State::Cleanup => "after advance(true), with the session not over",
            State::Complete => "after the session was over",
        };
        self.runtime.misuse(format_args!("called {call} on a conveyor {when}"))
    }
}
