//! Plain ops, which have a fixed size and get no reply: the [`Op`] trait, and how a queue runs its
//! handler.

use super::{FixedSize, OpType, Ops, Outbox, describe_fixed};
use crate::conveyor::{Item, ItemType};
use crate::queue::channel::{Channels, Descriptor};

/// A fixed-size struct of plain data, with a handler that runs on the PE that the op is pushed to.
///
/// ```
/// use windrow::queue::{Op, Outbox, Queue};
///
/// windrow::plain_data! {
///     /// Goes round the ranks until it has no hops left.
///     struct Token(u32);
/// }
///
/// struct Ring<'a> {
///     next: usize,
///     seen: &'a mut Vec<u32>,
/// }
///
/// impl Op for Token {
///     type State<'a> = Ring<'a>;
///     type Sends = Token;
///
///     fn apply(self, ring: &mut Ring, out: &mut Outbox<Token>) {
///         ring.seen.push(self.0);
///         if self.0 > 0 {
///             out.push(ring.next, Token(self.0 - 1));
///         }
///     }
/// }
///
/// let seen = windrow::run_threads(3, |pe| {
///     let mut seen = Vec::new();
///     let mut ring = Ring { next: (pe.rank() + 1) % 3, seen: &mut seen };
///     let mut queue = Queue::<Token>::new(pe.world())?;
///     if pe.rank() == 0 {
///         queue.push(&mut ring, 0, Token(4));
///     }
///     queue.finish(&mut ring)?;
///     Ok(seen)
/// })?;
/// assert_eq!(seen, [vec![4, 1], vec![3, 0], vec![2]]);
/// # windrow::Result::Ok(())
/// ```
///
/// An op that points into its sender's memory, or has padding, is not plain data:
///
/// ```compile_fail,E0277
/// # use windrow::queue::{Op, Outbox};
/// #[derive(Clone, Copy)]
/// struct Greet(&'static str);
///
/// impl Op for Greet {
///     type State<'a> = ();
///     type Sends = ();
///     fn apply(self, _: &mut (), _: &mut Outbox<()>) {}
/// }
/// ```
pub trait Op: Item {
    /// The state that the handler works on. This may borrow for `'a`.
    type State<'a>: ?Sized;
    /// The op types that the handler may push, as the queue lists them: one, a tuple, or `()`.
    type Sends: Ops;

    /// The handler, which runs on the op's target. Push any further ops to `out`.
    fn apply(self, state: &mut Self::State<'_>, out: &mut Outbox<'_, Self::Sends>);

    /// Applies ops that arrived together, in order. Override this to
    /// [prefetch](crate::conveyor::prefetch).
    #[inline]
    fn apply_all(ops: &[Self], state: &mut Self::State<'_>, out: &mut Outbox<'_, Self::Sends>) {
        ops.iter().for_each(|op| op.apply(state, out));
    }
}

#[diagnostic::do_not_recommend]
impl<O: Op> OpType for O {
    type Pushed = O;
    type State<'a> = <O as Op>::State<'a>;
    type Sends = <O as Op>::Sends;

    fn describe() -> Descriptor {
        describe_fixed::<O, false>(ItemType::one_way::<O>())
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut <O as Op>::State<'_>) -> bool {
        let Some((buffer, first)) = channels.all[index].next_buffer() else { return false };
        let (mut out, mut next) = (Outbox::new(channels, index), first);
        while next < buffer.len()
            && let Some(max) = out.next_quota()
        {
            let ops = &buffer.items::<O>()[next..][..max.min(buffer.len() - next)];
            O::apply_all(ops, state, &mut out);
            next += ops.len();
        }
        channels.all[index].handled += (next - first) as u64;
        channels.all[index].put_back(buffer, next);
        next > first
    }
}

impl<O: Op> FixedSize for O {}
