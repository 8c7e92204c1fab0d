//! Pushes to a communication queue.
#![allow(unsafe_code)]

use super::{Port, Transfer};
use crate::fabric::{AccessWidth, Atomic, BatchedOp};
use crate::rma::CommQueue;
use crate::rma::comm::{reads, writes};
use crate::rma::context::Via;
use crate::tools::Kind;

/// As [`CommQueue::put`] or [`CommQueue::get`].
///
/// # Safety
///
/// As for a [`Port`], with the queue's quiet. The source of a put is copied at once.
pub unsafe fn queue_transfer(queue: &mut CommQueue, pe: usize, offset: usize, what: Transfer) {
    let (runtime, (kind, bytes)) = (&*queue.team.runtime, what.parts());
    let (place, width) = (offset..offset + bytes, AccessWidth::fitting(offset, bytes));
    // SAFETY: the caller's terms.
    unsafe {
        match what {
            _ if runtime.maps(pe) => {
                queue.prepare_near();
                Port(Via::Default(runtime)).transfer(pe, offset, what, true);
            }
            Transfer::Put(from, _) => {
                let pieces = writes(std::slice::from_raw_parts(from, bytes));
                queue.add_at(kind, pe, place, width, pieces);
            }
            Transfer::Get(into, _) => queue.add_at(kind, pe, place, width, reads(into, bytes)),
        }
    }
}

/// As [`CommQueue::push`], of any op but a compare-and-swap.
///
/// # Safety
///
/// As for [`Port::atomic`].
pub unsafe fn queue_atomic(queue: &mut CommQueue, pe: usize, word: (usize, usize), op: Atomic) {
    let (runtime, (offset, bytes)) = (&*queue.team.runtime, word);
    // SAFETY: the caller's terms.
    unsafe {
        if runtime.maps(pe) {
            queue.prepare_near();
            return Port(Via::Default(runtime)).atomic(pe, word, || op, std::ptr::null_mut(), true);
        }
        let pieces = [(BatchedOp::Atomic { op, fetches: false }, None)];
        queue.add_at(
            Kind::Atomic,
            pe,
            offset..offset + bytes,
            AccessWidth::fitting(0, bytes),
            pieces,
        );
    }
}
