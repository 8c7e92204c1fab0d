//! Ops of any serde type, and their replies. Each travels as the bytes of a [`BytesOp`].

use std::cell::Cell;
use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::{BytesOp, Has, HasBytes, Ops, Outbox, Queue, WithBytes};
use crate::Data;
use crate::conveyor::Item;
use crate::encoding::{decode, encode};
use crate::rma::Runtime;

/// An op of any serde type. List it as [`Typed`] in the queue's type, and send it with [`Queue::send`].
///
/// ```
/// use windrow::queue::{Message, Outbox, Queue, Typed};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Greet(String);
///
/// impl Message for Greet {
///     type State<'a> = Vec<String>;
///     type Sends = ();
///
///     fn apply(self, heard: &mut Vec<String>, _: &mut Outbox<()>) {
///         heard.push(self.0);
///     }
/// }
///
/// windrow::run_threads(3, |pe| {
///     let (mut queue, mut heard) = (Queue::<Typed<Greet>>::new(pe.world())?, Vec::new());
///     queue.send_to_all(&mut heard, &Greet(format!("from PE {}", pe.rank())));
///     queue.finish(&mut heard)?;
///     assert_eq!(heard.len(), 3);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// An op that cannot be encoded or decoded ends the job, or the [query](crate::Pe::query) if there is one.
pub trait Message: Data {
    /// The state that the handler works on. This may borrow for `'a`.
    type State<'a>: ?Sized;
    /// The op types that the handler may push, as the queue lists them: one, a tuple, or `()`.
    type Sends: Ops;

    /// The handler, which runs on the op's target. Push any further ops to `out`.
    fn apply(self, state: &mut Self::State<'_>, out: &mut Outbox<'_, Self::Sends>);
}

