//! Prints a kernel's figures, as a table or as JSON.

use std::io::{self, Write};

use clap::ValueEnum;
use serde_json::Value;
use windrow::graph::InputSummary;
use windrow::{Error, ErrorKind, Pe, Result};

use super::counts::Counts;
use super::{Figures, Mode, Work};
use crate::text::align;

/// The version of the JSON fields.
pub const FORMAT: u32 = 1;

/// The name of a value, as it is spelt on the command line.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().into()
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    Some(f64::midpoint(values[values.len().checked_sub(1)? / 2], values[values.len() / 2]))
}

/// Such as "on 2 PEs over shm".
pub fn place(pe: &Pe) -> String {
    let plural = if pe.size() == 1 { "" } else { "s" };
    let provider = pe.provider().map(|name| format!(" ({name})")).unwrap_or_default();
    format!("on {} PE{plural} over {}{provider}", pe.size(), pe.fabric())
}

pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

pub fn unprinted(cause: io::Error) -> Error {
    Error::new(ErrorKind::Other, format!("cannot print results: {cause}"))
}

/// The runs of one mode.
pub struct Measurement {
    pub mode: Mode,
    pub work: Work,
    /// Whether the mode was given fewer items than were asked for.
    pub reduced: bool,
    /// The traffic of the last run.
    pub counts: Counts,
    /// The seconds of each timed run.
    pub seconds: Vec<f64>,
    /// The largest number of wrong values that any check found.
    pub wrong: u64,
    pub result: Vec<(&'static str, Value)>,
    pub setup_seconds: Option<f64>,
    /// In a sweep: the bytes of the last run's buffers, by source and destination.
    pub traffic: Option<Vec<Vec<u64>>>,
}

impl Measurement {
    pub fn new(mode: Mode, work: Work, reduced: bool) -> Self {
        Self {
            mode,
            work,
            reduced,
            counts: Counts::default(),
            seconds: Vec::new(),
            wrong: 0,
            result: Vec::new(),
            setup_seconds: None,
            traffic: None,
        }
    }

    fn rate(&self) -> Option<f64> {
        Some(self.work.items as f64 / self.median()?)
    }

    /// `None` if no run was timed.
    fn median(&self) -> Option<f64> {
        median(&self.seconds)
    }

    /// The title and the text of each column in this mode's row of the table.
    fn columns(&self) -> Vec<(&'static str, String)> {
        let Counts { buffers, network } = self.counts;
        let fixed = |value: Option<f64>, places: usize| {
            value.map_or("-".into(), |it| format!("{it:.places$}"))
        };
        let megabytes = |bytes: Option<u64>| fixed(bytes.map(|bytes| bytes as f64 / 1e6), 1);
        let mut columns = vec![
            ("mode", format!("{:8}", name(self.mode))),
            ("hops", self.counts.hops().to_string()),
        ];
        columns.extend(match network {
            None => vec![
                ("seconds", fixed(self.median(), 6)),
                ("M items/s", fixed(self.rate().map(|rate| rate / 1e6), 3)),
                ("MB sent", megabytes(buffers.map(|it| it.sent_bytes))),
            ],
            Some(network) => vec![
                ("links", fixed(buffers.map(|it| it.shape.links as f64), 0)),
                ("MB a PE", megabytes(buffers.map(|it| it.shape.memory_bytes as u64))),
                ("% full", fixed(buffers.and_then(|it| it.fill).map(|fill| 100.0 * fill), 1)),
                ("messages", network.messages.to_string()),
                ("MB between nodes", megabytes(Some(network.bytes))),
            ],
        });
        columns.push(("verified", if self.wrong == 0 { "yes" } else { "NO" }.into()));
        columns
    }
}

pub struct Report<'a> {
    pub pe: &'a Pe,
    pub kernel: &'a str,
    pub modes: Vec<Measurement>,
    pub summary: String,
    /// How the files were read, if the input was files.
    pub input: Option<&'a InputSummary>,
    pub is_checked: bool,
    pub advises_once: bool,
    /// In a sweep: the nodes of the job.
    pub nodes: Option<usize>,
}

