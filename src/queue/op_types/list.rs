//! Lists of op types, and finding a type in one at compile time.

use std::marker::PhantomData;

use super::{BytesOp, FixedSize, OpType, WithBytes};
use crate::conveyor::Item;
use crate::queue::channel::{Channels, Descriptor};

/// A list of op types that all work on the same state: one type, a tuple of up to 12, or `()`.
///
/// Each is an [`Op`](super::Op), or a type in [`Asking`](super::Asking), [`WithBytes`] or
/// [`Combining`](crate::queue::Combining).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an op type, or a tuple of op types with one state",
    note = "list an `Op` as it is, a `BytesOp` as `WithBytes<_>`, and a `Request` as `Asking<_>`"
)]
pub trait Ops: 'static {
    /// The state that the handlers borrow.
    type State<'a>: ?Sized;
    #[doc(hidden)]
    type List: for<'a> List<State<'a> = Self::State<'a>>;
}

/// A list of op types that has the type `O`. `At` is the position of `O`, which the compiler
/// infers.
#[diagnostic::on_unimplemented(
    message = "`{O}` is not among the op types `{Self}`",
    note = "list the op type in the queue's type; if a handler pushes the op, also list it in the `Sends` of that handler's op type"
)]
pub trait Has<O: Item, At>: Ops {
    #[doc(hidden)]
    type Kind: FixedSize<Pushed = O>;
    #[doc(hidden)]
    const INDEX: usize;
}

/// As [`Has`], for a list with `WithBytes<O>`.
#[diagnostic::on_unimplemented(message = "`WithBytes<{O}>` is not among the op types `{Self}`")]
pub trait HasBytes<O, At>: Ops {
    #[doc(hidden)]
    const INDEX: usize;
}

#[diagnostic::do_not_recommend]
impl<O: Item, At, L: Ops<List: Find<O, At, Kind: FixedSize<Pushed = O>>>> Has<O, At> for L {
    type Kind = <L::List as Find<O, At>>::Kind;
    const INDEX: usize = <L::List as Find<O, At>>::INDEX;
}

#[diagnostic::do_not_recommend]
impl<O: BytesOp, At, L: Ops<List: Find<WithBytes<O>, At>>> HasBytes<O, At> for L {
    const INDEX: usize = <L::List as Find<WithBytes<O>, At>>::INDEX;
}

/// A list of op types as nested pairs, `(A, (B, ()))`, which traits can recurse over.
pub trait List {
    type State<'a>: ?Sized;

    /// Appends the descriptor of each op type, in order.
    fn describe(all: &mut Vec<Descriptor>);
    /// Calls [`OpType::serve`] once for each op type; the first type's channel is at `index`.
    /// Returns whether any op was handled.
    fn serve(channels: &mut Channels, index: usize, state: &mut Self::State<'_>) -> bool;
}

impl List for () {
    type State<'a> = ();

    fn describe(_: &mut Vec<Descriptor>) {}
    fn serve(_: &mut Channels, _: usize, (): &mut ()) -> bool {
        false
    }
}

impl<K: OpType> List for (K, ()) {
    type State<'a> = K::State<'a>;

    fn describe(all: &mut Vec<Descriptor>) {
        all.push(K::describe());
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut K::State<'_>) -> bool {
        K::serve(channels, index, state)
    }
}

impl<K: OpType, Next, Rest> List for (K, (Next, Rest))
where
    (Next, Rest): for<'a> List<State<'a> = K::State<'a>>,
{
    type State<'a> = K::State<'a>;

    fn describe(all: &mut Vec<Descriptor>) {
        <(K, ())>::describe(all);
        <(Next, Rest)>::describe(all);
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut K::State<'_>) -> bool {
        K::serve(channels, index, state) | <(Next, Rest)>::serve(channels, index + 1, state)
    }
}

/// The descriptors of the op types in `L`, in order.
pub(crate) fn describe_all<L: Ops>() -> Vec<Descriptor> {
    let mut all = Vec::new();
    L::List::describe(&mut all);
    all
}

/// The position of a list's head.
pub struct First;
/// The position in a list of what is at `At` in the list's tail.
pub struct After<At>(PhantomData<At>);

/// Finds the entry that takes pushes of `O`. The position `At` keeps the two impls from
/// overlapping.
pub trait Find<O, At> {
    type Kind;
    const INDEX: usize;
}

impl<O, K: OpType<Pushed = O>, Rest> Find<O, First> for (K, Rest) {
    type Kind = K;
    const INDEX: usize = 0;
}

impl<O, At, K, Rest: Find<O, At>> Find<O, After<At>> for (K, Rest) {
    type Kind = Rest::Kind;
    const INDEX: usize = Rest::INDEX + 1;
}

impl Ops for () {
    type State<'a> = ();
    type List = ();
}

#[diagnostic::do_not_recommend]
impl<K: OpType> Ops for K {
    type State<'a> = K::State<'a>;
    type List = (K, ());
}

/// Implements [`Ops`] for tuples of every length up to the number of names.
macro_rules! tuples {
    (@list) => { () };
    (@list $first:ident $($rest:ident)*) => { ($first, tuples!(@list $($rest)*)) };
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: OpType, $($rest),*> Ops for ($first, $($rest),*)
        where
            $($rest: for<'a> OpType<State<'a> = $first::State<'a>>),*
        {
            type State<'a> = $first::State<'a>;
            type List = tuples!(@list $first $($rest)*);
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
