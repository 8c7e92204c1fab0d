//! A distributed array of any serde type.

use super::finish::Updates;
use super::map::Merge;
use super::stream::{Fields, Stream, exchange};
use super::{Layout, Spread};
use crate::encoding::{decode, encode};
use crate::rma::Team;
use crate::{Data, Error, ErrorKind, Result};

/// An array whose elements are spread over a team by a [`Layout`]. It follows the rules of a
/// [`Map`](super::Map), with indices for keys.
///
/// ```
/// use windrow::containers::{Array, Layout};
///
/// windrow::run_threads(3, |pe| {
///     let layout = Layout::cyclic(pe.world(), 4);
///     let mut array = Array::with_merge(pe.world(), layout, 1_u64, |old, new| *old += new)?;
///     array.update(2, 10);
///     array.scan(|before, own| before + own)?;
///     assert_eq!(array.gather([3, 0, 1])?, [34, 1, 2]);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// An index out of range is an error of the next collective call, on every PE.
pub struct Array<'a, T> {
    stream: Stream<'a>,
    layout: Layout,
    elements: Vec<T>,
    merge: Merge<'a, T>,
    /// The encoding of the update that is being sent.
    field: Vec<u8>,
}

opaque_debug!([T] Array<'_, T>, |this| layout: this.layout);

impl<'a, T: Data + Clone> Array<'a, T> {
    /// Collective: an array of copies of `value`, in which [`Array::update`] replaces an element.
    #[track_caller]
    pub fn new(team: &'a Team, layout: Layout, value: T) -> Result<Self> {
        Self::with_merge(team, layout, value, |old, new| *old = new)
    }

    /// Collective: an array of copies of `value`, with a function for [`Array::update`].
    #[track_caller]
    pub fn with_merge(
        team: &'a Team,
        layout: Layout,
        value: T,
        merge: impl FnMut(&mut T, T) + 'a,
    ) -> Result<Self> {
        let _caller = team.enter_as("makes a container");
        layout.check(team)?;
        let bytes = (layout.max_local_len() as u64).saturating_mul(size_of::<T>() as u64);
        team.agree(team.check_memory(&format!("an array of {}", layout.len()), bytes))?;
        let (stream, elements) =
            (Stream::new::<Self>(team, "container")?, vec![value; layout.local_len()]);
        Ok(Self { stream, layout, elements, merge: Box::new(merge), field: Vec::new() })
    }

    /// Which PE has which index.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Sets an element.
    pub fn set(&mut self, index: u64, value: T) {
        self.send(index, false, value);
    }

    /// Merges a value into an element.
    pub fn update(&mut self, index: u64, value: T) {
        self.send(index, true, value);
    }

    /// Collective: as [`Map::finish`](super::Map::finish).
    #[track_caller]
    pub fn finish(&mut self) -> Result<()> {
        let _caller = self.stream.team.enter_as("completes a container's updates");
        self.stream.finish(&mut |_, fields, _| apply(&mut self.elements, &mut self.merge, fields))
    }

    /// Collective: as [`Map::reset`](super::Map::reset).
    #[track_caller]
    pub fn reset(&mut self) -> Result<()> {
        self.stream.reset()
    }

    /// Collective: the element at each of this PE's `indices`, in order.
    #[track_caller]
    pub fn gather(&mut self, indices: impl IntoIterator<Item = u64>) -> Result<Vec<T>> {
        let _caller = self.stream.team.enter_as("gathers elements");
        self.finish()?;
        let places = indices.into_iter().map(|index| locate(self.layout, index));
        self.stream.fetch(places, |offset, replies| replies.push(&self.elements[offset]))
    }

    /// Collective: this PE's elements, by offset.
    #[track_caller]
    pub fn local(&mut self) -> Result<&mut [T]> {
        self.finish().map(|()| &mut self.elements[..])
    }

    /// Collective: an inclusive scan in order of index. Each element becomes `combine` of the elements before
    /// it and of itself. `combine` must be associative, and need not be commutative.
    #[track_caller]
    pub fn scan(&mut self, combine: impl Fn(&T, &T) -> T) -> Result<()> {
        let (team, _caller) = (self.stream.team, self.stream.team.enter_as("scans an array"));
        self.finish()?;
        let blocks = Layout::new(team, self.layout.len(), Spread::Block);
        let mut block = redistribute(team, self.elements.clone(), self.layout, blocks)?;
        (1..block.len()).for_each(|at| block[at] = combine(&block[at - 1], &block[at]));
        let totals =
            team.collect_values(&block.last().cloned())?.into_iter().take(team.rank()).flatten();
        if let Some(before) = totals.reduce(|before, next| combine(&before, &next)) {
            block.iter_mut().for_each(|element| *element = combine(&before, element));
        }
        redistribute(team, block, blocks, self.layout).map(|elements| self.elements = elements)
    }

    fn send(&mut self, index: u64, merges: bool, value: T) {
        let Self { stream, layout, elements, merge, field } = self;
        let rank = locate(*layout, index)
            .and_then(|(rank, offset)| encode(&(offset, merges, value), field).map(|()| rank));
        if let Some(rank) = stream.check(rank) {
            stream.push(rank, [field], &mut |_, fields, _| apply(elements, merge, fields));
        }
    }
}

fn locate(layout: Layout, index: u64) -> Result<(usize, usize)> {
    let refusal = || {
        Error::new(ErrorKind::Input, format!("an array of {} has no index {index}", layout.len()))
    };
    (index < layout.len()).then(|| layout.locate(index)).ok_or_else(refusal)
}

fn apply<T: Data>(elements: &mut [T], merge: &mut Merge<'_, T>, updates: Fields<'_>) -> Result<()> {
    for update in updates {
        match decode::<(usize, bool, T)>(update)? {
            (offset, true, value) => merge(&mut elements[offset], value),
            (offset, false, value) => elements[offset] = value,
        }
    }
    Ok(())
}

/// Collective: moves the elements of one layout to their places in another.
fn redistribute<T: Data>(
    team: &Team,
    elements: Vec<T>,
    from: Layout,
    to: Layout,
) -> Result<Vec<T>> {
    if from.is_same(&to) {
        return Ok(elements);
    }
    let mut moved = Vec::from_iter((0..to.local_len()).map(|_| None));
    let items = from.local_indices().map(|index| to.locate(index)).zip(elements);
    let items = items.map(|((rank, offset), element)| (rank, (offset, element)));
    exchange(team, items, |_, (offset, element): (usize, T)| moved[offset] = Some(element))?;
    Ok(moved.into_iter().flatten().collect())
}

impl<T: Data + Clone> Updates for Array<'_, T> {
    fn serve(&mut self) {
        self.stream.serve(&mut |_, fields, _| apply(&mut self.elements, &mut self.merge, fields));
    }

    fn complete(&mut self) -> Result<()> {
        self.finish()
    }
}
