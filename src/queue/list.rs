//! Lists of op types, and finding a type in one at compile time.

use std::marker::PhantomData;

use super::channels::Channels;
use super::kind::{Description, Fixed, Kind, Name};
use super::{BytesOp, WithBytes};
use crate::conveyor::Item;

/// The most op types in a list.
pub(super) const MOST_TYPES: usize = 12;

/// A list of op types that all work on the same state: one type, a tuple of up to 12, or `()`.
///
/// Each is an [`Op`](super::Op), or a type in [`Asking`](super::Asking), [`WithBytes`] or
/// [`Combining`](super::Combining).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an op type, or a tuple of op types with one state",
    note = "list an `Op` as it is, a `BytesOp` as `WithBytes<_>`, and a `Request` as `Asking<_>`"
)]
pub trait Ops: 'static {
    /// The state that the handlers are lent.
    type State<'a>: ?Sized;
    #[doc(hidden)]
    type List: for<'a> List<State<'a> = Self::State<'a>>;
}

/// A list of op types that has the type `O`. `At` is its place, which the compiler works out.
#[diagnostic::on_unimplemented(
    message = "`{O}` is not among the op types `{Self}`",
    note = "list it in the queue's type; for a handler to push it, also in that op's `Sends`"
)]
pub trait Has<O: Item, At>: Ops {
    #[doc(hidden)]
    type Kind: Fixed<Pushed = O>;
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
impl<O: Item, At, L: Ops<List: Find<O, At, Kind: Fixed<Pushed = O>>>> Has<O, At> for L {
    type Kind = <L::List as Find<O, At>>::Kind;
    const INDEX: usize = <L::List as Find<O, At>>::INDEX;
}

#[diagnostic::do_not_recommend]
impl<O: BytesOp, At, L: Ops<List: Find<WithBytes<O>, At>>> HasBytes<O, At> for L {
    const INDEX: usize = <L::List as Find<WithBytes<O>, At>>::INDEX;
}

/// A list as nested pairs: `(A, (B, ()))`.
pub trait List {
    type State<'a>: ?Sized;

    fn names(all: &mut Vec<Name>);
    fn describe(all: &mut Vec<Description>);
    /// Serves each op type once; the first has the channel at `index`. False if none had work.
    fn serve(channels: &mut Channels, index: usize, state: &mut Self::State<'_>) -> bool;
}

impl List for () {
    type State<'a> = ();

    fn names(_: &mut Vec<Name>) {}
    fn describe(_: &mut Vec<Description>) {}
    fn serve(_: &mut Channels, _: usize, (): &mut ()) -> bool {
        false
    }
}

impl<K: Kind> List for (K, ()) {
    type State<'a> = K::State<'a>;

    fn names(all: &mut Vec<Name>) {
        all.push(Name::of::<K>());
    }

    fn describe(all: &mut Vec<Description>) {
        all.push(K::describe());
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut K::State<'_>) -> bool {
        K::serve(channels, index, state)
    }
}

impl<K: Kind, Next, Rest> List for (K, (Next, Rest))
where
    (Next, Rest): for<'a> List<State<'a> = K::State<'a>>,
{
    type State<'a> = K::State<'a>;

    fn names(all: &mut Vec<Name>) {
        <(K, ())>::names(all);
        <(Next, Rest)>::names(all);
    }

    fn describe(all: &mut Vec<Description>) {
        <(K, ())>::describe(all);
        <(Next, Rest)>::describe(all);
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut K::State<'_>) -> bool {
        K::serve(channels, index, state) | <(Next, Rest)>::serve(channels, index + 1, state)
    }
}

pub(super) fn names<L: Ops>() -> Vec<Name> {
    let mut all = Vec::new();
    L::List::names(&mut all);
    all
}

pub struct First;
pub struct After<At>(PhantomData<At>);

pub trait Find<O, At> {
    type Kind;
    const INDEX: usize;
}

impl<O, K: Kind<Pushed = O>, Rest> Find<O, First> for (K, Rest) {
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
impl<K: Kind> Ops for K {
    type State<'a> = K::State<'a>;
    type List = (K, ());
}

macro_rules! tuples {
    (@list) => { () };
    (@list $first:ident $($rest:ident)*) => { ($first, tuples!(@list $($rest)*)) };
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Kind, $($rest),*> Ops for ($first, $($rest),*)
        where
            $($rest: for<'a> Kind<State<'a> = $first::State<'a>>),*
        {
            type State<'a> = $first::State<'a>;
            type List = tuples!(@list $first $($rest)*);
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
