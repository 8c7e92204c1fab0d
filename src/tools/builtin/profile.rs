//! The tool `profile`: the cost of each phase, as the minimum, mean and maximum over the PEs.

use std::fmt;
use std::io::Write;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use serde::Serialize;

use super::phases::{PhaseChange, Phases};
use super::{FORMAT, lock};
use crate::Result;
use crate::tools::{Finish, Flow, Handle, Message, Monitor, Setup, Tool, ToolFile};

/// Once this many phases are known, a new phase counts only as part of the enclosing phases.
const MOST_PHASES: usize = 1024;
/// The figures recorded for each phase. All but the first two are performance variables.
const FIGURES: [&str; 13] = [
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
];

type Figures = [u64; FIGURES.len()];

/// Prints a table for each phase on standard error, and writes the same figures to `profile.json`.
pub struct Profile {
    monitor: Monitor,
    size: usize,
    state: Mutex<ProfileState>,
}

impl fmt::Debug for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Profile").finish_non_exhaustive()
    }
}

struct ProfileState {
    file: Option<ToolFile>,
    handles: Vec<Handle>,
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
        let handles =
            FIGURES[2..].iter().map(|name| setup.monitor.open(name)).collect::<Result<_>>()?;
        let totals =
            IndexMap::from([(Vec::new(), std::array::from_fn(|figure| (figure == 0).into()))]);
        let (file, phases) = (setup.create("profile", "json")?, Phases::default());
        let state =
            ProfileState { file, handles, phases, totals, open: vec![Some(0)], nanoseconds: 0 };
        Ok(Self { monitor: setup.monitor.clone(), size: setup.size, state: Mutex::new(state) })
    }
}

impl ProfileState {
    /// Adds the time and the counts since the previous call to every open phase.
    fn accumulate(&mut self, monitor: &Monitor) {
        let now = monitor.elapsed().as_nanos() as u64;
        let time = now - std::mem::replace(&mut self.nanoseconds, now);
        for (figure, amount) in
            (1..).zip([time].into_iter().chain(self.handles.iter_mut().map(Handle::reset)))
        {
            for &phase in self.open.iter().flatten().filter(|_| !self.phases.is_off) {
                self.totals[phase][figure] += amount;
            }
        }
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
    fn message(&self, message: &Message) -> Flow {
        let mut state = lock(&self.state);
        state.accumulate(&self.monitor);
        match state.phases.follow(message) {
            Some(PhaseChange::Entered) => state.enter(),
            Some(PhaseChange::Left(_)) => _ = state.open.pop(),
            None => {}
        }
        Flow::Pass
    }

    fn finish(&self, job: &Finish<'_>) -> Result<()> {
        let mut state = lock(&self.state);
        state.accumulate(&self.monitor);
        let called = state.totals.iter().filter(|(_, figures)| figures.iter().any(|&it| it > 0));
        let own =
            called.map(|(path, figures)| (Vec::from_iter(path.iter().map(|it| &**it)), figures));
        let own = serde_json::to_vec(&Vec::from_iter(own)).expect("JSON can hold it");
        let mut summary = Summary { pes: self.size, phases: IndexMap::new() };
        job.gather(&own, |pe, bytes| {
            summary.add(pe, serde_json::from_slice(bytes)?);
            Ok(())
        })?;
        let Some(mut file) = state.file.take() else { return Ok(()) };
        let report = summary.report();
        // Standard error may be closed, which must not lose the file.
        let _ = std::io::stderr().write_all(report.table().as_bytes());
        let json = serde_json::to_string_pretty(&report).expect("JSON can hold it");
        file.write_all((json + "\n").as_bytes())?;
        file.commit()
    }
}

/// One figure over the PEs added so far. Each extreme is a value and the lowest rank that has it.
#[derive(Clone, Copy, Default)]
struct MinMaxSum {
    least: (u64, usize),
    most: (u64, usize),
    sum: u128,
}

struct Summary {
    pes: usize,
    /// A PE that never entered a phase counts with zeros.
    phases: IndexMap<Vec<String>, [MinMaxSum; FIGURES.len()]>,
}

impl Summary {
    /// Adds one PE's figures. PEs must be added in order of rank.
    fn add(&mut self, pe: usize, phases: Vec<(Vec<String>, Figures)>) {
        let phases = IndexMap::<_, _>::from_iter(phases);
        for path in phases.keys() {
            if self.phases.len() < MOST_PHASES && !self.phases.contains_key(path) {
                self.phases.insert(path.clone(), Default::default());
            }
        }
        for (path, figures) in &mut self.phases {
            for (stats, value) in
                figures.iter_mut().zip(phases.get(path).copied().unwrap_or_default())
            {
                stats.sum += u128::from(value);
                stats.least = if pe == 0 { (value, 0) } else { stats.least.min((value, pe)) };
                stats.most = if value > stats.most.0 { (value, pe) } else { stats.most };
            }
        }
    }

    fn report(self) -> Report {
        let figure = |(name, MinMaxSum { least, most, sum }): (&str, MinMaxSum)| {
            let (name, scale) = match name.strip_prefix("time") {
                Some(rest) => (format!("seconds{rest}"), 1e9),
                None => (name.into(), 1.0),
            };
            let ((least, least_pe), (most, most_pe)) = (least, most);
            let values = [least as f64, sum as f64 / self.pes as f64, most as f64];
            let [least, mean, most] = values.map(|value| value / scale);
            (name, FigureReport { least, mean, most, least_pe, most_pe })
        };
        let phases = self.phases.into_iter().map(|(path, figures)| PhaseReport {
            path,
            figures: FIGURES.into_iter().zip(figures).map(figure).collect(),
        });
        Report { format: FORMAT, pes: self.pes, phases: phases.collect() }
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
    figures: IndexMap<String, FigureReport>,
}

#[derive(Serialize)]
struct FigureReport {
    least: f64,
    mean: f64,
    most: f64,
    least_pe: usize,
    most_pe: usize,
}

impl Report {
    /// The same figures as text, without those that are zero on every PE.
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
                let FigureReport { least, mean, most, least_pe, most_pe } = figure;
                let places = if name.starts_with("seconds") { 6 } else { 0 };
                text += &format!(
                    "  {name:16}{least:14.places$}{least_pe:7}{mean:14.places$}{most:14.places$}{most_pe:7}\n"
                );
            }
        }
        text
    }
}
