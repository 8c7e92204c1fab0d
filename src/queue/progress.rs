//! How a queue makes progress: the slow paths of a push, and the *progress step*, which runs the
//! handlers and moves backlogs to the send buffers. A push takes such steps when it sends a buffer,
//! finds no room or reaches a limit; `progress` takes one.

use std::time::Duration;

use super::channel::{Channel, Channels, Checkpoint};
use super::op_types::{FixedSize, List};
use super::{Ops, Queue};
use crate::fabric::{Wait, WaitKind};
use crate::rma::Limiter;
use crate::{Error, ErrorKind};

/// If no backlog has shrunk for this long, a push assumes that its target is busy in another queue.
const NO_ROOM_TIMEOUT: Duration = Duration::from_millis(2);

/// What a PE is waiting for. An index into [`Queue::reasons`].
#[derive(Clone, Copy)]
pub(super) enum WaitReason {
    Room,
    Poll,
    End,
}

impl<L: Ops> Queue<'_, L> {
    /// Pushes to the channel at `index`, and then waits until there was room and the limits hold.
    /// `bytes` is what the op counts against the limits.
    #[inline(never)]
    #[track_caller]
    pub(super) fn push_slow(
        &mut self,
        state: &mut L::State<'_>,
        index: usize,
        bytes: usize,
        op: impl SlowPush,
    ) {
        if self.is_cut_off() {
            return self.team.runtime.progress.note_futile_poll();
        }
        // Push before running any handler, so that no op that a handler pushes can overtake this
        // op.
        let (is_admitted, channel) = (self.admit(bytes), &mut self.channels.all[index]);
        let checkpoint = channel.checkpoint();
        op.push(channel);
        self.progress_after_push(state, index, checkpoint);
        if !is_admitted {
            self.await_limits(state);
        }
        self.flush_if_due(true);
    }

    /// The slow path of `try_push`. Accepts an op whenever the backlog is empty, no PE is
    /// congested and the limits allow, so the last op that is accepted may wait in the backlog.
    #[inline(never)]
    #[track_caller]
    pub(super) fn try_push_slow(&mut self, index: usize, bytes: usize, op: impl SlowPush) -> bool {
        if self.is_cut_off() {
            self.team.runtime.progress.note_futile_poll();
            return true;
        }
        self.channels.drain();
        let has_room = self.channels.all[index].backlog.is_empty()
            && !self.channels.is_congested()
            && self.admit(bytes);
        if has_room {
            let channel = &mut self.channels.all[index];
            let checkpoint = channel.checkpoint();
            op.push(channel);
            channel.note_push(checkpoint);
        }
        self.refused |= !has_room;
        self.flush_if_due(has_room);
        has_room
    }

    /// Reserves room for an op within the limits. If there is none, sends every buffer so as to
    /// free some, and returns false.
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

    /// Sends every buffer and makes progress, until no more is outstanding than the limits allow.
    pub(super) fn await_limits(&mut self, state: &mut L::State<'_>) {
        self.forget_room();
        while !self.is_cut_off()
            && self.limiter.as_ref().is_some_and(|it| it.is_over(self.channels.outstanding()))
        {
            self.channels.flush(true);
            self.progress_step(state, WaitKind::Blocked, WaitReason::Room);
        }
    }

    /// Makes the limiter recount what is outstanding, after pushes that it did not admit.
    fn forget_room(&mut self) {
        self.limiter.iter_mut().for_each(Limiter::forget_room);
    }

    /// Sends every buffer if the flush timeout has expired. `pushed` says that an op was just
    /// pushed.
    fn flush_if_due(&mut self, pushed: bool) {
        if self
            .limiter
            .as_mut()
            .is_some_and(|limiter| limiter.is_due(&self.team.runtime.progress, pushed))
        {
            self.channels.flush(true);
        }
    }

    /// Follows the program's push. Takes one progress step if the push sent a buffer, and more
    /// until every op that is now in the channel's backlog has left and no PE is congested. A PE with
    /// several queues may return sooner.
    pub(super) fn progress_after_push(
        &mut self,
        state: &mut L::State<'_>,
        index: usize,
        checkpoint: Checkpoint,
    ) {
        let is_congested = self.channels.is_congested();
        let channel = &mut self.channels.all[index];
        if !channel.note_push(checkpoint) && channel.backlog.is_empty() && !is_congested {
            return;
        }
        let end = channel.backlog.added;
        self.team.runtime.progress.note_progress();
        while !self.is_cut_off() {
            // The target may be waiting for this PE in another queue, which makes progress only
            // when the program calls it. So this push must not wait for ever.
            let has_left = |channels: &Channels| channels.all[index].backlog.removed >= end;
            let may_spill = self.team.runtime.queues.get() > 1
                && (has_left(&self.channels) || self.channels.can_spill());
            let kind = if may_spill { WaitKind::Polling } else { WaitKind::Blocked };
            self.progress_step(state, kind, WaitReason::Room);
            if has_left(&self.channels) && !self.channels.is_congested()
                || may_spill && self.is_stalled()
            {
                return;
            }
        }
    }

    /// Whether no op has left any backlog for `NO_ROOM_TIMEOUT`. While a PE is congested, a buffer
    /// that is sent starts that time again, so the program sends only one buffer in each such time.
    fn is_stalled(&mut self) -> bool {
        let is_congested = self.channels.is_congested();
        let sent = |channel: &Channel| if is_congested { channel.engine.buffers_sent() } else { 0 };
        let removed = self.channels.all.iter().map(|it| it.backlog.removed + sent(it)).sum();
        let now = self.team.runtime.progress.now();
        self.stalled_since.take_if(|&mut (before, _)| before != removed);
        now - self.stalled_since.get_or_insert((removed, now)).1 >= NO_ROOM_TIMEOUT
    }

    /// Takes a progress step, and sends the buffers that have stopped growing or are overdue.
    pub(super) fn poll(&mut self, state: &mut L::State<'_>, kind: WaitKind, reason: WaitReason) {
        if self.is_cut_off() {
            return self.back_off(kind, reason);
        }
        self.progress_step(state, kind, reason);
        self.channels.flush(false);
        self.flush_if_due(false);
    }

    /// One progress step: backs off if the PE has made no progress since the last step, and then
    /// handles the ops that have arrived.
    fn progress_step(&mut self, state: &mut L::State<'_>, kind: WaitKind, reason: WaitReason) {
        self.back_off(kind, reason);
        self.serve(state);
        // Replies are delivered in request order, so a request that sits in a part-full buffer
        // holds up the replies to all later requests.
        let requesting = self.channels.all.iter_mut().filter(|it| it.engine.awaits_replies());
        requesting.for_each(|channel| channel.flush(false));
    }

    /// Polls the PE's progress engine, which may yield or sleep as `kind` allows.
    pub(super) fn back_off(&self, kind: WaitKind, reason: WaitReason) {
        let reason = &self.reasons[reason as usize];
        self.team.runtime.poll(Wait { kind, reason, peers: &|| self.channels.awaited() });
    }

    /// Runs handlers until no arrived op can be handled, and returns whether any op was handled.
    pub(super) fn serve(&mut self, state: &mut L::State<'_>) -> bool {
        if self.is_cut_off() {
            return false;
        } else if std::mem::replace(&mut self.serving, true) {
            let message =
                format!("used queue `{}` after a handler had failed", self.channels.spill.queue);
            self.team.runtime.pe_state.raise(Error::new(ErrorKind::Misuse, message));
        }
        for channel in &mut self.channels.all {
            channel.engine.collect_buffers();
            channel.engine.collect_credits();
        }
        let (mut has_served, _handlers) = (false, self.team.runtime.enter_handlers());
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

/// An argument of the slow paths, which pushes itself to a channel. This is a trait because a
/// closure would lose the caller's line, which a misuse reports.
pub(super) trait SlowPush {
    #[track_caller]
    fn push(self, channel: &mut Channel);
}

/// A destination and a fixed-size op.
pub(super) struct FixedOp<K: FixedSize>(pub usize, pub K::Pushed);

impl<K: FixedSize> SlowPush for FixedOp<K> {
    fn push(self, channel: &mut Channel) {
        K::push(channel, self.0, self.1);
    }
}

/// A destination, an op, and the op's bytes.
impl SlowPush for (usize, &[u8], &[u8]) {
    fn push(self, channel: &mut Channel) {
        channel.push_bytes(self.0, self.1, self.2);
    }
}

/// The records that a worker thread has made.
impl SlowPush for &[u8] {
    fn push(self, channel: &mut Channel) {
        (channel.descriptor.unpack)(channel, self);
    }
}
