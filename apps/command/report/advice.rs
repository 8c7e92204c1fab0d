//! Says which hops, buffer size and packing to set, if any.

use itertools::Itertools;

use super::panel::{Panel, commonest};
use crate::results::{Axis, Point, Row, Spread, Verdict};
use crate::units::{figure, rate, size};

/// The axes that the advice can set.
const SETTINGS: [Axis; 3] = [Axis::Hops, Axis::BufferBytes, Axis::Packing];
/// The axes whose defaults the library chooses for each job.
const SHAPE: [Axis; 2] = [Axis::Hops, Axis::BufferBytes];

/// The advice as a sentence, and perhaps an `export` line for a shell. The advice is to keep the
/// defaults unless another setting wins.
pub fn best_settings(panel: &Panel) -> Option<(String, Option<String>)> {
    let rows = commonest(panel.lead_rows(), Point::workload)?;
    let rated = Vec::from_iter(rows.into_iter().filter_map(|row| Some((row, row.rate()?))));
    let &(best, fastest) = rated.iter().max_by(|a, b| a.1.median.total_cmp(&b.1.median))?;
    // Raw modes have no hops or buffers to advise on.
    best.figures.buffer_bytes?;
    let beats =
        |other: Spread| fastest.over(other).doubted(panel.drift()).verdict() == Verdict::Above;
    let varies = |axis: &Axis| !rated.iter().map(|it| axis.of(&it.0.became())).all_equal();
    let varied = Vec::from_iter(SETTINGS.into_iter().filter(varies));
    let usual = rated.iter().find(|(row, _)| row.point.setting() == row.point.workload());
    let is_always_packed = rated.iter().all(|(row, _)| !row.point.packing.is_off());
    let fixed = Vec::from_iter(is_always_packed.then_some(Axis::Packing));
    let (tried, work) = (rated.len(), best.point.workload().situation());

    let reason = match usual {
        _ if varied.is_empty() => "Only one choice of hops and buffer size was tried".into(),
        Some(usual) if !beats(usual.1) => {
            format!("{work}, none of the {tried} settings tried clearly beats the defaults")
        }
        None if !rated.iter().any(|it| beats(it.1)) => {
            format!("{work}, none of the {tried} settings tried clearly beats another")
        }
        _ => {
            let level = match rated.iter().filter(|it| !beats(it.1)).count() - 1 {
                0 => String::new(),
                level => format!(" (tied with {level} more)"),
            };
            let against = usual.map_or("; the defaults were not tried".into(), |it| {
                format!(", {} times the defaults' rate", figure(fastest.median / it.1.median))
            });
            let moves = rate(fastest.median);
            let sentence =
                format!("{work}, the best of {tried} settings moves {moves}{level}{against}:");
            // Do not export what the best point left to the library: a job of another size needs
            // another value.
            let set =
                Vec::from_iter(varied.iter().copied().filter(|it| it.of(&best.point).is_some()));
            let set = if set.is_empty() { varied } else { set };
            return Some((sentence, export(best, &[set, fixed].concat())));
        }
    };
    if is_always_packed {
        return Some((format!("{reason}, so set only what all runs had:"), export(best, &fixed)));
    }
    let shown = if varied.is_empty() { &SHAPE[..] } else { &varied };
    let variables = usual.and_then(|it| export(it.0, shown));
    let more = if variables.is_some() { " Here the defaults came to:" } else { "" };
    Some((format!("{reason}, so set nothing.{more}"), variables))
}

/// An `export` line with the row's values on these axes of [`SETTINGS`].
fn export(row: &Row, axes: &[Axis]) -> Option<String> {
    let (hops, buffer) = row.figures.hops.zip(row.figures.buffer_bytes)?;
    let variable = |axis: &Axis| match axis {
        Axis::Hops => format!("WINDROW_HOPS={hops}"),
        Axis::Packing => format!("WINDROW_PACKING={}", row.point.packing.name()),
        _ => format!("WINDROW_BUFFER_BYTES={}", size(buffer).replace(" B", "").replace(' ', "")),
    };
    Some(format!("export {}", axes.iter().map(variable).join(" ")))
}
