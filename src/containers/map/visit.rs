//! [`Map::visit`], which runs the program's code on the owners of keys.

use std::borrow::Borrow;
use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use serde::Serialize;

use super::Map;
use super::owner;
use crate::containers::stream::{Fields, agree_on_type, append_fields};
use crate::encoding::{decode, encode};
use crate::queue::{BytesOp, Options, Outbox, WithBytes};
use crate::rma::Team;
use crate::{Data, Error, Queue, Result};

impl<K: Data + Eq, V: Data> Map<'_, K, V> {
    /// Collective: for each `(key, argument)` of any PE, calls `visitor` on the key's owner. The visitor gets
    /// the key, its value if it has one, and the argument. It may send further visits, which are all made
    /// before this call returns.
    ///
    /// ```
    /// use windrow::containers::Map;
    ///
    /// windrow::run_threads(2, |pe| {
    ///     let mut boss = Map::<String, String>::new(pe.world())?;
    ///     boss.insert("Cy", "Bo".into());
    ///     boss.insert("Bo", "Ada".into());
    ///     let mut steps_to_top = 0;
    ///     boss.visit([("Cy".to_string(), 0_u64)], |_, boss, steps, visits| match boss {
    ///         Some(boss) => visits.send(boss, steps + 1),
    ///         None => steps_to_top += steps,
    ///     })?;
    ///     assert_eq!(pe.world().sum(steps_to_top)?, 2 + 2);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    ///
    /// The visitor may change a value, may borrow local state, and must make no collective call. To add or
    /// remove a key, use [`Visits::insert`] or [`Visits::remove`].
    #[track_caller]
    pub fn visit<A: Data>(
        &mut self,
        visits: impl IntoIterator<Item = (impl Borrow<K>, A)>,
        mut visitor: impl FnMut(&K, Option<&mut V>, A, &mut Visits<'_, '_, K, V, A>),
    ) -> Result<()> {
        let (team, _caller) = (self.stream.team, self.stream.team.enter_as("visits keys"));
        self.finish()?;
        agree_on_type::<A>(team, "visits with a")?;
        let mut queue =
            Queue::<WithBytes<Visit>>::with_options(team, Options::new().name("visit"))?;
        let (mut inner, mut outer) = (VisitEncoder::default(), VisitEncoder::default());
        let mut handler = |bytes: &[u8], out: &mut Outbox<'_, WithBytes<Visit>>| {
            let mut fields = Fields(bytes);
            let pairs = std::iter::from_fn(|| Some((fields.next()?, fields.next()?)));
            let handled = self.shard.look_up(pairs, |mut place, argument| {
                let mut visits =
                    Visits { out, team, encoder: &mut inner, change: None, types: PhantomData };
                let (key, value) = place.key_and_value();
                visitor(key, value, decode(argument)?, &mut visits);
                match visits.change {
                    None => Ok(()),
                    Some(None) => place.remove(),
                    Some(Some(new)) => place.insert(new).map(drop),
                }
            });
            inner.error = inner.error.take().or(handled.err());
        };
        for (key, argument) in visits {
            if let Some((rank, bytes)) = outer.encode(team, key.borrow(), &argument) {
                queue.push_bytes(&mut handler, rank, Visit, bytes);
            }
        }
        queue.finish(&mut handler)?;
        team.agree(outer.error.or(inner.error).map_or(Ok(()), Err))
    }
}

/// The bytes are two fields: a key and an argument.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Visit;

impl BytesOp for Visit {
    type State<'a> = dyn FnMut(&[u8], &mut Outbox<'_, WithBytes<Visit>>) + 'a;
    type Sends = WithBytes<Visit>;

    fn apply(self, bytes: &[u8], handler: &mut Self::State<'_>, out: &mut Outbox<'_, Self::Sends>) {
        handler(bytes, out);
    }
}

#[derive(Default)]
struct VisitEncoder {
    field: Vec<u8>,
    visit: Vec<u8>,
    /// The first error of this PE.
    error: Option<Error>,
}

impl VisitEncoder {
    /// The rank and the bytes of a visit. After an error, there are no more visits.
    fn encode(
        &mut self,
        team: &Team,
        key: &(impl Serialize + ?Sized),
        argument: &impl Serialize,
    ) -> Option<(usize, &[u8])> {
        self.visit.clear();
        let rank =
            self.error.take().map_or_else(|| owner(team, key, &mut self.field), Err).and_then(
                |rank| {
                    append_fields(&mut self.visit, [&self.field]);
                    encode(argument, &mut self.field)?;
                    append_fields(&mut self.visit, [&self.field]);
                    Ok(rank)
                },
            );
        Some((rank.map_err(|error| self.error = Some(error)).ok()?, &self.visit))
    }
}

/// What a visitor of [`Map::visit`] can do besides changing the value that it is given.
pub struct Visits<'a, 'b, K, V, A> {
    out: &'a mut Outbox<'b, WithBytes<Visit>>,
    team: &'a Team,
    encoder: &'a mut VisitEncoder,
    /// The visited key's new value, or `Some(None)` to remove the key.
    change: Option<Option<V>>,
    types: PhantomData<fn(K, A)>,
}

opaque_debug!([K, V, A] Visits<'_, '_, K, V, A>);

impl<K: Data, V, A: Data> Visits<'_, '_, K, V, A> {
    /// Sends a further visit.
    pub fn send<Q: Serialize + ?Sized>(&mut self, key: &Q, argument: A)
    where
        K: Borrow<Q>,
    {
        if let Some((rank, bytes)) = self.encoder.encode(self.team, key, &argument) {
            self.out.push_bytes(rank, Visit, bytes);
        }
    }

    /// Gives the visited key this value, once the visitor has returned.
    pub fn insert(&mut self, value: V) {
        self.change = Some(Some(value));
    }

    /// Removes the visited key, once the visitor has returned.
    pub fn remove(&mut self) {
        self.change = Some(None);
    }
}
