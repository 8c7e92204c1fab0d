//! Ops that get a reply: the [`Request`] trait, and how a queue answers requests and delivers
//! replies.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Zeroable;

use super::{FixedSize, OpType, Ops, Outbox, describe_fixed};
use crate::conveyor::{Item, ItemType, ReceiveBuffer};
use crate::queue::channel::{CacheLine, Channels, Descriptor};

/// Replies reach their handler in pieces of about this size. The pieces are small so that the
/// handler's stores can drain while the next piece is merged.
const MERGE_BYTES: usize = 512;

/// An op that gets one reply. A queue lists it as [`Asking`].
///
/// A PE gets the replies to its requests of one type in the order that it pushed the requests,
/// whatever their destinations. So a request needs no sequence number, and no sender's rank.
///
/// ```
/// use windrow::queue::{Asking, Outbox, Queue, Request};
///
/// windrow::plain_data! { struct Scale(u32); }
///
/// struct Shop {
///     factor: u32,
///     replies: Vec<u32>,
/// }
///
/// impl Request for Scale {
///     type State<'a> = Shop;
///     type Reply = u32;
///     type Sends = ();
///
///     fn answer(self, shop: &mut Shop, _: &mut Outbox<()>) -> u32 {
///         self.0 * shop.factor
///     }
///
///     fn receive(replies: &[u32], shop: &mut Shop, _: &mut Outbox<()>) {
///         shop.replies.extend(replies);
///     }
/// }
///
/// windrow::run_threads(3, |pe| {
///     let mut shop = Shop { factor: pe.rank() as u32, replies: Vec::new() };
///     let mut queue = Queue::<Asking<Scale>>::new(pe.world())?;
///     queue.push_all(&mut shop, [(2, Scale(10)), (0, Scale(20)), (1, Scale(30))]);
///     queue.finish(&mut shop)?;
///     assert_eq!(shop.replies, [20, 0, 30]);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub trait Request: Item {
    /// The state that both handlers work on. This may borrow for `'a`.
    type State<'a>: ?Sized;
    /// The reply that the target sends back.
    type Reply: Item;
    /// The op types that either handler may push, as the queue lists them: one, a tuple, or `()`.
    type Sends: Ops;

    /// The handler, which runs on the request's target and returns the reply.
    fn answer(self, state: &mut Self::State<'_>, out: &mut Outbox<'_, Self::Sends>) -> Self::Reply;

    /// Runs on the PE that asked, with the next replies in the order of that PE's requests.
    fn receive(
        replies: &[Self::Reply],
        state: &mut Self::State<'_>,
        out: &mut Outbox<'_, Self::Sends>,
    );
}

/// Lists a [`Request`] in a queue's type, as in `Queue<Asking<Scale>>`.
#[derive(Debug)]
pub struct Asking<Q>(PhantomData<Q>);

impl<Q: Request> Asking<Q> {
    /// Passes the replies that have arrived to [`Request::receive`], in request order.
    fn receive_all(channels: &mut Channels, index: usize, state: &mut Q::State<'_>) {
        let size = size_of::<Q::Reply>();
        let mut lines = std::mem::take(&mut channels.all[index].replies);
        let mut out = Outbox::new(channels, index);
        let bytes = MERGE_BYTES.next_multiple_of(size);
        lines.resize(bytes.div_ceil(size_of::<CacheLine>()), CacheLine::zeroed());
        let scratch = &mut bytemuck::cast_slice_mut(&mut lines)[..bytes];
        while let Some(max) = out.next_quota()
            && let piece = &mut scratch[..max.saturating_mul(size).min(bytes)]
            && let count @ 1.. = out.channels.all[index].engine.merge_replies(piece)
        {
            out.channels.all[index].start_handler_clock();
            Q::receive(bytemuck::cast_slice(&scratch[..count * size]), state, &mut out);
            out.channels.all[index].stop_handler_clock();
            out.channels.spill.runtime.progress.note_progress();
        }
        channels.all[index].replies = lines;
    }
}

impl<Q: Request> OpType for Asking<Q> {
    type Pushed = Q;
    type State<'a> = Q::State<'a>;
    type Sends = Q::Sends;

    fn describe() -> Descriptor {
        describe_fixed::<Self, true>(ItemType::two_way::<Q, Q::Reply>())
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut Q::State<'_>) -> bool {
        // Answer requests before taking replies, because other PEs are waiting for the answers.
        let Some((mut buffer, first)) = channels.all[index].next_buffer() else {
            Self::receive_all(channels, index, state);
            return false;
        };
        let (mut out, mut next) = (Outbox::new(channels, index), first);
        while next < buffer.len()
            && let Some(max) = out.next_quota()
        {
            let end = next + max.min(buffer.len() - next);
            answer::<Q>(&mut buffer, next..end, state, &mut out);
            next = end;
        }
        channels.all[index].handled += (next - first) as u64;
        channels.all[index].put_back(buffer, next);
        next > first
    }
}

/// Answers these requests of a buffer. Kept out of line so that the compiler knows that the buffer
/// does not alias the state.
#[inline(never)]
fn answer<Q: Request>(
    buffer: &mut ReceiveBuffer,
    requests: Range<usize>,
    state: &mut Q::State<'_>,
    out: &mut Outbox<'_, Q::Sends>,
) {
    buffer.serve(requests, |request: Q| request.answer(state, out));
}

impl<Q: Request> FixedSize for Asking<Q> {
    const REPLIES: bool = true;
}
