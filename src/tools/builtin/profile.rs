//! The tool `profile`: the cost of each phase, as the minimum, mean and maximum over the PEs.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use serde::Serialize;

use super::phases::{PhaseChange, Phases};
use super::{FORMAT, lock};
use crate::Result;
use crate::tools::{
    Class, Done, Finish, Flow, Handle, Kind, Message, Monitor, Next, Operation, Setup, Tool,
    ToolFile,
};

/// Once this many phases are known, a new phase counts only as part of the enclosing phases.
const MOST_PHASES: usize = 1024;
/// The figures recorded for each phase. All but `calls`, `time` and `queue.bytes` are performance
/// variables. A new figure goes last.
const FIGURES: [&str; 19] = [
    "calls",
    "time",
    "time.waiting",
    "time.progress",
    "puts.issued",
    "gets.issued",
    "atomics.issued",
    "queue.sent",
    "queue.received",
    "queue.buffers",
    "queue.stalls",
    "queue.spilled",
    "team.steps",
    "time.handlers",
    "queue.spill_peak",
    "queue.bytes",
    "puts.bytes",
    "gets.bytes",
    "atomics.bytes",
];

type Figures = [u64; FIGURES.len()];

/// Prints a table for each phase on standard error, and writes the same figures to `profile.json`.
pub struct Profile {
    monitor: Monitor,
    size: usize,
    /// The bytes of data in the buffers that were sent since the last call of `accumulate`.
    bytes_sent: AtomicU64,
    state: Mutex<ProfileState>,
}

opaque_debug!(Profile);

struct ProfileState {
    file: Option<ToolFile>,
    /// For each figure, its variable, if the figure has one that this job counts.
    handles: [Option<Handle>; FIGURES.len()],
    phases: Phases,
    /// The figures of each phase, keyed by its path of names, in the order first entered. The empty
    /// path is the whole run.
    totals: IndexMap<Vec<Arc<str>>, Figures>,
    /// The indices in `totals` of the whole run and of each open phase; `None` for a phase beyond
    /// `MOST_PHASES`.
    open: Vec<Option<usize>>,
    /// The job's clock at the last call of `accumulate`.
    nanoseconds: u64,
}

impl Profile {
    /// Starts the tool. Pass this function to [`Settings::with_tool`](crate::Settings::with_tool).
    pub fn start(setup: &Setup<'_>) -> Result<Self> {
        let handles = FIGURES.map(|name| setup.monitor.open(name).ok());
        let totals =
            IndexMap::from([(Vec::new(), std::array::from_fn(|figure| (figure == 0).into()))]);
        let (file, phases) = (setup.create("profile", "json")?, Phases::default());
        let state =
            ProfileState { file, handles, phases, totals, open: vec![Some(0)], nanoseconds: 0 };
        let (monitor, state) = (setup.monitor.clone(), Mutex::new(state));
        Ok(Self { monitor, size: setup.size, bytes_sent: 0.into(), state })
    }
}

impl ProfileState {
    /// Adds the time and the counts since the previous call to every open phase.
    fn accumulate(&mut self, profile: &Profile) {
        let now = profile.monitor.elapsed().as_nanos() as u64;
        for (figure, handle) in self.handles.iter_mut().enumerate() {
            let is_peak = handle.as_ref().is_some_and(|it| it.variable().class == Class::Peak);
            let amount = match FIGURES[figure] {
                "time" => now - std::mem::replace(&mut self.nanoseconds, now),
                "queue.bytes" => profile.bytes_sent.swap(0, Relaxed),
                _ => handle.as_mut().map_or(0, Handle::reset),
            };
            for &phase in self.open.iter().flatten().filter(|_| !self.phases.is_off) {
                let total = &mut self.totals[phase][figure];
                *total = if is_peak { amount.max(*total) } else { *total + amount };
            }
        }
    }

    /// Whether the report has this figure. A variable that is not counted is left out, because a
    /// zero would be false.
    fn reports(&self, figure: usize) -> bool {
        self.handles[figure].is_some()
            || matches!(FIGURES[figure], "calls" | "time" | "queue.bytes")
    }

    fn enter(&mut self) {
        let mut index = self.totals.get_index_of(&self.phases.open);
        if index.is_none() && self.totals.len() < MOST_PHASES {
            index = Some(self.totals.insert_full(self.phases.open.clone(), Figures::default()).0);
        }
        index.inspect(|&index| self.totals[index][0] += u64::from(!self.phases.is_off));
        self.open.push(index);
    }
}

impl Tool for Profile {
    fn wants(&self) -> &[Kind] {
        &[Kind::Flush]
    }

    fn operation<'a>(&self, buffer: &Operation<'_>, next: Next<'a>) -> Done<'a> {
        self.bytes_sent.fetch_add(buffer.bytes, Relaxed);
        next.call()
    }

