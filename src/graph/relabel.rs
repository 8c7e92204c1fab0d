//! Assigns consecutive indices to the labels of an edge list, in the labels' order.

use super::labels::LabelStore;
use super::{Label, Labels, Layout, Spread};
use crate::containers::{Sorter, exchange};
use crate::rma::Team;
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