/// An op of any serde type that gets a reply. List it as both [`Asked`] and [`Answered`] in the
/// queue's type, and send it with [`Queue::ask`].
///
/// ```
/// use windrow::queue::{Answered, Asked, Question, Queue};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Shout(String);
///
/// impl Question for Shout {
///     type State<'a> = [String; 2];
///     type Reply = String;
///
///     fn answer(self, _: &mut [String; 2]) -> String {
///         self.0.to_uppercase()
///     }
///
///     fn receive(tag: usize, reply: String, replies: &mut [String; 2]) {
///         replies[tag] = reply;
///     }
/// }
///
/// windrow::run_threads(2, |pe| {
///     let mut queue = Queue::<(Asked<Shout>, Answered<Shout>)>::new(pe.world())?;
///     let mut replies = Default::default();
///     queue.ask(&mut replies, 1, 0, &Shout("wind".into()));
///     queue.ask(&mut replies, 0, 1, &Shout("row".into()));
///     queue.finish(&mut replies)?;
///     assert_eq!(replies, ["WIND", "ROW"]);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub trait Question: Data {
    /// The state that both handlers work on. This may borrow for `'a`.
    type State<'a>: ?Sized;
    /// What the target sends back.
    type Reply: Data;

    /// Makes the reply, on the op's target.
    fn answer(self, state: &mut Self::State<'_>) -> Self::Reply;

    /// Takes the reply, on the PE that asked. `tag` is what that PE gave to [`Queue::ask`]. Replies from
    /// one target come in order, but replies from different targets may not.
    fn receive(tag: usize, reply: Self::Reply, state: &mut Self::State<'_>);
}

/// Lists a [`Message`] in a queue's type, as in `Queue<Typed<Greet>>`.
pub type Typed<M> = WithBytes<Envelope<M, 0>>;
/// Lists a [`Question`] in a queue's type, as in `Queue<(Asked<Shout>, Answered<Shout>)>`.
pub type Asked<Q> = WithBytes<Envelope<Q, 1>>;
/// Lists the replies to a [`Question`] in a queue's type, beside [`Asked`].
pub type Answered<Q> = WithBytes<Envelope<Q, 2>>;

/// The empty op that carries the bytes of a `T`. Users cannot name this type.
pub struct Envelope<T, const ROLE: u8>(PhantomData<fn(T)>);

impl<T, const ROLE: u8> Clone for Envelope<T, ROLE> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const ROLE: u8> Copy for Envelope<T, ROLE> {}

#[allow(unsafe_code)]
// SAFETY: the type has no bytes, and its one value is valid.
unsafe impl<T, const ROLE: u8> Zeroable for Envelope<T, ROLE> {}
#[allow(unsafe_code)]
// SAFETY: the type has no bytes, so it has no padding and no invalid pattern of bits.
unsafe impl<T: 'static, const ROLE: u8> Pod for Envelope<T, ROLE> {}

thread_local! {
    /// A buffer for encoding. Taking it leaves an empty one, so a handler may encode meanwhile.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[track_caller]
fn encoded(runtime: &Runtime, value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = SCRATCH.take();
    encode(value, &mut bytes).unwrap_or_else(|error| runtime.pe_state.raise(error));
    bytes
}

fn recycle(mut bytes: Vec<u8>) {
    bytes.clear();
    bytes.shrink_to(64 << 10);
    SCRATCH.set(bytes);
}

fn decoded<T: Data>(runtime: &Runtime, bytes: &[u8]) -> T {
    decode(bytes).unwrap_or_else(|error| runtime.pe_state.raise(error))
}

impl<M: Message> BytesOp for Envelope<M, 0> {
    type State<'a> = M::State<'a>;
    type Sends = M::Sends;

    fn apply(self, bytes: &[u8], state: &mut M::State<'_>, out: &mut Outbox<'_, M::Sends>) {
        decoded::<M>(out.runtime(), bytes).apply(state, out);
    }
}

impl<Q: Question> BytesOp for Envelope<Q, 1> {
    type State<'a> = Q::State<'a>;
    type Sends = Answered<Q>;

    fn apply(self, bytes: &[u8], state: &mut Q::State<'_>, out: &mut Outbox<'_, Answered<Q>>) {
        let (origin, tag, question) = decoded::<(usize, usize, Q)>(out.runtime(), bytes);
        let reply = encoded(out.runtime(), &(tag, question.answer(state)));
        out.push_bytes(origin, Envelope::<Q, 2>::zeroed(), &reply);
        recycle(reply);
    }
}

impl<Q: Question> BytesOp for Envelope<Q, 2> {
    type State<'a> = Q::State<'a>;
    type Sends = ();

    fn apply(self, bytes: &[u8], state: &mut Q::State<'_>, out: &mut Outbox<'_, ()>) {
        let (tag, reply) = decoded(out.runtime(), bytes);
        Q::receive(tag, reply, state);
    }
}

impl<L: Ops> Queue<'_, L> {
    /// As [`Queue::push`], for an op of any serde type.
    #[track_caller]
    pub fn send<M: Message, At>(&mut self, state: &mut L::State<'_>, destination: usize, op: &M)
    where
        L: HasBytes<Envelope<M, 0>, At>,
    {
        let bytes = encoded(&self.team.runtime, op);
        self.push_bytes(state, destination, Envelope::zeroed(), &bytes);
        recycle(bytes);
    }

    /// Sends an op of any serde type to every PE of the team, this PE included.
    #[track_caller]
    pub fn send_to_all<M: Message, At>(&mut self, state: &mut L::State<'_>, op: &M)
    where
        L: HasBytes<Envelope<M, 0>, At>,
    {
        let bytes = encoded(&self.team.runtime, op);
        self.everyone().for_each(|rank| self.push_bytes(state, rank, Envelope::zeroed(), &bytes));
        recycle(bytes);
    }

    /// Pushes a plain op to every PE of the team, this PE included.
    #[track_caller]
    pub fn push_to_all<O: Item, At>(&mut self, state: &mut L::State<'_>, op: O)
    where
        L: Has<O, At>,
    {
        self.push_all(state, self.everyone().map(|rank| (rank, op)));
    }

    /// Sends a question. [`Question::receive`] gets the reply with `tag`, at the latest in
    /// [`Queue::finish`].
    #[track_caller]
    pub fn ask<Q: Question, At>(
        &mut self,
        state: &mut L::State<'_>,
        destination: usize,
        tag: usize,
        question: &Q,
    ) where
        L: HasBytes<Envelope<Q, 1>, At>,
    {
        let bytes = encoded(&self.team.runtime, &(self.team.rank(), tag, question));
        self.push_bytes(state, destination, Envelope::zeroed(), &bytes);
        recycle(bytes);
    }

    /// All ranks, from this PE's on, so that the PEs do not all begin with the same target.
    fn everyone(&self) -> impl Iterator<Item = usize> + use<L> {
        (self.team.rank()..self.team.size()).chain(0..self.team.rank())
    }
}

impl<L: Ops> Outbox<'_, L> {
    /// As [`Outbox::push`], for an op of any serde type.
    #[track_caller]
    pub fn send<M: Message, At>(&mut self, destination: usize, op: &M)
    where
        L: HasBytes<Envelope<M, 0>, At>,
    {
        let bytes = encoded(self.runtime(), op);
        self.push_bytes(destination, Envelope::zeroed(), &bytes);
        recycle(bytes);
    }
}