    fn message(&self, message: &Message) -> Flow {
        let mut state = lock(&self.state);
        state.accumulate(self);
        match state.phases.follow(message) {
            Some(PhaseChange::Entered) => state.enter(),
            Some(PhaseChange::Left(_)) => _ = state.open.pop(),
            None => {}
        }
        Flow::Pass
    }

    fn finish(&self, job: &Finish<'_>) -> Result<()> {
        let mut state = lock(&self.state);
        state.accumulate(self);
        let called = state.totals.iter().filter(|(_, figures)| figures.iter().any(|&it| it > 0));
        let own =
            called.map(|(path, figures)| (Vec::from_iter(path.iter().map(|it| &**it)), figures));
        let own = serde_json::to_vec(&Vec::from_iter(own)).expect("JSON can hold it");
        let mut summary = Summary::new();
        job.gather(&own, |pe, bytes| {
            add_pe(&mut summary, pe, serde_json::from_slice(bytes)?);
            Ok(())
        })?;
        let Some(mut file) = state.file.take() else { return Ok(()) };
        let report = Report::new(self.size, summary, |figure| state.reports(figure));
        // Standard error may be closed, which must not lose the file.
        let _ = std::io::stderr().write_all(report.table().as_bytes());
        let json = serde_json::to_string_pretty(&report).expect("JSON can hold it");
        file.write_all((json + "\n").as_bytes())?;
        file.commit()
    }
}

/// The contents of `profile.json`. Fields are written in the order of their declarations.
#[derive(Serialize)]
struct Report {
    format: u32,
    pes: usize,
    phases: Vec<PhaseReport>,
}

#[derive(Serialize)]
struct PhaseReport {
    path: Vec<String>,
    figures: IndexMap<String, Statistics>,
}

/// One figure over the PEs. Each extreme comes with the lowest rank that has it.
#[derive(Clone, Copy, Default, Serialize)]
struct Statistics {
    least: f64,
    /// The sum, until [`Report::new`] divides it by the number of PEs.
    mean: f64,
    most: f64,
    least_pe: usize,
    most_pe: usize,
}

/// Each phase's statistics over the PEs added so far, by path.
type Summary = IndexMap<Vec<String>, [Statistics; FIGURES.len()]>;

/// Adds one PE's figures. PEs must be added in order of rank. A PE that never entered a phase counts
/// with zeros.
fn add_pe(summary: &mut Summary, pe: usize, phases: Vec<(Vec<String>, Figures)>) {
    let phases = IndexMap::<_, _>::from_iter(phases);
    for path in phases.keys() {
        if summary.len() < MOST_PHASES {
            summary.entry(path.clone()).or_default();
        }
    }
    for (path, figures) in summary {
        let values = phases.get(path).copied().unwrap_or_default().map(|value| value as f64);
        for (figure, value) in figures.iter_mut().zip(values) {
            figure.mean += value;
            if pe == 0 || value < figure.least {
                (figure.least, figure.least_pe) = (value, pe);
            }
            if value > figure.most {
                (figure.most, figure.most_pe) = (value, pe);
            }
        }
    }
}

impl Report {
    /// Turns sums into means, and nanoseconds into seconds.
    fn new(pes: usize, summary: Summary, reports: impl Fn(usize) -> bool) -> Self {
        let figure = |(name, raw): (&str, Statistics)| {
            let scale = if name.starts_with("time") { 1e9 } else { 1.0 };
            let values = [raw.least, raw.mean / pes as f64, raw.most];
            let [least, mean, most] = values.map(|value| value / scale);
            (name.replace("time", "seconds"), Statistics { least, mean, most, ..raw })
        };
        let phases = summary.into_iter().map(|(path, figures)| PhaseReport {
            path,
            figures: (0..FIGURES.len())
                .filter(|&at| reports(at))
                .map(|at| figure((FIGURES[at], figures[at])))
                .collect(),
        });
        Self { format: FORMAT, pes, phases: phases.collect() }
    }

    /// The figures as text, without those that are zero on every PE.
    fn table(&self) -> String {
        let mut text = String::new();
        for PhaseReport { path, figures } in &self.phases {
            let title = match path.is_empty() {
                true => "the whole run".into(),
                false => format!("{:?}", path.join(" > ")),
            };
            text += &format!(
                "\nprofile of {title}\n{:18}{:>14}{:>7}{:>14}{:>14}{:>7}\n",
                "", "least", "on PE", "mean", "most", "on PE"
            );
            for (name, figure) in figures.iter().filter(|(_, figure)| figure.most > 0.0) {
                let Statistics { least, mean, most, least_pe, most_pe } = figure;
                let places = if name.starts_with("seconds") { 6 } else { 0 };
                text += &format!(
                    "  {name:16}{least:14.places$}{least_pe:7}{mean:14.places$}{most:14.places$}{most_pe:7}\n"
                );
            }
        }
        text
    }
}
