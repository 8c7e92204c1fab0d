//! The data queue as a program sees it: pushes that never fail, and the turns that run its handlers.

use std::any::type_name;
use std::marker::PhantomData;

use super::channel::{Channel, Mark};
use super::channels::Channels;
use super::kind::{Fixed, short};
use super::list::List;
use super::{BytesOp, Has, HasBytes, Ops, Options, bytes};
use crate::conveyor::{Item, Shape, Statistics};
use crate::fabric::{Hold, Wait};
use crate::rma::{Limits, Meter, Size, Team};
use crate::{Error, ErrorKind, Result};

/// A queue from every PE of a team to every other, for ops of the types `L`.
///
/// Its calls are lent the state that the ops work on, and handlers run only inside those calls. See
/// [`Op`](super::Op) for an example, and the [module](crate::queue) for the contract.
///
/// A destination out of range ends the job, and so does dropping the queue with ops pushed since
/// the last [`finish`](Queue::finish). It stays on its thread, and [`share`](Queue::share) lets
/// others push:
///
/// ```compile_fail,E0277
/// # use windrow::queue::{Ops, Queue};
/// fn elsewhere<L: Ops>(queue: &mut Queue<L>) {
///     std::thread::scope(|scope| _ = scope.spawn(|| queue.size()));
/// }
/// ```
///
/// The state cannot hold the queue, so no handler runs inside another:
///
/// ```compile_fail,E0499
/// # use windrow::{bytemuck::{Pod, Zeroable}, queue::{Op, Outbox, Queue}};
/// # #[derive(Clone, Copy, Pod, Zeroable)] #[bytemuck(crate = "windrow::bytemuck")] #[repr(C)]
/// # struct Call(u8);
/// impl Op for Call {
///     type State<'a> = dyn FnMut() + 'a;
///     type Sends = ();
///     fn apply(self, callback: &mut dyn FnMut(), _: &mut Outbox<()>) {
///         callback();
///     }
/// }
///
/// fn reenter(queue: &mut Queue<Call>) {
///     queue.progress(&mut || queue.progress(&mut || {}));
/// }
/// ```
pub struct Queue<'team, L> {
    pub(super) team: &'team Team,
    pub(super) channels: Channels,
    /// `None` if there are no limits.
    meter: Option<Meter>,
    /// What the PE says while it waits for room, polls, and waits for the end.
    pub(super) reasons: [String; 3],
    /// Whether `try_push` has found no room since the last `progress`.
    refused: bool,
    /// Set while handlers run. If it is still set at the next turn, one has unwound.
    serving: bool,
    /// The ops that this PE had sent at the last `finish`.
    pub(super) finished: u64,
    types: PhantomData<fn(L)>,
}

/// An index into [`Queue::reasons`].
#[derive(Clone, Copy)]
pub(super) enum Reason {
    Room,
    Poll,
    End,
}

impl<'team, L: Ops> Queue<'team, L> {
    /// Collective: makes a queue with the default options.
    pub fn new(team: &'team Team) -> Result<Self> {
        Self::with_options(team, Options::new())
    }

    /// Collective: makes a queue, and reserves its buffers.
    pub fn with_options(team: &'team Team, options: Options) -> Result<Self> {
        Self::named(team, options, type_name::<L>())
    }

    pub(super) fn named(team: &'team Team, options: Options, type_name: &str) -> Result<Self> {
        let (name, mut types) = (options.name.map_or(short(type_name), String::from), Vec::new());
        L::List::describe(&mut types);
        let verbs = ["waits for room in", "polls", "waits for the end of"];
        Ok(Self {
            team,
            reasons: verbs.map(|verb| format!("{verb} queue `{name}`")),
            channels: Channels::new(team, &options, name, types)?,
            meter: (options.limits != Limits::new()).then(|| Meter::new(options.limits)),
            refused: false,
            serving: false,
            finished: 0,
            types: PhantomData,
        })
    }

