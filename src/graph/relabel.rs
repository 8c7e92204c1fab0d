//! Assigns consecutive indices to the labels of an edge list, in the labels' order.

use super::labels::LabelStore;
use super::{Label, Labels, Layout, Spread};
use crate::containers::{Sorter, exchange};
use crate::rma::{Reduce, Team};
use crate::{Conveyor, Result};

/// Collective: numbers the distinct labels of all PEs. `seen` holds this PE's labels, without
/// duplicates. `spread` chooses a spread from the number of vertices and the index of each label in `seen`.
///
/// Returns the index of each label in `seen`, the layout of the vertices, and the vertices' labels.
pub(super) fn relabel(
    team: &Team,
    seen: Vec<Label<'static>>,
    spread: impl FnOnce(u64, &[u64]) -> Result<Spread>,
) -> Result<(Vec<u64>, Layout, Labels)> {
    let mut indices = vec![0; seen.len()];
    let places = (0..).map(|position| [team.rank() as u32, position]);
    let sorted = Sorter::new(team)
        .by(seen.into_iter().zip(places).collect(), |one, other| one.0.cmp(&other.0))?;

    // The copies of a label may straddle PEs. The first of those PEs numbers the label.
    let lasts = team.collect_values(&sorted.last().map(|(label, _)| label.clone()))?;
    let previous = lasts.into_iter().take(team.rank()).flatten().last();
    let is_repeat = sorted.first().is_some_and(|(label, _)| Some(label) == previous.as_ref());
    let runs = || sorted.chunk_by(|one, other| one.0 == other.0);
    let (before, count) = team.prefix_sum(runs().count() as u64 - u64::from(is_repeat))?;
    let answers = runs().zip(before - u64::from(is_repeat)..).flat_map(|(run, index)| {
        run.iter().map(move |&(_, [rank, position])| (rank as usize, [position.into(), index]))
    });
    Conveyor::<[u64; 2]>::new(team)?.exchange(answers, |batch| {
        batch.iter().for_each(|&[position, index]| indices[position as usize] = index);
    })?;

    let layout = Layout::new(team, count, spread(count, &indices)?);
    let mut distinct = sorted;
    distinct.dedup_by(|one, other| one.0 == other.0);
    let places = (before..).map(|index| layout.locate(index));
    let labels = distinct.into_iter().skip(is_repeat.into()).zip(places);
    let mut own = vec![Label::Number(0); layout.local_len()];
    let labels = labels.map(|((label, _), (rank, offset))| (rank, (offset, label)));
    exchange(team, labels, |_, (offset, label): (usize, Label<'static>)| own[offset] = label)?;
    Ok((indices, layout, Labels(LabelStore::Listed(layout, own))))
}

/// A set of numbers, as a bit for each.
pub(super) struct Marks(Vec<u64>);

impl Marks {
    #[inline(always)]
    pub fn insert(&mut self, number: usize) {
        self.0[number / 64] |= 1 << (number % 64);
    }
}

/// The quick way to number vertices whose labels are small numbers: every PE has a bit for each such number, and a
/// vertex's index is the count of set bits before its own.
pub(super) struct Ranking {
    /// For each 64 numbers, their bits and the count of set bits before them. The last word has no bits.
    words: Vec<[u64; 2]>,
}

impl Ranking {
    /// Collective. `mark` marks this PE's labels, which are at most `bound`. Returns `None` if the bits would take much
    /// memory beside the `edges` of a PE.
    pub fn new(
        team: &Team,
        bound: u64,
        edges: u64,
        mark: impl FnOnce(&mut Marks),
    ) -> Result<Option<Self>> {
        let len = team.max(bound)? / 64 + 2;
        if len > 1024 + team.sum(edges)? / team.size() as u64 / 4 {
            return Ok(None);
        }
        let (mut marks, mut count) = (Marks(vec![0; len as usize]), 0);
        mark(&mut marks);
        team.reduce(Reduce::Or, &mut marks.0)?;
        let word = |bits: u64| {
            count += u64::from(bits.count_ones());
            [bits, count - u64::from(bits.count_ones())]
        };
        Ok(Some(Self { words: marks.0.into_iter().map(word).collect() }))
    }

    /// The number of vertices.
    pub fn len(&self) -> u64 {
        self.words[self.words.len() - 1][1]
    }

    #[inline(always)]
    pub fn index(&self, number: usize) -> u64 {
        let [bits, before] = self.words[number / 64];
        before + u64::from((bits & !(u64::MAX << (number % 64))).count_ones())
    }

    pub fn labels(&self, layout: Layout) -> Labels {
        let label = |index: u64| {
            let word = self.words.partition_point(|&[_, before]| before <= index) - 1;
            let [bits, before] = self.words[word];
            let bits = (before..index).fold(bits, |bits, _| bits & (bits - 1));
            Label::Number(64 * word as u64 + u64::from(bits.trailing_zeros()))
        };
        Labels(LabelStore::Listed(layout, layout.local_indices().map(label).collect()))
    }
}
