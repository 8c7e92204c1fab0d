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
use std::fmt::Display;
use std::ptr::null_mut;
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
    started.inspect(|()| check());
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

/// Counts `bytes` that have been freed, or that are known to fit.
#[inline]
pub(super) fn count(bytes: usize) {
    if spend(bytes) {
        check();
    }
}

/// Calls `system`, which takes up to `bytes` more of private memory, if the limits allow that. Returns
/// the block that `system` returns, or null.
#[inline]
pub(super) fn allocate(bytes: usize, system: impl Fn() -> *mut u8) -> *mut u8 {
    let block = if spend(bytes) { null_mut() } else { system() };
    if block.is_null() { allocate_after_reading(bytes, &system) } else { block }
}

#[cold]
fn allocate_after_reading(bytes: usize, system: &dyn Fn() -> *mut u8) -> *mut u8 {
    // The credit starts at zero, so the program's first allocation comes here.
    IS_INSTALLED.store(true, Relaxed);
    // The lock is held until the block is mapped, so the next thread's reading sees the block.
    let outcome = locked(|place| {
        let is_owned = place.as_ref().is_some_and(|meter| meter.abort_handle.is_owned());
        let need = if is_owned && bytes >= LARGE_BYTES { Need::Refusable } else { Need::Vital };
        let excess = read(place, bytes, need);
        let block = if excess.is_none() { system() } else { null_mut() };
        let meter = place.as_ref().filter(|it| block.is_null() && it.segment.strong_count() > 0);
        let Some(meter) = meter else { return Some(Ok(block)) };
        let error = match excess {
            Some(excess) => meter.error(excess),
            None => meter.error(format_args!("the system refused {}", size(bytes))),
        };
        Some(Err((error, place.take_if(|_| need == Need::Vital))))
    });
    match outcome {
        Some(Ok(block)) => block,
        Some(Err((error, None))) => {
            print_diagnostic("warning", error);
            null_mut()
        }
        Some(Err((error, Some(meter)))) => {
            meter.fail(&error);
            system()
        }
        // The meter itself is allocating.
        None => system(),
    }
}

/// Counts `bytes` that a C library is about to take, and ends the job unless there is room for them.
/// A reading would see that memory only after the library had touched it.
pub(in crate::fabric) fn expect_foreign(bytes: usize) {
    locked(|meter| meter.as_mut()?.account.expect_foreign(bytes)).inspect(|()| check());
}

/// Notes a step of the simulator.
#[inline]
pub(in crate::fabric) fn count_step() {
    match STEPS.load(Relaxed) {
        0 => check(),
        usize::MAX => {}
        steps => STEPS.store(steps - 1, Relaxed),
    }
}

/// Takes a reading, and ends the job if the process is past a limit.
#[cold]
fn check() {
    if let Some((excess, meter)) = locked(|it| Some((read(it, 0, Need::Vital)?, it.take()?))) {
        let error = meter.error(excess);
        meter.fail(&error);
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

fn out_of_memory(cause: impl Display) -> Error {
    Error::new(ErrorKind::Memory, format!("out of memory: {cause}"))
}

impl Meter {
    fn error(&self, cause: impl Display) -> Error {
        self.rank.into_iter().fold(out_of_memory(cause), Error::on)
    }

    /// Ends the process, even if the PEs are threads or a host owns the job. Returns only if the process
    /// is already reporting another failure, because this thread may be the one that reports.
    fn fail(self, error: &Error) {
        if is_exiting() {
            return;
        } else if self.rank.is_some() {
            self.abort_handle.fail(error.clone());
        }
        exit_with(error)
    }
}
