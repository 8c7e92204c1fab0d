//! The table of a sweep's points, as the terminal and the page show it.

use std::collections::HashMap;

use super::panel::Panel;
use crate::harness::name;
use crate::results::{Row, Spread, Status, Sweep};
use crate::text::align;
use crate::units::{count, figure, size};

const TITLES: [&str; 17] = [
    "kernel",
    "fabric",
    "mode",
    "PEs",
    "hops",
    "item",
    "buffer",
    "packing",
    "table",
    "skew",
    "items",
    "M items/s",
    "spread",
    "MB/s",
    "gain",
    "fill",
    "check",
];
/// The number of leading columns that hold words, and so are aligned to the left.
pub const WORDS: usize = 3;

pub struct Table {
    /// The titles of the columns that are not empty.
    pub titles: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

fn cells(row: &Row, gain: Option<Spread>, shows_packing: bool) -> [Option<String>; TITLES.len()] {
    let (figures, point, rate) = (&row.figures, &row.point, row.rate());
    let part = |it: Spread, end: f64| 100.0 * (end / it.median - 1.0).abs();
    let check = match row.status {
        Status::Ok if figures.verified => "ok",
        Status::Timeout => "TIMEOUT",
        _ => "FAILED",
    };
    [
        Some(point.kernel.clone()),
        Some(figures.fabric.clone()),
        Some(name(point.mode)),
        Some(point.pes.to_string()),
        figures.hops.filter(|_| !point.mode.is_raw()).map(|hops| hops.to_string()),
        figures.item_bytes.map(size),
        figures.buffer_bytes.map(size),
        point.packing_of_buffers().filter(|_| shows_packing).map(|packing| packing.name().into()),
        point.table_words.map(count),
        point.skew.filter(|&skew| skew > 0.0).map(|skew| skew.to_string()),
        figures.items.map(|items| items.to_string()),
        rate.map(|it| figure(it.median / 1e6)),
        rate.map(|it| format!("-{:.0}% +{:.0}%", part(it, it.least), part(it, it.most))),
        rate.zip(figures.item_bytes).map(|(it, bytes)| figure(it.median * bytes as f64 / 1e6)),
        gain.map(|gain| figure(gain.median)),
        figures.fill.map(|fill| format!("{:.0}%", 100.0 * fill)),
        Some(check.into()),
    ]
}

impl Table {
    pub fn of(sweep: &Sweep) -> Self {
        let panels = Panel::all(std::slice::from_ref(sweep));
        let gains: HashMap<_, _> = panels
            .iter()
            .flat_map(|panel| {
                panel.rows.iter().filter_map(|row| Some((row.point.key(), panel.gain(row)?)))
            })
            .collect();
        let shows_packing = sweep.about.points.iter().any(|point| !point.packing.is_off());
        let gain = |row: &Row| gains.get(&row.point.key()).copied();
        let rows =
            Vec::from_iter(sweep.rows.iter().map(|row| cells(row, gain(row), shows_packing)));
        let is_used = |&column: &usize| rows.iter().any(|row| row[column].is_some());
        let used = Vec::from_iter((0..TITLES.len()).filter(is_used));
        let shown = |row: &[Option<String>; _]| {
            used.iter().map(|&column| row[column].clone().unwrap_or("-".into())).collect()
        };
        Self {
            titles: used.iter().map(|&it| TITLES[it]).collect(),
            rows: rows.iter().map(shown).collect(),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let titles = Vec::from_iter(self.titles.iter().map(|&title| title.to_owned()));
        align(&Vec::from_iter(std::iter::once(titles).chain(self.rows.clone())), WORDS)
    }
}
