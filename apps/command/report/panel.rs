//! Picks the rows that belong together: in one plot, or in one comparison.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::harness::Mode;
use crate::results::{Axis, Point, Row, Spread, Sweep, Verdict};

/// The verified rows of one kernel on one fabric in one sweep.
pub struct Panel<'a> {
    /// An index into the report's sweeps.
    pub sweep: usize,
    pub kernel: &'a str,
    pub fabric: &'a str,
    /// Never empty.
    pub rows: Vec<&'a Row>,
    /// The fastest raw mode, by the key of its workload.
    baselines: HashMap<String, (&'a Row, Spread)>,
    /// The first setting of each workload, by the workload's key. The raw modes ran in that
    /// setting's job.
    firsts: HashMap<String, Point>,
    /// The twins that disagree the most.
    pub twins: Option<Twins<'a>>,
}

/// Jobs with different flags that ran the same shape, such as `auto` and `64KiB`. Their rates show
/// the noise between jobs.
pub struct Twins<'a> {
    /// The row of one of these jobs.
    pub row: &'a Row,
    /// The lowest and the highest rate of these jobs.
    pub rates: [f64; 2],
}

impl<'a> Twins<'a> {
    fn furthest(rows: &[&'a Row]) -> Option<Self> {
        let groups = rows.iter().copied().into_group_map_by(|row| row.became().key());
        let twins = groups.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).filter_map(|(_, rows)| {
            let rates = rows.iter().filter_map(|row| Some(row.rate()?.median));
            Some(Self { row: rows[0], rates: rates.minmax().into_option()?.into() })
        });
        twins.max_by(|a, b| a.ratio().total_cmp(&b.ratio()))
    }

    pub fn ratio(&self) -> f64 {
        self.rates[1] / self.rates[0]
    }
}

/// The rows that differ only along one axis.
pub struct Slice<'a> {
    pub held: Point,
    /// Each value of the axis in ascending order, with the row of each mode at that value.
    pub steps: Vec<(f64, Vec<&'a Row>)>,
}

/// Ranks settings that have equally many rows. A plot shows the greatest: the largest job, with the
/// smallest items, nearest to the defaults.
fn preference(point: &Point) -> impl Ord + use<> {
    let plain = (point.table_words, point.skew.map(f64::to_bits), point.item_bytes, point.hops);
    let buffers = (point.buffer_bytes.unwrap_or(u64::MAX), point.packing.is_off());
    (point.pes, Reverse(plain), buffers, point.items)
}

/// The rows that share the most common `key`, or the most preferred of those.
pub fn commonest<'a>(
    rows: impl Iterator<Item = &'a Row>,
    key: impl Fn(&Point) -> Point,
) -> Option<Vec<&'a Row>> {
    let groups = rows.into_group_map_by(|row| key(&row.point).key());
    groups.into_values().max_by_key(|rows| (rows.len(), preference(&key(&rows[0].point))))
}

impl<'a> Panel<'a> {
    pub fn all(sweeps: &'a [Sweep]) -> Vec<Self> {
        let mut panels = Vec::new();
        for (index, sweep) in sweeps.iter().enumerate() {
            let mut groups = IndexMap::<_, Vec<_>>::new();
            for row in sweep.rows.iter().filter(|it| it.is_good()) {
                groups.entry((&*row.point.kernel, &*row.point.fabric)).or_default().push(row);
            }
            for (&(kernel, asked), rows) in &groups {
                // List `auto` under the fabric that it chose, so that it is compared with that
                // fabric in other sweeps.
                let became = rows.iter().map(|row| &*row.figures.fabric).all_equal_value().ok();
                let fabric =
                    became.filter(|it| asked == "auto" && !groups.contains_key(&(kernel, *it)));
                let raw = rows.iter().filter(|row| row.point.mode.is_raw());
                let raw =
                    raw.filter_map(|&row| Some((row.point.workload().key(), (row, row.rate()?))));
                let baselines =
                    raw.into_grouping_map().max_by(|_, a, b| a.1.median.total_cmp(&b.1.median));
                let shaped = rows.iter().rev().filter(|row| !row.point.mode.is_raw());
                let firsts =
                    shaped.map(|it| (it.point.workload().key(), it.point.setting())).collect();
                let twins = Twins::furthest(rows);
                let (fabric, rows) = (fabric.unwrap_or(asked), rows.clone());
                panels.push(Self { sweep: index, kernel, fabric, rows, baselines, firsts, twins });
            }
        }
        panels
    }

    /// Such as "scatter over ofi".
    pub fn title(&self) -> String {
        format!("{} over {}", self.kernel, self.fabric)
    }

