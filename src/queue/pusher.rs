//! A data queue that many threads of a PE push to.

use std::fmt;
use std::marker::PhantomData;

use super::backlog::{self, CHUNK_BYTES};
use super::list::MOST_TYPES;
use super::turn::Reason;
use super::{BytesOp, Has, HasBytes, MAX_OP_BYTES, Ops, Queue, bytes};
use crate::conveyor::Item;
use crate::fabric::WaitKind;
use crate::rma::{Hand, host};

/// The index of an op type, and records like those of its backlog.
type Parcel = (usize, Vec<u8>);

/// One thread's buffers of ops for a shared [`Queue`]. Clone it for each thread.
///
/// It hands a buffer to the PE when that is full, and all when it is flushed or dropped; it waits
/// if the PE is far behind. It cannot leave the call that it was lent to:
///
/// ```compile_fail
/// # use windrow::queue::{Ops, Queue};
/// fn escape<L: Ops>(queue: &mut Queue<L>, state: &mut L::State<'_>) {
///     let pusher = queue.share(state, |pusher| pusher);
/// }
/// ```
pub struct Pusher<'a, L> {
    hand: Hand<'a, Parcel>,
    ranks: usize,
    /// For each op type.
    records: [Vec<u8>; MOST_TYPES],
    types: PhantomData<fn(L)>,
}

impl<'a, L> Pusher<'a, L> {
    fn new(hand: Hand<'a, Parcel>, ranks: usize) -> Self {
        Self { hand, ranks, records: Default::default(), types: PhantomData }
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

    /// Hands all buffers to the PE now.
    pub fn flush(&mut self) {
        for (index, records) in self.records.iter_mut().enumerate().filter(|it| !it.1.is_empty()) {
            self.hand.give((index, std::mem::take(records)));
        }
    }

    #[inline(always)]
    #[track_caller]
    fn add(&mut self, index: usize, destination: usize, append: impl FnOnce(&mut Vec<u8>)) {
        let (ranks, records) = (self.ranks, &mut self.records[index]);
        assert!(destination < ranks, "destination {destination} is out of range for {ranks} PEs");
        append(records);
        if records.len() >= CHUNK_BYTES {
            self.hand
                .give((index, std::mem::replace(records, Vec::with_capacity(2 * CHUNK_BYTES))));
        }
    }
}

impl<L> Clone for Pusher<'_, L> {
    /// Another pusher, with empty buffers.
    fn clone(&self) -> Self {
        Self::new(self.hand.clone(), self.ranks)
    }
}

impl<L> Drop for Pusher<'_, L> {
    fn drop(&mut self) {
        self.flush();
    }
}

impl<L: Ops> Queue<'_, L> {
    /// Runs `body` on another thread, with a pusher that it can clone for more threads. Meanwhile
    /// this thread pushes what they hand over, and runs the handlers. When it returns, all is
    /// pushed.
    ///
    /// The threads may wait for this one, so no handler may wait for them: not for their locks, nor
    /// for work on their rayon pool.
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
    /// The handlers have the state, so the threads cannot:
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
        host(
            self.team,
            |hand| body(Pusher::new(hand, ranks)),
            |parcel: Option<Parcel>| {
                let Some((index, records)) = parcel else {
                    return self.poll(state, WaitKind::Threads, Reason::Poll);
                };
                self.push_slowly(state, index, records.len(), &records[..]);
                self.await_limits(state);
            },
        )
    }
}

impl<L> fmt::Debug for Pusher<'_, L> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Pusher").finish_non_exhaustive()
    }
}
