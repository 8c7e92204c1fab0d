//! [`Queue`]: its construction, its pushes, and its reports on itself.

use std::any::type_name;
use std::marker::PhantomData;
use std::time::Duration;

use super::channel::{Channels, bytes, short_type_name};
use super::op_types::{FixedSize, describe_all};
use super::progress::{FixedOp, WaitReason};
use super::{BytesOp, Has, HasBytes, Ops, Options};
use crate::Result;
use crate::conveyor::{Item, Shape, Statistics};
use crate::fabric::WaitKind;
use crate::rma::{Limiter, Limits, Size, Team};
use crate::tools::Monitor;

/// Sends ops from any PE of a team to any other, and runs each op's handler on its target. `L` is
/// the op type, or a tuple of op types.
///
/// The queue's methods borrow the state that the ops work on, and handlers run only inside those
/// methods. See [`Op`](super::Op) for an example, and the [module](crate::queue) for the contract.
///
/// A destination out of range ends the job, or the [query](crate::Pe::query) if there is one. So does
/// dropping the queue with ops pushed since the last [`finish`](Queue::finish) or
/// [`reset`](Queue::reset). Once a query has failed, pushes are dropped and no handler runs.
///
/// A queue stays on the thread that made it; use
/// [`share`](Queue::share) to let other threads push:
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
/// # use windrow::queue::{Op, Outbox, Queue};
/// # windrow::plain_data! { struct Call(u8); }
/// impl Op for Call {
///     type State<'a> = dyn FnMut() + 'a;
///     type Sends = ();
///     fn apply(self, callback: &mut Self::State<'_>, _: &mut Outbox<()>) {
///         callback();
///     }
/// }
///
/// fn reenter(queue: &mut Queue<Call>) {
///     queue.progress(&mut || queue.progress(&mut || {}));
/// }
/// ```
pub struct Queue<'team, L: Ops> {
    pub(super) team: &'team Team,
    pub(super) channels: Channels,
    /// `None` if there are no limits.
    pub(super) limiter: Option<Limiter>,
    /// The descriptions of this queue's waits, for reports of deadlocks and stalls. Indexed by
    /// `WaitReason`.
    pub(super) reasons: [String; 3],
    /// Whether `try_push` has found no room since the last `progress`.
    pub(super) refused: bool,
    /// True while handlers run. If it is still true at the next progress step, a handler has
    /// panicked.
    pub(super) serving: bool,
    /// The number of ops that this PE had sent when the last `finish` returned.
    pub(super) sent_at_finish: u64,
    /// The count of progress in `is_stalled`, as a push that waited for room last saw it, and the
    /// time when a push first saw that count.
    pub(super) stalled_since: Option<(u64, Duration)>,
    pub(super) limits: Limits,
    types: PhantomData<fn(L)>,
}

impl<'team, L: Ops> Queue<'team, L> {
    /// Collective: makes a queue with the default options.
    #[track_caller]
    pub fn new(team: &'team Team) -> Result<Self> {
        Self::with_options(team, Options::new())
    }

    /// Collective: makes a queue, and reserves its buffers.
    #[track_caller]
    pub fn with_options(team: &'team Team, options: Options) -> Result<Self> {
        Self::named(team, options, type_name::<L>())
    }

    /// As [`Queue::with_options`]. Unless the options give a name, messages use `type_name`.
    #[track_caller]
    pub(super) fn named(team: &'team Team, options: Options, type_name: &str) -> Result<Self> {
        let _caller = team.enter_as("makes a queue");
        let name = options.name.map_or(short_type_name(type_name), String::from);
        let verbs = ["waits for room in", "polls", "waits for the end of"];
        let channels = Channels::new(team, &options, name.clone(), describe_all::<L>())?;
        team.runtime.queues.update(|count| count + 1);
        Ok(Self {
            team,
            reasons: verbs.map(|verb| format!("{verb} queue `{name}`")),
            channels,
            limiter: (options.limits != Limits::new()).then(|| Limiter::new(options.limits)),
            refused: false,
            serving: false,
            sent_at_finish: 0,
            stalled_since: None,
            limits: options.limits,
            types: PhantomData,
        })
    }

