//! Reads performance variables, on any thread.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::variables::Accessor;
use super::{ContextCounts, PeCounts, QueueCounts, TeamCounts, Variable};
use crate::{Error, ErrorKind, Result};

const HOPS: usize = 3;

/// The counters of a team, a context or a queue: an object that variables can be bound to.
#[derive(Clone)]
pub(crate) enum Object {
    Team(Arc<TeamCounts>),
    Context(Arc<ContextCounts>),
    Queue(Arc<QueueCounts>),
}

impl Object {
    /// `None` if `variable` is bound to another kind of object.
    fn read(&self, variable: &Variable, hops: Range<usize>) -> Option<u64> {
        match (self, variable.accessor) {
            (Self::Team(counts), Accessor::Team(read)) => Some(read(counts)),
            (Self::Context(counts), Accessor::Context(read, kind)) => {
                Some(read(counts, kind as usize))
            }
            (Self::Queue(counts), Accessor::Queue(read)) => {
                Some(counts[hops].iter().map(read).sum())
            }
            _ => None,
        }
    }

    /// Whether the registry holds the only reference, so that the counts are final.
    fn is_retired(&mut self) -> bool {
        match self {
            Self::Team(counts) => Arc::get_mut(counts).is_some(),
            Self::Context(counts) => Arc::get_mut(counts).is_some(),
            Self::Queue(counts) => Arc::get_mut(counts).is_some(),
        }
    }
}

struct Objects {
    /// The registered objects, including retired ones that have not been removed yet.
    live: Vec<Object>,
    /// The length of `live` after retired objects were last removed.
    live_after_sweep: usize,
    /// The final counts of removed objects, by variable and hop. A variable without hops uses index
    /// 0.
    retired: Vec<[u64; HOPS]>,
}

struct Registry {
    counts: PeCounts,
    objects: Mutex<Objects>,
    counts_bytes: bool,
    /// Set once `time.handlers` has been opened.
    times_handlers: AtomicBool,
    start: OnceLock<Instant>,
}

/// The performance variables of a PE, or of one of its teams, contexts or queues.
///
/// A monitor may be sent to any thread, and may outlive the job. No method is collective.
///
/// ```
/// windrow::run(|pe| {
///     let (array, mut puts) = (pe.alloc::<u8>(1)?, pe.monitor().open("puts.completed")?);
///     array.put(0, 0, 1);
///     puts.reset();
///     array.put(0, 0, 2);
///     assert_eq!((puts.read(), pe.monitor().open("puts.completed")?.read()), (1, 2));
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Monitor {
    registry: Arc<Registry>,
    /// `None` if this is the monitor of the whole PE.
    object: Option<Object>,
    /// The hops over which the variables of queues are summed.
    hops: Range<usize>,
}

opaque_debug!(Monitor);

impl Monitor {
    pub(crate) fn new(counts_bytes: bool) -> Self {
        let retired = vec![[0; HOPS]; Variable::table().len()];
        let objects = Mutex::new(Objects { live: Vec::new(), live_after_sweep: 0, retired });
        let (counts, times_handlers, start) = Default::default();
        Self {
            registry: Arc::new(Registry { counts, objects, counts_bytes, times_handlers, start }),
            object: None,
            hops: 0..HOPS,
        }
    }

    #[inline]
    pub(crate) fn counts(&self) -> &PeCounts {
        &self.registry.counts
    }

    pub(crate) fn counts_bytes(&self) -> bool {
        self.registry.counts_bytes
    }

    #[inline]
    pub(crate) fn times_handlers(&self) -> bool {
        self.registry.times_handlers.load(Relaxed)
    }

    pub(crate) fn start_clock(&self) {
        self.registry.start.get_or_init(Instant::now);
    }

