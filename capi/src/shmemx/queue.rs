//! What a `shmemx_queue_t` is, and the routines that suit both kinds.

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
use crate::job::{self, Inside, Job, Keeper, NO_TEAM, TeamHandle, WORLD};
use crate::turn;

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
    /// Ends the job if a field that both kinds have is wrong.
    pub fn limits(&self, name: Name) -> Limits {
        let Self { elem_size, sharing_model, max_elems, max_bytes, timeout_flush, .. } = *self;
        let timeout = Duration::try_from_secs_f64(timeout_flush).unwrap_or_else(|_| {
            name.misuse(format_args!("timeout_flush is a number of seconds, not {timeout_flush}"))
        });
        if !(1..=windrow::queue::MAX_OP_BYTES).contains(&elem_size) {
            name.misuse(format_args!("elem_size is from 1 byte to 1 GiB, not {elem_size}"));
        } else if !(0..=1).contains(&sharing_model) {
            name.misuse(format_args!("{sharing_model} is no sharing_model"));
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

pub enum Kind {
    Comm(Comm),
    Data(Data),
}

/// The address of the queue whose op is running in this turn, or zero.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// It is used only in a turn.
pub struct Queue {
    /// Borrowed by the call that is under way, which may have given way to another thread or be
    /// running an op.
    kind: RefCell<Kind>,
    pub elem_size: usize,
    /// What the op that is running has pushed.
    pub deferred: RefCell<Deferred>,
    _keeper: Keeper,
}

impl Queue {
    pub fn make(kind: Kind, config: &Config, keeper: Keeper) -> *mut Self {
        let (kind, deferred) = (RefCell::new(kind), Default::default());
        Box::into_raw(Box::new(Self {
            kind,
            elem_size: config.elem_size,
            deferred,
            _keeper: keeper,
        }))
    }

    #[inline]
    pub fn made(queue: Option<&Self>, name: Name) -> &Self {
        queue.unwrap_or_else(|| name.misuse("the queue is NULL"))
    }

    /// Runs one of the queue's ops.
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

    /// Waits until no other thread is in a call of the queue.
    #[inline]
    pub fn with<R>(
        queue: Option<&Self>,
        name: Name,
        body: impl FnOnce(&Inside, &Self, &mut Kind) -> R,
    ) -> R {
        let (queue, inside) = (Self::made(queue, name), Job::enter(name));
        // It could wait for room in a queue that the target is not serving.
        if RUNNING.load(Relaxed) != 0 {
            name.misuse("an op may only push to the queue that runs it");
        }
        loop {
            if let Ok(mut kind) = queue.kind.try_borrow_mut() {
                return body(&inside, queue, &mut kind);
            }
            turn::give_way();
        }
    }

    /// Flushes, and frees.
    ///
    /// # Safety
    ///
    /// The pointer is null, or from [`Queue::make`] and not destroyed.
    pub unsafe fn destroy(queue: *mut Self, name: Name) -> c_int {
        if queue.is_null() || job::is_exiting() {
            return 0;
        }
        let _turn = Job::enter(name);
        // SAFETY: the caller's terms.
        unsafe {
            Self::with(queue.as_ref(), name, |_, queue, kind| match kind {
                Kind::Comm(comm) => comm.queue.quiet(),
                Kind::Data(data) => data.finish(name, queue),
            });
            drop(Box::from_raw(queue));
        }
        0
    }
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_queue_progress(queue: Option<&Queue>) -> c_int {
    Queue::with(queue, Name::of(c"shmemx_queue_progress"), |_, queue, kind| match kind {
        Kind::Comm(comm) => comm.queue.progress(),
        Kind::Data(data) => data.progress(queue),
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_queue_local_flush(queue: Option<&Queue>) -> c_int {
    Queue::with(queue, Name::of(c"shmemx_queue_local_flush"), |_, queue, kind| match kind {
        Kind::Comm(comm) => comm.queue.quiet(),
        Kind::Data(data) => data.flush(queue),
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_queue_global_flush(queue: Option<&Queue>) -> c_int {
    let name = Name::of(c"shmemx_queue_global_flush");
    Queue::with(queue, name, |inside, queue, kind| match kind {
        Kind::Comm(comm) => {
            comm.queue.quiet();
            name.check(inside.pe().world().sync());
        }
        Kind::Data(data) => data.finish(name, queue),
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
            Kind::Comm(comm) => (comm.queue.size(), 0),
            Kind::Data(data) => (data.size(), data.arrived_bytes() / queue.elem_size),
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
