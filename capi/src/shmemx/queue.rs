//! The object behind a `shmemx_queue_t`, and the routines that take both communication queues and
//! data queues.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use windrow::queue::Limits;

use super::comm_queue::Comm;
use super::data_queue::{Data, Deferred};
use crate::fault::Name;
use crate::global_lock;
use crate::job::{self, Job, KeepAlive, LockedJob, NO_TEAM, TeamHandle, WORLD};

/// `shmemx_queue_config_t`.
#[repr(C)]
pub struct Config {
    pub op_type: c_int,
    pub elem_size: usize,
    sharing_model: c_int,
    max_elems: usize,
    max_bytes: usize,
    timeout_flush: f64,
    team: TeamHandle,
}

impl Config {
    /// The limits that the fields ask for. Ends the job if a field that both kinds of queue use is
    /// invalid.
    pub fn limits(&self, name: Name) -> Limits {
        let Self { elem_size, sharing_model, max_elems, max_bytes, timeout_flush, .. } = *self;
        let timeout = Duration::try_from_secs_f64(timeout_flush).unwrap_or_else(|_| {
            name.misuse(format_args!(
                "timeout_flush must be a number of seconds, not {timeout_flush}"
            ))
        });
        if !(1..=windrow::queue::MAX_OP_BYTES).contains(&elem_size) {
            name.misuse(format_args!("elem_size must be from 1 byte to 1 GiB, not {elem_size}"));
        } else if !(0..=1).contains(&sharing_model) {
            name.misuse(format_args!(
                "sharing_model {sharing_model} is neither SHMEMX_QUEUE_EXCLUSIVE nor _SHARED"
            ));
        }
        let limits = Limits::new();
        let limits = if max_elems > 0 { limits.max_ops(max_elems) } else { limits };
        let limits = if max_bytes > 0 { limits.max_bytes(max_bytes) } else { limits };
        if timeout.is_zero() { limits } else { limits.flush_timeout(timeout) }
    }

    pub fn team(&self) -> TeamHandle {
        if self.team == NO_TEAM { WORLD } else { self.team }
    }
}

// A queue is made once and lives in a box, so a second box would only slow each push.
#[allow(clippy::large_enum_variant)]
pub enum CommOrData {
    Comm(Comm),
    Data(Data),
}

/// The address of the queue whose op is running, or zero. Only the thread that is inside the
/// library reads or writes this.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// What a `shmemx_queue_t` points to. A thread touches the cells only after [`Job::lock`], which
/// admits one thread at a time.
pub struct Queue {
    /// Borrowed for the whole of a call on this queue, including while that call runs an op or
    /// waits and lets other threads into the library.
    kind: RefCell<CommOrData>,
    pub elem_size: usize,
    /// The elements that the running op has pushed. Empty between ops.
    pub deferred: RefCell<Deferred>,
    /// Keeps the queue's team alive.
    _keep_alive: KeepAlive,
}

impl Queue {
    /// Allocates a queue, which [`Queue::destroy`] frees.
    pub fn make(kind: CommOrData, config: &Config, keep_alive: KeepAlive) -> *mut Self {
        let (kind, deferred) = (RefCell::new(kind), Default::default());
        Box::into_raw(Box::new(Self {
            kind,
            elem_size: config.elem_size,
            deferred,
            _keep_alive: keep_alive,
        }))
    }

    /// Ends the job if the handle is null.
    #[inline]
    pub fn non_null(queue: Option<&Self>, name: Name) -> &Self {
        queue.unwrap_or_else(|| name.misuse("the queue is NULL"))
    }

    /// Runs one of the queue's ops, and marks the queue as running an op meanwhile.
    #[inline]
    pub fn run_op(&self, op: impl FnOnce()) {
        RUNNING.store(std::ptr::from_ref(self).addr(), Relaxed);
        op();
        RUNNING.store(0, Relaxed);
    }

    #[inline]
    pub fn is_running_op(&self) -> bool {
        RUNNING.load(Relaxed) == std::ptr::from_ref(self).addr()
    }

    /// Runs `body` with exclusive access to the queue, once no other thread is in a call on it.
    /// Ends the job if an op is running.
    #[inline]
    pub fn with<R>(
        queue: Option<&Self>,
        name: Name,
        body: impl FnOnce(&LockedJob, &Self, &mut CommOrData) -> R,
    ) -> R {
        let (queue, locked) = (Self::non_null(queue, name), Job::lock(name));
        // An op that called another queue could wait for room there while the target serves only
        // the first queue, which is a deadlock.
        if RUNNING.load(Relaxed) != 0 {
            name.misuse("an op may only push to the queue that runs it");
        }
        loop {
            if let Ok(mut kind) = queue.kind.try_borrow_mut() {
                return body(&locked, queue, &mut kind);
            }
            global_lock::yield_lock();
        }
    }

    /// Completes a communication queue, or flushes a data queue globally, and frees the queue.
    ///
    /// # Safety
    ///
    /// `queue` is null, or came from [`Queue::make`] and has not been destroyed. No other thread is
    /// in a call on the queue, and none uses it afterwards.
    pub unsafe fn destroy(queue: *mut Self, name: Name) -> c_int {
        if queue.is_null() || job::is_exiting() {
            return 0;
        }
        let _lock = Job::lock(name);
        // SAFETY: `queue` is not null, so it is a live box from `Queue::make`, which no other
        // thread uses. The reference to it ends before the box is dropped.
        unsafe {
            Self::with(queue.as_ref(), name, |_, queue, kind| match kind {
                CommOrData::Comm(comm) => comm.queue.quiet(),
                CommOrData::Data(data) => data.finish(name, queue),
            });
            drop(Box::from_raw(queue));
        }
        0
    }
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_queue_progress(queue: Option<&Queue>) -> c_int {
    Queue::with(queue, Name::of(c"shmemx_queue_progress"), |_, queue, kind| match kind {
        CommOrData::Comm(comm) => comm.queue.progress(),
        CommOrData::Data(data) => data.progress(queue),
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_queue_local_flush(queue: Option<&Queue>) -> c_int {
    Queue::with(queue, Name::of(c"shmemx_queue_local_flush"), |_, queue, kind| match kind {
        CommOrData::Comm(comm) => comm.queue.quiet(),
        CommOrData::Data(data) => data.flush(queue),
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_queue_global_flush(queue: Option<&Queue>) -> c_int {
    let name = Name::of(c"shmemx_queue_global_flush");
    Queue::with(queue, name, |locked, queue, kind| match kind {
        CommOrData::Comm(comm) => {
            comm.queue.quiet();
            name.check(locked.pe().world().sync());
        }
        CommOrData::Data(data) => data.finish(name, queue),
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_queue_query_size(
    queue: Option<&Queue>,
    answer: &mut MaybeUninit<[usize; 5]>,
) -> c_int {
    let (size, arrived) =
        Queue::with(queue, Name::of(c"shmemx_queue_query_size"), |_, queue, kind| match kind {
            CommOrData::Comm(comm) => (comm.queue.size(), 0),
            CommOrData::Data(data) => (data.size(), data.arrived_bytes() / queue.elem_size),
        });
    answer.write([
        size.outstanding,
        size.outstanding_bytes,
        size.available,
        size.available_bytes,
        arrived,
    ]);
    0
}