    /// Pushes an op to the PE with this rank. The call may handle ops that have arrived, and keeps
    /// handling them for as long as it has to wait for room.
    #[inline(always)]
    #[track_caller]
    pub fn push<O: Item, At>(&mut self, state: &mut L::State<'_>, destination: usize, op: O)
    where
        L: Has<O, At>,
    {
        if !self.push_fast(destination, op) {
            self.push_slow(state, L::INDEX, size_of::<O>(), FixedOp::<L::Kind>(destination, op));
        }
    }

    /// Pushes each `(destination, op)`. This is faster than a loop of pushes.
    #[track_caller]
    pub fn push_all<O: Item, At>(
        &mut self,
        state: &mut L::State<'_>,
        ops: impl IntoIterator<Item = (usize, O)>,
    ) where
        L: Has<O, At>,
    {
        let mut ops = ops.into_iter();
        if self.limiter.is_some() {
            for (destination, op) in ops {
                if self.is_cut_off() {
                    break;
                }
                self.push(state, destination, op);
            }
            return;
        }
        while !self.is_cut_off() {
            let channel = &mut self.channels.all[L::INDEX];
            let checkpoint = channel.checkpoint();
            let ended = L::Kind::push_some(channel, &mut ops);
            self.progress_after_push(state, L::INDEX, checkpoint);
            if ended {
                return;
            }
        }
    }

    /// As [`Queue::push`], for an op with bytes. The bytes are copied.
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
        if !(self.limiter.is_none()
            && self.channels.all[L::INDEX].push_bytes_fast(destination, op, bytes))
        {
            let op = bytemuck::bytes_of(&op);
            let record_bytes = bytes::record_bytes(op, bytes);
            self.push_slow(state, L::INDEX, record_bytes, (destination, op, bytes));
        }
    }

    /// Pushes an op if there is room. The call never waits, and runs no handler. If it returns
    /// false, call [`Queue::progress`] and push the op again.
    #[inline(always)]
    #[must_use = "the op was not pushed if this is false"]
    #[track_caller]
    pub fn try_push<O: Item, At>(&mut self, destination: usize, op: O) -> bool
    where
        L: Has<O, At>,
    {
        self.push_fast(destination, op)
            || self.try_push_slow(L::INDEX, size_of::<O>(), FixedOp::<L::Kind>(destination, op))
    }

    /// As [`Queue::try_push`], for an op with bytes. The bytes are copied.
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
        self.try_push_slow(L::INDEX, bytes::record_bytes(op, bytes), (destination, op, bytes))
    }

    /// Handles the ops that have arrived, and sends the buffers that have not grown since the last
    /// call. Call this in a loop that waits for an op or a reply. The call waits for no other PE,
    /// though it may yield the core.
    #[track_caller]
    pub fn progress(&mut self, state: &mut L::State<'_>) {
        if self.is_cut_off() {
            return self.team.runtime.progress.note_futile_poll();
        }
        let (kind, reason) = match std::mem::take(&mut self.refused) {
            true => (WaitKind::Polling, WaitReason::Room),
            false => (WaitKind::Free, WaitReason::Poll),
        };
        self.poll(state, kind, reason);
    }

    /// Sends every buffer now, full or not. While any of this PE's ops wait for room, the call
    /// handles arriving ops. It does not wait for the targets to handle what it sent.
    #[track_caller]
    pub fn flush(&mut self, state: &mut L::State<'_>) {
        while !self.is_cut_off() {
            self.channels.flush(true);
            if self.channels.all.iter().all(|channel| channel.backlog.is_empty()) {
                return;
            }
            self.poll(state, WaitKind::Blocked, WaitReason::Room);
        }
    }

    /// How many ops this PE has pushed that the next PE has not acknowledged, and the room for more.
    /// Call [`Queue::progress`] first for a fresh count.
    pub fn size(&self) -> Size {
        let engines = || self.channels.all.iter().map(|channel| &channel.engine);
        let least_bytes =
            engines().map(|engine| engine.item_layout().item_bytes).min().unwrap_or(1);
        let capacity = engines().map(|engine| engine.capacity()).sum();
        let unlimited = Limiter::new(Limits::new());
        let limiter = self.limiter.as_ref().unwrap_or(&unlimited);
        limiter.size(self.channels.outstanding(), capacity, least_bytes)
    }

    /// The shape of the first op type's conveyor, with links and memory summed over all op types.
    pub fn shape(&self) -> Shape {
        let shapes = self.channels.all.iter().map(|channel| channel.engine.shape());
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
            sum.plus(Statistics { delivered: channel.handled, ..channel.engine.statistics() })
        })
    }

    /// The queue's performance variables, on this PE.
    pub fn monitor(&self) -> &Monitor {
        &self.channels.all[0].engine.counters().monitor
    }

    /// The fast path of a push, which a queue with limits never takes.
    #[inline(always)]
    fn push_fast<O: Item, At>(&mut self, destination: usize, op: O) -> bool
    where
        L: Has<O, At>,
    {
        self.limiter.is_none()
            && L::Kind::push_fast(&mut self.channels.all[L::INDEX], destination, op)
    }
}

impl<L: Ops> Drop for Queue<'_, L> {
    fn drop(&mut self) {
        self.team.runtime.queues.update(|count| count - 1);
        if self.is_current() && self.is_unfinished() {
            let name = &self.channels.spill.queue;
            let fault = format!("dropped queue `{name}` without finishing it; call finish first");
            self.team.runtime.progress.record_fault(fault);
        }
    }
}

opaque_debug!([L: Ops] Queue<'_, L>, |this| size: this.size(), shape: this.shape());