    /// Includes an object in the PE's totals, and returns the object's own monitor.
    pub(crate) fn register(&self, object: Object) -> Self {
        let Objects { live, live_after_sweep, retired } = &mut *self.objects();
        if live.len() > 2 * *live_after_sweep + 8 {
            for object in live.extract_if(.., Object::is_retired) {
                for (variable, sums) in
                    Variable::table().iter().zip(&mut *retired).filter(|it| it.0.is_cumulative())
                {
                    let hops = if matches!(object, Object::Queue(_)) { HOPS } else { 1 };
                    (0..hops).for_each(|hop| {
                        sums[hop] += object.read(variable, hop..hop + 1).unwrap_or(0)
                    });
                }
            }
            *live_after_sweep = live.len();
        }
        live.push(object.clone());
        Self { object: Some(object), ..self.clone() }
    }

    fn objects(&self) -> MutexGuard<'_, Objects> {
        self.registry.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The time since the job's PEs started their programs.
    pub fn elapsed(&self) -> Duration {
        self.registry.start.get().map_or(Duration::ZERO, Instant::elapsed)
    }

    /// A copy of this monitor that reads the variables of queues for one hop only. Hops count from
    /// 0.
    #[must_use]
    pub fn hop(&self, hop: usize) -> Self {
        Self { hops: hop.min(HOPS)..hop.saturating_add(1).min(HOPS), ..self.clone() }
    }

    /// Opens the variable with this name. Fails if this monitor has no such variable.
    pub fn open(&self, name: &str) -> Result<Handle> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Setting, message));
        let Some(index) = Variable::table().iter().position(|variable| variable.name == name)
        else {
            return refuse(format!(
                "there is no performance variable {name:?}; `windrow info` lists them"
            ));
        };
        let variable = &Variable::table()[index];
        if self.object.as_ref().is_some_and(|object| object.read(variable, 0..0).is_none()) {
            return refuse(format!(
                "{name} is bound to a {:?}, so open it on the monitor of such an object, or of the PE",
                variable.binding
            ));
        } else if variable.is_opt_in() && !self.counts_bytes() {
            return refuse(format!("{name} is counted only with WINDROW_COUNT_BYTES=on"));
        }
        self.registry.times_handlers.fetch_or(variable.times_handlers(), Relaxed);
        Ok(Handle { monitor: self.clone(), index, baseline: 0 })
    }

    fn read(&self, index: usize) -> u64 {
        let variable = &Variable::table()[index];
        let read = |object: &Object| object.read(variable, self.hops.clone()).unwrap_or(0);
        let hops = match (&self.object, variable.accessor) {
            (Some(object), _) => return read(object),
            (None, Accessor::Pe(read)) => return read(self.counts()),
            (None, Accessor::Queue(_)) => self.hops.clone(),
            (None, _) => 0..HOPS,
        };
        let objects = self.objects();
        objects.live.iter().map(read).chain(objects.retired[index][hops].iter().copied()).sum()
    }
}

/// An open performance variable. Reading or resetting one handle does not affect any other.
#[derive(Clone)]
pub struct Handle {
    monitor: Monitor,
    /// The variable's index in [`Variable::table`].
    index: usize,
    /// The raw value at the last reset; for a peak, the period that began then.
    baseline: u64,
}

opaque_debug!(Handle, |handle| variable: handle.variable().name);

impl Handle {
    /// The variable that this handle reads.
    pub fn variable(&self) -> &'static Variable {
        &Variable::table()[self.index]
    }

    /// The current value. A counter, a total or a peak counts from this handle's last reset, or
    /// else from the creation of its object.
    pub fn read(&self) -> u64 {
        match self.variable().accessor {
            Accessor::Peak(mark) => mark(self.monitor.counts()).since(self.baseline),
            _ => self.monitor.read(self.index).saturating_sub(self.baseline),
        }
    }

    /// Reads the value, and restarts a counter, a total or a peak from zero. No event is lost
    /// between the read and the restart.
    pub fn reset(&mut self) -> u64 {
        if let Accessor::Peak(mark) = self.variable().accessor {
            return mark(self.monitor.counts()).restart(&mut self.baseline);
        }
        let value = self.read();
        self.baseline += if self.variable().is_cumulative() { value } else { 0 };
        value
    }
}
