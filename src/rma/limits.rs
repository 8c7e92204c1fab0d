//! How much a queue may hold, and for how long.

use std::time::Duration;

use super::Runtime;

/// Limits on one PE's part of a queue. With none, only the queue's buffers limit it.
///
/// When ops that are [outstanding](Size) reach a limit, all their buffers are sent, and a push
/// waits for room. One op is always let in, however large.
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

    /// Has part-full buffers sent by the first call of the queue that comes this long after a push.
    /// It makes nothing wait longer.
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
    /// Ops that were pushed here, and that the next PE on their way is not yet known to be done
    /// with.
    pub outstanding: usize,
    /// The bytes that they take.
    pub outstanding_bytes: usize,
    /// The most ops that can be pushed before a push has to wait. Each destination has only its
    /// share of the buffers, so ops that all go one way may wait sooner.
    pub available: usize,
    /// The same, in bytes.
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

    /// Stops at zero.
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

/// Holds a queue to its limits.
pub(crate) struct Limiter {
    most: Volume,
    timeout: Option<Duration>,
    /// What can be pushed without another look at what is outstanding.
    room: Volume,
    /// When to flush, if anything was pushed since the last time.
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

    /// Notes that ops may have been pushed that were not admitted.
    pub fn forget_room(&mut self) {
        self.room = Volume::default();
    }

    /// Whether it is time to flush. `pushed` says that an op has just been pushed.
    #[inline]
    pub fn is_due(&mut self, runtime: &Runtime, pushed: bool) -> bool {
        let Some(timeout) = self.timeout.filter(|_| pushed || self.due.is_some()) else {
            return false;
        };
        let now = runtime.progress.now();
        self.due.get_or_insert(now.saturating_add(timeout));
        self.due.take_if(|due| now >= *due).is_some()
    }

    /// Notes that not all could be flushed.
    pub fn stay_due(&mut self) {
        self.due = Some(Duration::ZERO);
    }

    /// `capacity` is what the buffers hold, and `least_bytes` what the smallest op takes.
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
