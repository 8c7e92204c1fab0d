//! Pushes to a communication queue.
#![allow(unsafe_code)]

use super::{Port, Transfer};
use crate::fabric::{Atomic, Deed, Grain};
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
    let (context, (kind, bytes)) = (&*queue.team.context, what.parts());
    let (place, grain) = (offset..offset + bytes, Grain::fitting(offset, bytes));
    // SAFETY: the caller's terms.
    unsafe {
        match what {
            _ if context.maps(pe) => {
                queue.prepare_near();
                Port(Via::Default(context)).transfer(pe, offset, what, true);
            }
            Transfer::Put(from, _) => {
                let pieces = writes(std::slice::from_raw_parts(from, bytes));
                queue.add_at(kind, pe, place, grain, pieces);
            }
            Transfer::Get(into, _) => queue.add_at(kind, pe, place, grain, reads(into, bytes)),
        }
    }
}

/// As [`CommQueue::push`], of any op but a compare-and-swap.
///
/// # Safety
///
/// As for [`Port::atomic`].
pub unsafe fn queue_atomic(queue: &mut CommQueue, pe: usize, word: (usize, usize), op: Atomic) {
    let (context, (offset, bytes)) = (&*queue.team.context, word);
    // SAFETY: the caller's terms.
    unsafe {
        if context.maps(pe) {
            queue.prepare_near();
            return Port(Via::Default(context)).atomic(pe, word, || op, std::ptr::null_mut(), true);
        }
        let pieces = [(Deed::Atomic { op, fetches: false }, None)];
        queue.add_at(Kind::Atomic, pe, offset..offset + bytes, Grain::fitting(0, bytes), pieces);
    }
}
