//! Counts memory as it is allocated, and refuses an allocation before the kernel has to kill a PE.
//!
//! A *reading* compares the process's memory with its limits (`account.rs`), and takes microseconds.
//! So each reading grants a *credit* of bytes, which counts as allocated already, and the next reading
//! comes when allocations have used the credit up.
//!
//! | Past a limit | Result |
//! |---|---|
//! | a symmetric block | an error, which the team agrees on |
//! | a large private block, in a job that a host owns | a warning, and a null pointer |
//! | anything else | a message, and the process exits: an allocator must not unwind |

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::account::{Account, Excess, Grant, MOST_CREDIT, Need, Pe};
use super::plan::Hosting;
use crate::error::{print_diagnostic, size};
use crate::fabric::Region;
use crate::fabric::launch::abort::{AbortHandle, exit_with, is_exiting};
use crate::fabric::shm::Segment;
use crate::{Error, ErrorKind, Result};

/// A smaller private block is never refused with a null pointer, because its caller is unlikely to
/// handle one.
const LARGE_BYTES: usize = 64 << 10;

/// The bytes that may be allocated or freed before the next reading.
static CREDIT: AtomicIsize = AtomicIsize::new(0);
/// The steps that the simulator may take before the next reading; `usize::MAX` for any number.
static STEPS: AtomicUsize = AtomicUsize::new(usize::MAX);
/// Whether the program allocates through a `CheckedAllocator`.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
/// The meter of the job that this process joined last.
static METER: Mutex<Option<Meter>> = Mutex::new(None);

thread_local! {
    /// Whether this thread has locked `METER`, so that its allocations must not lock it again.
    static IS_LOCKED: Cell<bool> = const { Cell::new(false) };
}

struct Meter {
    account: Account,
    /// Dangles once the job has ended.
    segment: Weak<Segment>,
    /// The PE that this process is, unless the PEs are threads or fibers.
    rank: Option<usize>,
    abort_handle: AbortHandle,
}

/// Calls `body` with the lock held, unless this thread holds the lock already.
fn locked<R>(body: impl FnOnce(&mut Option<Meter>) -> Option<R>) -> Option<R> {
    if IS_LOCKED.replace(true) {
        return None;
    }
    let result = body(&mut METER.lock().unwrap_or_else(PoisonError::into_inner));
    IS_LOCKED.set(false);
    result
}

/// Starts to count the memory of a PE's process, if the allocator is installed.
pub(in crate::fabric) fn start(pe: &Pe<'_>, rank: usize, abort_handle: &AbortHandle) {
    if !IS_INSTALLED.load(Relaxed) {
        return;
    }
    let segment = Arc::downgrade(pe.segment);
    let rank = (pe.plan.hosting == Hosting::Processes).then_some(rank);
    let started = locked(|meter| {
        // The PEs of one process share a meter.
        if meter.as_ref().is_some_and(|meter| meter.segment.ptr_eq(&segment)) {
            return None;
        }
        let (account, abort_handle) = (Account::open(pe)?, abort_handle.clone());
        *meter = Some(Meter { account, segment, rank, abort_handle });
        Some(())
    });
    started.inspect(|()| check(0));
}

/// Counts a change in the length of a PE's symmetric block, for which there is known to be room.
pub(in crate::fabric) fn count_block(pe: &Pe<'_>, region: Region, old_len: usize, new_len: usize) {
    if IS_INSTALLED.load(Relaxed) {
        let [old, new] = [old_len, new_len].map(|len| pe.block_cost(region, len));
        pe.segment.block_bytes.fetch_add(new.wrapping_sub(old), Relaxed);
        count(new.abs_diff(old));
    }
}

/// Counts a new symmetric block of a PE, unless a limit leaves no room for the block.
pub(in crate::fabric) fn admit_block(pe: &Pe<'_>, region: Region, len: usize) -> Result<()> {
    if !IS_INSTALLED.load(Relaxed) {
        return Ok(());
    }
    let cost = pe.block_cost(region, len);
    // With the lock held, no other thread's reading sees a block that is then refused.
    let excess = locked(|meter| {
        pe.segment.block_bytes.fetch_add(cost, Relaxed);
        let excess = spend(cost).then(|| read(meter, 0, Need::Refusable))??;
        pe.segment.block_bytes.fetch_sub(cost, Relaxed);
        Some(excess)
    });
    excess.map_or(Ok(()), |excess| Err(out_of_memory(excess)))
}

