//! A queue's turns, in which it runs handlers: those that a push takes when it finds no room, or
//! reaches a limit, and those of `progress`.

use std::time::Duration;

use super::channel::{Channel, Mark};
use super::kind::Fixed;
use super::list::List;
use super::{Ops, Queue};
use crate::fabric::{Wait, WaitKind};
use crate::rma::Limiter;
use crate::{Error, ErrorKind};

/// After so long with no room, a push supposes that its target is in another queue.
const PATIENCE: Duration = Duration::from_millis(2);

/// An index into [`Queue::reasons`].
#[derive(Clone, Copy)]
pub(super) enum Reason {
    Room,
    Poll,
    End,
}

impl<L: Ops> Queue<'_, L> {
    #[inline(never)]
    #[track_caller]
    pub(super) fn push_slowly(
        &mut self,
        state: &mut L::State<'_>,
        index: usize,
        bytes: usize,
        op: impl Push,
    ) {
        // The op gets its place in line before any handler can push another.
        let (is_admitted, channel) = (self.admit(bytes), &mut self.channels.all[index]);
        let mark = channel.mark();
        op.push(channel);
        self.make_way(state, index, mark);
        if !is_admitted {
            self.await_limits(state);
        }
        self.flush_if_due(true);
    }

    /// The last op that is let in may wait in the backlog.
    #[inline(never)]
    #[track_caller]
    pub(super) fn try_slowly(&mut self, index: usize, bytes: usize, op: impl Push) -> bool {
        self.channels.drain();
        let has_room = self.channels.all[index].backlog.is_empty() && self.admit(bytes);
        if has_room {
            let channel = &mut self.channels.all[index];
            let mark = channel.mark();
            op.push(channel);
            channel.note_push(mark);
        }
        self.refused |= !has_room;
        self.flush_if_due(has_room);
        has_room
    }

    /// Takes room for an op within the limits, or else starts to make some.
    fn admit(&mut self, bytes: usize) -> bool {
        let Some(limiter) = &mut self.limiter else { return true };
        let outstanding = || {
            self.channels.all.iter_mut().for_each(|channel| channel.engine.collect_credits());
            self.channels.outstanding()
        };
        limiter.admit(bytes, outstanding) || {
            self.channels.flush(true);
            false
        }
    }

    /// Sends all, and takes turns, until no more is outstanding than the limits allow.
    pub(super) fn await_limits(&mut self, state: &mut L::State<'_>) {
        self.forget_room();
        while self
            .limiter
            .as_ref()
            .is_some_and(|limiter| limiter.is_over(self.channels.outstanding()))
        {
            self.channels.flush(true);
            self.turn(state, WaitKind::Blocked, Reason::Room);
        }
    }

    fn forget_room(&mut self) {
        self.limiter.iter_mut().for_each(Limiter::forget_room);
    }

    fn flush_if_due(&mut self, pushed: bool) {
        if self.limiter.as_mut().is_some_and(|limiter| limiter.is_due(&self.team.runtime, pushed)) {
            self.channels.flush(true);
        }
    }

    /// After a push: takes a turn if a buffer has gone since `mark`, and turns until all that is in
    /// the channel's backlog now has left it.
    pub(super) fn make_way(&mut self, state: &mut L::State<'_>, index: usize, mark: Mark) {
        let channel = &mut self.channels.all[index];
        if !channel.note_push(mark) && channel.backlog.is_empty() {
            return;
        }
        let end = channel.backlog.added;
        self.team.runtime.progress.note_progress();
        loop {
            // The target may be waiting for this PE in another queue, which only the program serves.
            let may_leave = self.team.runtime.queues.get() > 1 && self.channels.can_set_aside();
            self.turn(
                state,
                if may_leave { WaitKind::Polling } else { WaitKind::Blocked },
                Reason::Room,
            );
            if self.channels.all[index].backlog.removed >= end || may_leave && self.is_stuck() {
                return;
            }
        }
    }

    fn is_stuck(&mut self) -> bool {
        let removed = self.channels.all.iter().map(|channel| channel.backlog.removed).sum();
        let now = self.team.runtime.progress.now();
        self.stuck.take_if(|stuck| stuck.0 != removed);
        now - self.stuck.get_or_insert((removed, now)).1 >= PATIENCE
    }

    pub(super) fn poll(&mut self, state: &mut L::State<'_>, kind: WaitKind, reason: Reason) {
        self.turn(state, kind, reason);
        self.channels.flush(false);
        self.flush_if_due(false);
    }

    /// Pauses if the PE has got nowhere since the last turn, and then does what it can.
    fn turn(&mut self, state: &mut L::State<'_>, kind: WaitKind, reason: Reason) {
        self.pause(kind, reason);
        self.serve(state);
        // Replies come in order, so a request in a part-full buffer holds up all after it.
        let asking = self.channels.all.iter_mut().filter(|it| it.engine.awaits_replies());
        asking.for_each(|channel| channel.flush(false));
    }

    pub(super) fn pause(&self, kind: WaitKind, reason: Reason) {
        let reason = &self.reasons[reason as usize];
        self.team.runtime.poll(Wait { kind, reason, peers: &|| self.channels.awaited() });
    }

    /// Handles all that has come and can be handled, and says whether there was any such op.
    pub(super) fn serve(&mut self, state: &mut L::State<'_>) -> bool {
        if std::mem::replace(&mut self.serving, true) {
            let message =
                format!("used queue `{}` after a handler had failed", self.channels.spill.queue);
            self.team.runtime.abort(Error::new(ErrorKind::Misuse, message));
        }
        for channel in &mut self.channels.all {
            channel.engine.collect_buffers();
            channel.engine.collect_credits();
        }
        let mut has_served = false;
        self.channels.drain();
        while L::List::serve(&mut self.channels, 0, state) {
            self.team.runtime.progress.note_progress();
            self.channels.drain();
            has_served = true;
        }
        self.forget_room();
        self.serving = false;
        has_served
    }
}

/// An op on its way into a channel. A closure would hide the caller's line.
pub(super) trait Push {
    #[track_caller]
    fn push(self, channel: &mut Channel);
}

pub(super) struct Pushed<K: Fixed>(pub usize, pub K::Pushed);

impl<K: Fixed> Push for Pushed<K> {
    fn push(self, channel: &mut Channel) {
        K::push(channel, self.0, self.1);
    }
}

impl Push for (usize, &[u8], &[u8]) {
    fn push(self, channel: &mut Channel) {
        channel.push_bytes(self.0, self.1, self.2);
    }
}

/// Records that a thread has handed over.
impl Push for &[u8] {
    fn push(self, channel: &mut Channel) {
        (channel.description.unpack)(channel, self);
    }
}