    /// The *lead mode*, which the findings describe: the panel's main aggregating mode, or a raw
    /// mode if no mode aggregates.
    pub fn lead(&self) -> Mode {
        let modes = self.rows.iter().map(|row| row.point.mode);
        modes.min_by_key(|&mode| (mode.is_raw(), mode)).expect("a panel has a row")
    }

    pub fn lead_rows(&self) -> impl Iterator<Item = &'a Row> {
        let lead = self.lead();
        self.rows.iter().copied().filter(move |row| row.point.mode == lead)
    }

    /// The fastest raw mode of the same workload, if the row aggregates.
    pub fn baseline(&self, row: &Row) -> Option<(&'a Row, Spread)> {
        self.baselines
            .get(&row.point.workload().key())
            .copied()
            .filter(|_| !row.point.mode.is_raw())
    }

    pub fn gain(&self, row: &Row) -> Option<Spread> {
        let gain = row.rate()?.over(self.baseline(row)?.1);
        let is_one_job = self.firsts.get(&row.point.workload().key()) == Some(&row.point.setting());
        Some(if is_one_job { gain } else { gain.doubted(self.drift()) })
    }

    /// The ratio by which two jobs with the same shape have differed, through noise alone.
    pub fn drift(&self) -> f64 {
        self.twins.as_ref().map_or(1.0, Twins::ratio)
    }

    /// The slice with the most rows along `axis`.
    pub fn slice(&self, axis: Axis) -> Option<Slice<'a>> {
        let rest = |point: &Point| point.setting().without(axis);
        let placed = self.lead_rows().filter(|row| axis.of(&row.point).is_some());
        let held = rest(&commonest(placed, rest)?[0].point);
        let workload = held.workload();
        let is_held = |row: &&Row| {
            rest(&row.point) == *if row.point.mode.is_raw() { &workload } else { &held }
        };
        let rows = Vec::from_iter(self.rows.iter().copied().filter(is_held));
        let values = rows.iter().filter_map(|row| axis.of(&row.point)).sorted_by(f64::total_cmp);
        let step = |value: f64| {
            let is_there = |row: &&Row| {
                axis.of(&row.point) == Some(value)
                    || axis.shapes_buffers() && row.point.mode.is_raw()
            };
            (value, rows.iter().copied().filter(is_there).collect())
        };
        Some(Slice { steps: values.dedup().map(step).collect(), held })
    }

    /// The lead mode's gain at each step that has one.
    pub fn gains(&self, slice: &Slice) -> Vec<(f64, Spread)> {
        let gain = |(value, row)| Some((value, self.gain(row)?));
        slice.of(self.lead()).filter_map(gain).collect()
    }
}

impl<'a> Slice<'a> {
    pub fn of(&self, mode: Mode) -> impl Iterator<Item = (f64, &'a Row)> {
        self.steps.iter().filter_map(move |(value, rows)| {
            Some((*value, *rows.iter().find(|row| row.point.mode == mode)?))
        })
    }
}

/// The place on an axis where the gain falls to 1 and stays at or below 1.
pub struct Crossover {
    /// The last value of the axis with a gain above 1, and the next value.
    pub between: [f64; 2],
    /// Where the line between those two points crosses 1, on log scales.
    pub at: f64,
}

impl Crossover {
    /// `None` if the last value still has a gain, or if no value has a gain beyond the spread of
    /// its runs.
    pub fn of(gains: &[(f64, Spread)]) -> Option<Self> {
        let last = gains.iter().rposition(|(_, gain)| gain.median > 1.0)?;
        let ((low, above), (high, below)) = (gains[last], *gains.get(last + 1)?);
        let part = above.median.ln() / (above.median.ln() - below.median.ln());
        let crossover = Self { between: [low, high], at: low * (high / low).powf(part) };
        gains.iter().any(|(_, gain)| gain.verdict() == Verdict::Above).then_some(crossover)
    }
}

#[test]
fn the_crossover_is_where_gain_ends_for_good() {
    let at = |gains: [f64; 4]| {
        let gains = [8.0, 64.0, 512.0, 4096.0].into_iter().zip(gains.map(Spread::exact));
        Crossover::of(&Vec::from_iter(gains)).map(|it| (it.between, it.at.round()))
    };
    assert_eq!(at([9.0, 2.0, 0.25, 0.1]), Some(([64.0, 512.0], 128.0)));
    assert_eq!(at([3.0, 0.5, 4.0, 0.5]), Some(([512.0, 4096.0], 2048.0)));
    assert_eq!([at([0.5; 4]), at([0.5, 0.5, 2.0, 2.0])], [None, None]);
}