/// Takes `bytes` from the credit, and returns whether a reading is due.
#[inline]
fn spend(bytes: usize) -> bool {
    CREDIT.fetch_sub(bytes as isize, Relaxed) < bytes as isize
}

/// Counts `bytes` that have been freed, or that cannot be refused.
#[inline]
pub(super) fn count(bytes: usize) {
    if spend(bytes) {
        check(0);
    }
}

/// Counts a private block that has just been allocated. Returns false if the block must be freed.
#[inline]
pub(super) fn admit(bytes: usize) -> bool {
    !spend(bytes) || decide(bytes, 0)
}

/// Whether the allocator may take `bytes` more, in a call that cannot be undone or that touches the
/// memory. Counts nothing.
#[inline]
pub(super) fn has_room(bytes: usize) -> bool {
    bytes as isize <= CREDIT.load(Relaxed) || decide(bytes, bytes)
}

/// Takes a reading for a private block of `bytes`, of which `extra` are yet to be allocated. Returns
/// whether there is room, or ends the job.
#[cold]
fn decide(bytes: usize, extra: usize) -> bool {
    // The credit starts at zero, so the program's first allocation comes here.
    IS_INSTALLED.store(true, Relaxed);
    let refusal = locked(|meter| {
        let is_owned = meter.as_ref()?.abort_handle.is_owned();
        let rank = meter.as_ref()?.rank;
        (is_owned && bytes >= LARGE_BYTES).then(|| (rank, read(meter, extra, Need::Refusable)))
    });
    match refusal {
        None => check(extra),
        Some((_, None)) => {}
        Some((rank, Some(excess))) => {
            print_diagnostic("warning", rank.into_iter().fold(out_of_memory(excess), Error::on));
            return false;
        }
    }
    true
}

/// Notes that the system has refused an allocation of `bytes`. Ends the job, unless a host owns it.
#[cold]
pub(super) fn refused(bytes: usize) {
    decide(bytes, bytes);
    let ends =
        |meter: &mut Meter| meter.segment.strong_count() > 0 && !meter.abort_handle.is_owned();
    if let Some(meter) = locked(|meter| meter.take_if(ends)) {
        meter.fail(format!("the system refused {}", size(bytes)));
    }
}

/// Counts `bytes` that a C library is about to take, and ends the job unless there is room for them.
/// A reading would see that memory only after the library had touched it.
pub(in crate::fabric) fn expect_foreign(bytes: usize) {
    locked(|meter| meter.as_mut()?.account.expect_foreign(bytes)).inspect(|()| check(0));
}

/// Notes a step of the simulator.
#[inline]
pub(in crate::fabric) fn count_step() {
    match STEPS.load(Relaxed) {
        0 => check(0),
        usize::MAX => {}
        steps => STEPS.store(steps - 1, Relaxed),
    }
}

/// Takes a reading, and ends the job unless there is room for `extra` bytes more.
#[cold]
fn check(extra: usize) {
    let failure =
        locked(|meter| read(meter, extra, Need::Vital).and_then(|it| Some((it, meter.take()?))));
    if let Some((excess, meter)) = failure {
        meter.fail(excess);
    }
}

/// Takes a reading with `extra` bytes more, and either renews the credit or returns the excess.
fn read(meter: &mut Option<Meter>, extra: usize, need: Need) -> Option<Excess> {
    let reading =
        meter.as_mut().and_then(|it| it.account.read(&*it.segment.upgrade()?, extra, need));
    let Grant { credit, steps } = match reading {
        Some(Ok(grant)) => grant,
        // The next allocation takes a reading without the refused block.
        Some(Err(_)) => Grant { credit: 0, steps: 0 },
        None => Grant { credit: MOST_CREDIT, steps: usize::MAX },
    };
    CREDIT.store(credit as isize, Relaxed);
    STEPS.store(steps, Relaxed);
    reading?.err()
}

fn out_of_memory(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Memory, format!("out of memory: {cause}"))
}

impl Meter {
    /// Ends the process, even if the PEs are threads or a host owns the job. Returns only if the process
    /// is already reporting another failure, because this thread may be the one that reports.
    fn fail(self, cause: impl std::fmt::Display) {
        if is_exiting() {
            return;
        }
        let error = self.rank.into_iter().fold(out_of_memory(cause), Error::on);
        if self.rank.is_some() {
            self.abort_handle.fail(error.clone());
        }
        exit_with(&error)
    }
}
