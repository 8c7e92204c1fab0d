//! A line of results.jsonl: the outcome of one point.

use serde::{Deserialize, Serialize};

use super::Point;
use crate::harness::{FORMAT, Figures};

/// A mode wins only with at least this many runs, and by at least the factor below.
pub const LEAST_RUNS: usize = 3;
pub const LEAST_MARGIN: f64 = 1.05;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    Failed,
    Timeout,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub figures: Figures,
    pub status: Status,
    pub error: Option<String>,
    pub point: Point,
}

/// The median, the minimum and the maximum of a figure over the runs.
#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
    /// A ratio must be more than this factor from 1 to count. Infinite if the runs are too few.
    pub margin: f64,
}

/// Whether a ratio is clearly above 1, clearly below 1, or neither.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Above,
    Level,
    Below,
}

impl Spread {
    pub fn exact(value: f64) -> Self {
        Self { least: value, median: value, most: value, margin: LEAST_MARGIN }
    }

    /// The ratio of two spreads: of their medians, and at the extremes, of the runs that are
    /// furthest apart.
    pub fn over(self, other: Self) -> Self {
        let median = self.median / other.median;
        Self {
            least: self.least / other.most,
            median,
            most: self.most / other.least,
            margin: self.margin.max(other.margin),
        }
    }

    /// This spread, with its margin raised to at least `margin`.
    pub fn doubted(self, margin: f64) -> Self {
        Self { margin: self.margin.max(margin), ..self }
    }

    /// A ratio is clearly above or below 1 only if every run is, and the median is beyond the
    /// margin.
    pub fn verdict(self) -> Verdict {
        if self.least > 1.0 && self.median > self.margin {
            Verdict::Above
        } else if self.most < 1.0 && self.median < 1.0 / self.margin {
            Verdict::Below
        } else {
            Verdict::Level
        }
    }
}

impl Row {
    pub fn without_figures(point: &Point, status: Status, error: String) -> Self {
        let figures = Figures {
            format: FORMAT,
            kernel: point.kernel.clone(),
            mode: Some(point.mode),
            pes: point.pes,
            fabric: point.fabric.clone(),
            hops: point.hops,
            item_bytes: point.item_bytes,
            buffer_bytes: point.buffer_bytes,
            ..Figures::default()
        };
        Self { figures, status, error: Some(error), point: point.clone() }
    }

    pub fn is_good(&self) -> bool {
        self.status == Status::Ok && self.figures.verified
    }

    /// The row's point, with the hops and buffer size that the job really used.
    pub fn became(&self) -> Point {
        let Figures { hops, buffer_bytes, .. } = self.figures;
        Point { hops, buffer_bytes, ..self.point.clone() }
    }

    /// Items a second; `None` unless the point was verified, was timed and had items.
    pub fn rate(&self) -> Option<Spread> {
        let is_sound = |rate: &f64| (1e-9..1e18).contains(rate);
        let Figures { items, items_per_second, runs, .. } = &self.figures;
        let median = items_per_second.filter(|_| self.is_good());
        let (median, items) = (median.filter(is_sound)?, (*items)? as f64);
        let rates = runs.iter().map(|seconds| items / seconds).filter(is_sound);
        let (least, most) = (rates.clone().fold(median, f64::min), rates.fold(median, f64::max));
        let margin = if runs.len() < LEAST_RUNS { f64::INFINITY } else { LEAST_MARGIN };
        Some(Spread { least, median, most, margin })
    }
}
