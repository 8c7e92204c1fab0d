//! How much a queue may hold, and for how long.

use std::time::Duration;

use super::progress::Progress;

/// Limits on one PE's part of a queue. With no limits set, a push waits only if the buffers are full.
///
/// When the [outstanding](Size) ops reach a limit, all their buffers are sent, and a push waits for
/// room. A queue with no outstanding ops accepts any op, however large.
///
/// ```
/// use std::time::Duration;
/// use windrow::queue::{CommQueue, Limits};
///
/// let limits = Limits::new().max_ops(500).flush_timeout(Duration::from_millis(1));
/// let room = windrow::run(|pe| Ok(CommQueue::with_limits(pe, limits).size().available))?;
/// assert_eq!(room, 500);
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    max_ops: Option<usize>,
    max_bytes: Option<usize>,
    flush_timeout: Option<Duration>,
}

impl Limits {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the most ops that may be outstanding.
    pub fn max_ops(self, ops: usize) -> Self {
        Self { max_ops: Some(ops.max(1)), ..self }
    }

    /// Sets the most bytes that outstanding ops may take.
    pub fn max_bytes(self, bytes: usize) -> Self {
        Self { max_bytes: Some(bytes.max(1)), ..self }
    }

    /// Sets how long an op may sit in a part-full buffer. The first call of the queue after that time
    /// sends the buffer. The timeout never delays a buffer that would have gone sooner.
    pub fn flush_timeout(self, time: Duration) -> Self {
        Self { flush_timeout: Some(time), ..self }
    }

    pub(super) fn or_max_bytes(self, bytes: usize) -> Self {
        Self { max_bytes: self.max_bytes.or(Some(bytes)), ..self }
    }
}

/// How full one PE's part of a queue is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Size {
    /// The ops that this PE has pushed, and that the next PE on their route has not yet acknowledged.
    pub outstanding: usize,
    /// The bytes of the outstanding ops.
    pub outstanding_bytes: usize,
    /// The most ops that can be pushed before a push has to wait. The buffers are divided
    /// among the destinations, so pushes that all go to one PE may wait sooner.
    pub available: usize,
    /// The most bytes that can be pushed before a push has to wait.
    pub available_bytes: usize,
}

/// A number of ops, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Volume {
    pub ops: usize,
    pub bytes: usize,
}

impl std::ops::Add for Volume {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { ops: self.ops + other.ops, bytes: self.bytes + other.bytes }
    }
}

impl std::ops::Sub for Volume {
    type Output = Self;

    /// Saturates at zero.
    fn sub(self, other: Self) -> Self {
        Self {
            ops: self.ops.saturating_sub(other.ops),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

impl std::iter::Sum for Volume {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), |sum, load| sum + load)
    }
}

/// Enforces a queue's [`Limits`].
pub(crate) struct Limiter {
    most: Volume,
    timeout: Option<Duration>,
    /// The volume that can be pushed before the outstanding ops must be counted again.
    room: Volume,
    /// When to flush, if any op has been pushed since the last flush.
    due: Option<Duration>,
}

impl Limiter {
    pub fn new(limits: Limits) -> Self {
        let [ops, bytes] = [limits.max_ops, limits.max_bytes].map(|it| it.unwrap_or(usize::MAX));
        let (timeout, room) = (limits.flush_timeout, Volume::default());
        Self { most: Volume { ops, bytes }, timeout, room, due: None }
    }

    /// Takes room for one op. False if a limit is reached.
    #[inline]
    pub fn admit(&mut self, bytes: usize, outstanding: impl FnOnce() -> Volume) -> bool {
        let fits = |room: Volume| room.ops > 0 && room.bytes >= bytes;
        if !fits(self.room) {
            let outstanding = outstanding();
            self.room = self.most - outstanding;
            if !fits(self.room) && outstanding.ops > 0 {
                return false;
            }
        }
        self.room = self.room - Volume { ops: 1, bytes };
        true
    }

    pub fn is_over(&self, outstanding: Volume) -> bool {
        outstanding.ops > 1 && outstanding - self.most != Volume::default()
    }

    /// Forces a recount, because ops may have been pushed without a call of `admit`.
    pub fn forget_room(&mut self) {
        self.room = Volume::default();
    }

    /// Whether it is time to flush. `pushed` says that an op has just been pushed.
    #[inline]
    pub fn is_due(&mut self, progress: &Progress, pushed: bool) -> bool {
        let Some(timeout) = self.timeout.filter(|_| pushed || self.due.is_some()) else {
            return false;
        };
        let now = progress.now();
        self.due.get_or_insert(now.saturating_add(timeout));
        self.due.take_if(|due| now >= *due).is_some()
    }

    /// Notes that some buffers could not be flushed, so that the next call tries again.
    pub fn stay_due(&mut self) {
        self.due = Some(Duration::ZERO);
    }

    /// `capacity` is the volume that all buffers hold, and `least_bytes` the size of the smallest op.
    pub fn size(&self, outstanding: Volume, capacity: Volume, least_bytes: usize) -> Size {
        let (limit, buffers) = (self.most - outstanding, capacity - outstanding);
        let available_bytes = limit.bytes.min(buffers.bytes);
        Size {
            outstanding: outstanding.ops,
            outstanding_bytes: outstanding.bytes,
            available: limit.ops.min(buffers.ops).min(available_bytes / least_bytes),
            available_bytes,
        }
    }
}