impl Report<'_> {
    pub fn verified(&self) -> Result<()> {
        let Some(failed) = self.modes.iter().find(|mode| mode.wrong > 0) else { return Ok(()) };
        let (kernel, mode, wrong) = (self.kernel, name(failed.mode), failed.wrong);
        Err(Error::new(
            ErrorKind::Other,
            format!("{kernel} in {mode} mode got {wrong} values wrong"),
        ))
    }

    pub fn print(&self, json: bool) -> io::Result<()> {
        let mut out = io::stdout().lock();
        match json {
            true => self.modes.iter().try_for_each(|mode| writeln!(out, "{}", self.json(mode))),
            false => self.table(&mut out),
        }
    }

    fn json(&self, measurement: &Measurement) -> String {
        let result =
            measurement.result.iter().map(|(name, value)| (name.to_string(), value.clone()));
        let Counts { buffers, network } = measurement.counts;
        let figures = Figures {
            format: FORMAT,
            kernel: self.kernel.into(),
            mode: Some(measurement.mode),
            pes: self.pe.size() as u64,
            fabric: self.pe.fabric().into(),
            provider: self.pe.provider().map(Into::into),
            hops: Some(measurement.counts.hops() as u64),
            items: Some(measurement.work.items),
            reduced: measurement.reduced,
            item_bytes: Some(measurement.work.item_bytes as u64),
            buffer_bytes: buffers.map(|it| it.shape.buffer_bytes as u64),
            links: buffers.map(|it| it.shape.links as u64),
            memory_bytes: buffers.map(|it| it.shape.memory_bytes as u64),
            buffers: buffers.map(|it| it.count),
            fill: buffers.and_then(|it| it.fill),
            sent_bytes: buffers.map(|it| it.sent_bytes),
            network_messages: network.map(|it| it.messages),
            network_bytes: network.map(|it| it.bytes),
            seconds: measurement.median(),
            setup_seconds: measurement.setup_seconds,
            items_per_second: measurement.rate(),
            verified: measurement.wrong == 0,
            result: result.collect(),
            input: self.input.cloned(),
            runs: measurement.seconds.clone(),
            traffic: measurement.traffic.clone(),
            nodes: self.nodes.map(|nodes| nodes as u64),
            host: Some(host()),
        };
        figures.printed(self.nodes.is_some(), self.is_checked || measurement.wrong > 0)
    }

    fn table(&self, out: &mut impl Write) -> io::Result<()> {
        let full = self.modes.iter().find(|measurement| !measurement.reduced);
        let Work { items, item_bytes, .. } = full.expect("one mode has all the items").work;
        writeln!(out, "{}: {items} items of {item_bytes} bytes {}\n", self.kernel, place(self.pe))?;
        let mut rows = vec![Vec::from_iter(self.modes[0].columns().iter().map(|it| it.0.into()))];
        let mut results = vec!["result".to_owned()];
        for measurement in &self.modes {
            rows.push(measurement.columns().into_iter().map(|it| it.1).collect());
            let result = measurement.result.iter().map(|(name, value)| format!("{name} {value}"));
            results.push(Vec::from_iter(result).join(", "));
        }
        for (line, result) in align(&rows, 1).iter().zip(results) {
            writeln!(out, "{line}  {result}")?;
        }
        if let Some(input) = self.input {
            writeln!(out, "\n{input}")?;
        }
        if let Some(seconds) = self.modes.iter().find_map(|it| it.setup_seconds) {
            writeln!(
                out,
                "\nset-up took {seconds:.6} seconds, which the times of the runs do not include"
            )?;
        }
        if !self.summary.is_empty() {
            write!(out, "\n{}", self.summary)?;
        }
        let find = |mode| self.modes.iter().find(|measurement| measurement.mode == mode);
        let rate = |mode| find(mode).and_then(Measurement::rate).filter(|_| items > 0);
        let ratio = rate(Mode::Conveyor).zip(rate(Mode::Direct)).map(|(one, other)| one / other);
        if let Some(ratio) = ratio {
            writeln!(out, "\nconveyor runs at {ratio:.2}x the rate of direct")?;
        }
        for reduced in self.modes.iter().filter(|it| it.reduced) {
            let (mode, items) = (name(reduced.mode), reduced.work.items);
            writeln!(
                out,
                "({mode} was given only {items} items; run that mode alone to give it all items)"
            )?;
        }
        if ratio.is_some_and(|ratio| ratio < 1.0) && self.pe.fabric() == "shm" {
            writeln!(
                out,
                "(within one machine, plain loads and atomics can beat any aggregation)"
            )?;
        }
        if self.advises_once {
            writeln!(out, "(this was a benchmark; for just the answer, add --once)")?;
        }
        Ok(())
    }
}
