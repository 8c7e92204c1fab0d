//! Lets many threads of a PE push to one communication queue: [`CommQueue::share`] and its pusher.

use super::{CommQueue, FunnelSender, run_funneled};
use crate::fabric::WaitKind;
use crate::rma::array::{Symmetric, Update, Word};

/// A pusher sends its buffer when the buffer holds this many updates.
const BUFFER_OPS: usize = 1024;

/// Updates as `(pe, index, update)`, in the order that one thread pushed them.
type UpdateBuffer<T> = Vec<(usize, usize, Update<T>)>;

/// One thread's buffer of updates for a shared [`CommQueue`]. Clone it for each thread.
///
/// The buffer goes to the PE's thread when it is full, and when the pusher is flushed or dropped.
pub struct CommPusher<'a, T> {
    sender: FunnelSender<'a, UpdateBuffer<T>>,
    buffer: UpdateBuffer<T>,
}

impl<T> CommPusher<'_, T> {
    /// As [`CommQueue::push`], on the array that was shared.
    #[inline]
    pub fn push(&mut self, pe: usize, index: usize, update: Update<T>) {
        self.buffer.push((pe, index, update));
        if self.buffer.len() == BUFFER_OPS {
            self.flush();
        }
    }

    /// Sends the buffer to the PE's thread now.
    pub fn flush(&mut self) {
        if !self.buffer.is_empty() {
            let next = Vec::with_capacity(self.buffer.len());
            self.sender.send(std::mem::replace(&mut self.buffer, next));
        }
    }
}

impl<T> Clone for CommPusher<'_, T> {
    /// Another pusher, with an empty buffer.
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), buffer: Vec::new() }
    }
}

impl<T> Drop for CommPusher<'_, T> {
    fn drop(&mut self) {
        self.flush();
    }
}

impl<'a> CommQueue<'a> {
    /// Runs `body` on another thread, with a pusher of updates to `array` that `body` can clone
    /// for more threads. Meanwhile the calling thread pushes the updates that those threads send
    /// it. When `share` returns, every update has been pushed to the queue.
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
        run_funneled(
            self.team,
            |sender| body(CommPusher { sender, buffer: Vec::new() }),
            |buffer: Option<UpdateBuffer<T>>| match buffer {
                Some(ops) => {
                    ops.into_iter().for_each(|(pe, index, op)| self.push(array, pe, index, op))
                }
                None => self.poll(WaitKind::Threads),
            },
        )
    }
}

opaque_debug!([T] CommPusher<'_, T>);
