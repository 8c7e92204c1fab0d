//! Lets many threads of a PE push to one data queue: [`Queue::share`] and its pusher.

use std::marker::PhantomData;

use super::channel::backlog::{self, CHUNK_BYTES};
use super::channel::{MAX_OP_TYPES, bytes};
use super::progress::WaitReason;
use super::{BytesOp, Has, HasBytes, MAX_OP_BYTES, Ops, Queue};
use crate::conveyor::Item;
use crate::fabric::WaitKind;
use crate::rma::{FunnelSender, run_funneled};

/// The index of an op type, and ops of that type in the record format of its backlog.
type OpBuffer = (usize, Vec<u8>);

/// One thread's buffers of ops for a shared [`Queue`]. Clone it for each thread.
///
/// A buffer goes to the PE's thread when it is full, and all buffers go when the pusher is flushed
/// or dropped. A push blocks if the PE's thread is far behind. A pusher cannot leave the call of
/// `share` that made it:
///
/// ```compile_fail
/// # use windrow::queue::{Ops, Queue};
/// fn escape<L: Ops>(queue: &mut Queue<L>, state: &mut L::State<'_>) {
///     let pusher = queue.share(state, |pusher| pusher);
/// }
/// ```
pub struct Pusher<'a, L> {
    sender: FunnelSender<'a, OpBuffer>,
    /// The size of the queue's team.
    ranks: usize,
    /// One buffer for each op type, indexed like the queue's channels.
    records: [Vec<u8>; MAX_OP_TYPES],
    types: PhantomData<fn(L)>,
}

impl<'a, L> Pusher<'a, L> {
    fn new(sender: FunnelSender<'a, OpBuffer>, ranks: usize) -> Self {
        Self { sender, ranks, records: Default::default(), types: PhantomData }
    }

    /// As [`Queue::push`].
    ///
    /// # Panics
    ///
    /// If there is no such destination.
    #[inline]
    #[track_caller]
    pub fn push<O: Item, At>(&mut self, destination: usize, op: O)
    where
        L: Has<O, At>,
    {
        self.add(L::INDEX, destination, |records| backlog::append(records, destination, op));
    }

    /// As [`Queue::push_bytes`].
    ///
    /// # Panics
    ///
    /// If there is no such destination, or the bytes are more than [`MAX_OP_BYTES`].
    #[inline]
    #[track_caller]
    pub fn push_bytes<O: BytesOp, At>(&mut self, destination: usize, op: O, bytes: &[u8])
    where
        L: HasBytes<O, At>,
    {
        assert!(bytes.len() <= MAX_OP_BYTES, "{}", bytes::too_long(bytes));
        let op = bytemuck::bytes_of(&op);
        self.add(L::INDEX, destination, |records| bytes::append(records, destination, op, bytes));
    }

    /// Sends all buffers to the PE's thread now.
    pub fn flush(&mut self) {
        for (index, records) in self.records.iter_mut().enumerate().filter(|it| !it.1.is_empty()) {
            self.sender.send((index, std::mem::take(records)));
        }
    }

    #[inline(always)]
    #[track_caller]
    fn add(&mut self, index: usize, destination: usize, append: impl FnOnce(&mut Vec<u8>)) {
        let (ranks, records) = (self.ranks, &mut self.records[index]);
        assert!(destination < ranks, "destination {destination} is out of range for {ranks} PEs");
        append(records);
        if records.len() >= CHUNK_BYTES {
            self.sender
                .send((index, std::mem::replace(records, Vec::with_capacity(2 * CHUNK_BYTES))));
        }
    }
}

impl<L> Clone for Pusher<'_, L> {
    /// Another pusher, with empty buffers.
    fn clone(&self) -> Self {
        Self::new(self.sender.clone(), self.ranks)
    }
}

impl<L> Drop for Pusher<'_, L> {
    fn drop(&mut self) {
        self.flush();
    }
}

impl<L: Ops> Queue<'_, L> {
    /// Runs `body` on another thread, with a pusher that `body` can clone for more threads.
    /// Meanwhile the calling thread pushes the ops that those threads send it, and runs the
    /// handlers. When `share` returns, every op has been pushed to the queue.
    ///
    /// The pushing threads may block on the calling thread, so no handler may wait for them: not
    /// for their locks, nor for work on their rayon pool.
    ///
    /// ```
    /// # use windrow::queue::{Op, Outbox, Queue};
    /// # windrow::plain_data! { struct Add(u64); }
    /// # impl Op for Add {
    /// #     type State<'a> = u64;
    /// #     type Sends = ();
    /// #     fn apply(self, sum: &mut u64, _: &mut Outbox<()>) { *sum += self.0 }
    /// # }
    /// use rayon::prelude::*;
    ///
    /// let sums = windrow::run_threads(2, |pe| {
    ///     let (mut queue, mut sum) = (Queue::<Add>::new(pe.world())?, 0);
    ///     queue.share(&mut sum, |pusher| {
    ///         let numbers = (0..100_u64).into_par_iter();
    ///         numbers.for_each_with(pusher, |pusher, n| pusher.push(n as usize % 2, Add(n)));
    ///     });
    ///     queue.finish(&mut sum).map(|()| sum)
    /// })?;
    /// assert_eq!(sums, [2 * 2450, 2 * 2500]);
    /// # windrow::Result::Ok(())
    /// ```
    ///
    /// The handlers borrow the state, so the pushing threads cannot use it:
    ///
    /// ```compile_fail,E0502
    /// # use windrow::queue::{Ops, Queue};
    /// fn race<L: for<'a> Ops<State<'a> = u64>>(queue: &mut Queue<L>, mut sum: u64) {
    ///     queue.share(&mut sum, |_| println!("{sum}"));
    /// }
    /// ```
    #[track_caller]
    pub fn share<R: Send>(
        &mut self,
        state: &mut L::State<'_>,
        body: impl FnOnce(Pusher<'_, L>) -> R + Send,
    ) -> R {
        let ranks = self.team.size();
        run_funneled(
            self.team,
            |sender| body(Pusher::new(sender, ranks)),
            |buffer: Option<OpBuffer>| {
                let Some((index, records)) = buffer else {
                    return self.poll(state, WaitKind::Threads, WaitReason::Poll);
                };
                self.push_slow(state, index, records.len(), &records[..]);
                self.await_limits(state);
            },
        )
    }
}

opaque_debug!([L] Pusher<'_, L>);