    /// Pushes an op to the PE with this rank. It may handle ops that have come, and does so for as
    /// long as it has to wait for room.
    #[inline(always)]
    #[track_caller]
    pub fn push<O: Item, At>(&mut self, state: &mut L::State<'_>, destination: usize, op: O)
    where
        L: Has<O, At>,
    {
        if !self.offer(destination, op) {
            self.push_slowly(state, L::INDEX, size_of::<O>(), Pushed::<L::Kind>(destination, op));
        }
    }

    /// Pushes each `(destination, op)`. That is about twice as fast as a loop of pushes.
    #[track_caller]
    pub fn push_all<O: Item, At>(
        &mut self,
        state: &mut L::State<'_>,
        ops: impl IntoIterator<Item = (usize, O)>,
    ) where
        L: Has<O, At>,
    {
        let mut ops = ops.into_iter();
        if self.meter.is_some() {
            for (destination, op) in ops {
                self.push(state, destination, op);
            }
            return;
        }
        loop {
            let channel = &mut self.channels.all[L::INDEX];
            let mark = channel.mark();
            let ended = L::Kind::push_some(channel, &mut ops);
            self.make_way(state, L::INDEX, mark);
            if ended {
                return;
            }
        }
    }

    /// As [`Queue::push`], for an op with bytes, which it copies.
    #[inline]
    #[track_caller]
    pub fn push_bytes<O: BytesOp, At>(
        &mut self,
        state: &mut L::State<'_>,
        destination: usize,
        op: O,
        bytes: &[u8],
    ) where
        L: HasBytes<O, At>,
    {
        if !(self.meter.is_none()
            && self.channels.all[L::INDEX].offer_bytes(destination, op, bytes))
        {
            let op = bytemuck::bytes_of(&op);
            self.push_slowly(
                state,
                L::INDEX,
                bytes::record_bytes(op, bytes),
                (destination, op, bytes),
            );
        }
    }

    /// Pushes an op unless there is no room. It never waits, and runs no handler: if it says false,
    /// call [`Queue::progress`] and push the op again.
    #[inline(always)]
    #[must_use = "the op was not pushed if this is false"]
    #[track_caller]
    pub fn try_push<O: Item, At>(&mut self, destination: usize, op: O) -> bool
    where
        L: Has<O, At>,
    {
        self.offer(destination, op)
            || self.try_slowly(L::INDEX, size_of::<O>(), Pushed::<L::Kind>(destination, op))
    }

    /// As [`Queue::try_push`], for an op with bytes, which it copies.
    #[must_use = "the op was not pushed if this is false"]
    #[track_caller]
    pub fn try_push_bytes<O: BytesOp, At>(
        &mut self,
        destination: usize,
        op: O,
        bytes: &[u8],
    ) -> bool
    where
        L: HasBytes<O, At>,
    {
        let op = bytemuck::bytes_of(&op);
        self.try_slowly(L::INDEX, bytes::record_bytes(op, bytes), (destination, op, bytes))
    }

    /// Handles the ops that have come, and sends the buffers that have not grown since the last call.
    /// It waits for no other PE, though it may let one have the core.
    pub fn progress(&mut self, state: &mut L::State<'_>) {
        let (hold, reason) = match std::mem::take(&mut self.refused) {
            true => (Hold::Polling, Reason::Room),
            false => (Hold::Free, Reason::Poll),
        };
        self.poll(state, hold, reason);
    }

    /// How much of what this PE pushed is outstanding, and the room for more, as of the last call
    /// that made progress.
    pub fn size(&self) -> Size {
        let outlets = || self.channels.all.iter().map(|channel| &channel.engine.outlet);
        let least_bytes = outlets().map(|outlet| outlet.frame.item_bytes).min().unwrap_or(1);
        let capacity = outlets().map(|outlet| outlet.capacity()).sum();
        let unlimited = Meter::new(Limits::new());
        self.meter.as_ref().unwrap_or(&unlimited).size(
            self.channels.outstanding(),
            capacity,
            least_bytes,
        )
    }

    /// The shape of the first op type's conveyor, with the links and memory of all of them.
    pub fn shape(&self) -> Shape {
        let shapes = self.channels.all.iter().map(|channel| channel.engine.plan.shape());
        let sum = shapes.reduce(|sum, shape| Shape {
            links: sum.links + shape.links,
            memory_bytes: sum.memory_bytes + shape.memory_bytes,
            ..sum
        });
        sum.expect("a queue has an op type")
    }

    /// What this PE has sent and handled, over all op types. Ops that have merged count as one.
    pub fn statistics(&self) -> Statistics {
        self.channels.all.iter().fold(Statistics::default(), |sum, channel| {
            let (own, hauled) =
                (channel.engine.statistics(), channel.haul.as_ref().map_or(0, |it| it.sent()));
            sum.plus(Statistics { delivered: channel.handled, bytes: own.bytes + hauled, ..own })
        })
    }

    #[inline(always)]
    fn offer<O: Item, At>(&mut self, destination: usize, op: O) -> bool
    where
        L: Has<O, At>,
    {
        self.meter.is_none() && L::Kind::offer(&mut self.channels.all[L::INDEX], destination, op)
    }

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
    fn try_slowly(&mut self, index: usize, bytes: usize, op: impl Push) -> bool {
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
        let Some(meter) = &mut self.meter else { return true };
        let outstanding = || {
            self.channels.all.iter_mut().for_each(|channel| channel.engine.outlet.collect());
            self.channels.outstanding()
        };
        meter.admit(bytes, outstanding) || {
            self.channels.flush(true);
            false
        }
    }

    /// Sends all, and takes turns, until no more is outstanding than the limits allow.
    pub(super) fn await_limits(&mut self, state: &mut L::State<'_>) {
        self.forget_room();
        while self.meter.as_ref().is_some_and(|meter| meter.is_over(self.channels.outstanding())) {
            self.channels.flush(true);
            self.turn(state, Hold::Blocked, Reason::Room);
        }
    }

    fn forget_room(&mut self) {
        self.meter.iter_mut().for_each(Meter::forget_room);
    }

    fn flush_if_due(&mut self, pushed: bool) {
        if self.meter.as_mut().is_some_and(|meter| meter.is_due(&self.team.context, pushed)) {
            self.channels.flush(true);
        }
    }

    /// After a push: takes a turn if a buffer has gone since `mark`, and turns until all that is in the
    /// channel's backlog now has left it.
    fn make_way(&mut self, state: &mut L::State<'_>, index: usize, mark: Mark) {
        let channel = &mut self.channels.all[index];
        if !channel.note_push(mark) && channel.backlog.is_empty() {
            return;
        }
        let end = channel.backlog.added;
        self.team.context.stir();
        loop {
            self.turn(state, Hold::Blocked, Reason::Room);
            if self.channels.all[index].backlog.removed >= end {
                return;
            }
        }
    }

    pub(super) fn poll(&mut self, state: &mut L::State<'_>, hold: Hold, reason: Reason) {
        self.turn(state, hold, reason);
        self.channels.flush(false);
        self.flush_if_due(false);
    }

    /// Pauses if the PE has got nowhere since the last turn, and then does what it can.
    fn turn(&mut self, state: &mut L::State<'_>, hold: Hold, reason: Reason) {
        self.pause(hold, reason);
        self.serve(state);
        // Replies come in order, so a request in a part-full buffer holds up all after it.
        let asking = self.channels.all.iter_mut().filter(|it| !it.engine.outlet.trail.is_empty());
        asking.for_each(|channel| channel.flush(false));
    }

    pub(super) fn pause(&self, hold: Hold, reason: Reason) {
        let reason = &self.reasons[reason as usize];
        self.team.context.progress(Wait { hold, reason, peers: &|| self.channels.awaited() });
    }

    /// Handles all that has come and can be handled, and says whether there was any such op.
    pub(super) fn serve(&mut self, state: &mut L::State<'_>) -> bool {
        if std::mem::replace(&mut self.serving, true) {
            let message =
                format!("used queue `{}` after a handler had failed", self.channels.spill.queue);
            self.team.context.abort(Error::new(ErrorKind::Misuse, message));
        }
        for channel in &mut self.channels.all {
            channel.engine.inlet.collect();
            channel.engine.outlet.collect();
        }
        let mut has_served = false;
        self.channels.drain();
        while L::List::serve(&mut self.channels, 0, state) {
            self.team.context.stir();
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

struct Pushed<K: Fixed>(usize, K::Pushed);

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

impl<L> Drop for Queue<'_, L> {
    fn drop(&mut self) {
        let [sent, _] = self.channels.counts();
        if sent != self.finished || !self.channels.all.iter().all(Channel::is_idle) {
            let name = &self.channels.spill.queue;
            self.team.context.record_fault(format!("dropped queue `{name}` without finishing it"));
        }
    }
}
