//! A communication queue that many threads of a PE push to.

use std::fmt;

use super::{CommQueue, Hand, Symmetric, Update, Word, host};
use crate::fabric::WaitKind;

const PARCEL_OPS: usize = 1024;

type Parcel<T> = Vec<(usize, usize, Update<T>)>;

/// One thread's buffer of updates for a shared [`CommQueue`]. Clone it for each thread.
///
/// It hands its buffer to the PE when that is full, and when it is flushed or dropped.
pub struct CommPusher<'a, T> {
    hand: Hand<'a, Parcel<T>>,
    parcel: Parcel<T>,
}

impl<T> CommPusher<'_, T> {
    /// As [`CommQueue::push`], on the array that was shared.
    #[inline]
    pub fn push(&mut self, pe: usize, index: usize, update: Update<T>) {
        self.parcel.push((pe, index, update));
        if self.parcel.len() == PARCEL_OPS {
            self.flush();
        }
    }

    /// Hands the buffer to the PE now.
    pub fn flush(&mut self) {
        if !self.parcel.is_empty() {
            let next = Vec::with_capacity(self.parcel.len());
            self.hand.give(std::mem::replace(&mut self.parcel, next));
        }
    }
}

impl<T> Clone for CommPusher<'_, T> {
    /// Another pusher, with an empty buffer.
    fn clone(&self) -> Self {
        Self { hand: self.hand.clone(), parcel: Vec::new() }
    }
}

impl<T> Drop for CommPusher<'_, T> {
    fn drop(&mut self) {
        self.flush();
    }
}

impl<'a> CommQueue<'a> {
    /// Runs `body` on another thread, with a pusher of updates to `array` that it can clone for
    /// more threads. Meanwhile this thread pushes what they hand over; when it returns, all is
    /// pushed.
    ///
    /// ```
    /// use rayon::prelude::*;
    /// use windrow::queue::{CommQueue, Update};
    ///
    /// windrow::run_threads(2, |pe| {
    ///     let counts = pe.alloc::<u32>(1)?;
    ///     let mut queue = CommQueue::new(pe);
    ///     queue.share(&counts, |pusher| {
    ///         let steps = (0..1000_usize).into_par_iter();
    ///         steps.for_each_with(pusher, |pusher, step| pusher.push(step % 2, 0, Update::Increment));
    ///     });
    ///     queue.quiet();
    ///     pe.world().barrier()?;
    ///     assert_eq!(counts.get(0, 0), 1000);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn share<T: Word, R: Send>(
        &mut self,
        array: &'a Symmetric<T>,
        body: impl FnOnce(CommPusher<'_, T>) -> R + Send,
    ) -> R {
        host(
            self.team,
            |hand| body(CommPusher { hand, parcel: Vec::new() }),
            |parcel: Option<Parcel<T>>| match parcel {
                Some(ops) => {
                    ops.into_iter().for_each(|(pe, index, it)| self.push(array, pe, index, it))
                }
                None => self.turn(WaitKind::Threads),
            },
        )
    }
}

impl<T> fmt::Debug for CommPusher<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("CommPusher").finish_non_exhaustive()
    }
}
