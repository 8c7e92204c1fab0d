//! What each phase cost, as the least, mean and most over the PEs.

use std::fmt;
use std::fmt::Write as _;
use std::io::Write;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::phases::{Change, Phases};
use super::{FORMAT, lock};
use crate::Result;
use crate::tools::{Finish, Flow, Handle, Message, Monitor, Setup, Tool, ToolFile};

/// Later phases count as the one that they are in.
const MOST_PHASES: usize = 1024;
/// The figures of a phase. From the third on, they are variables.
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

/// Prints a table for each phase on standard error, and writes the same to `profile.json`.
pub struct Profile {
    monitor: Monitor,
    size: usize,
    state: Mutex<State>,
}

impl fmt::Debug for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Profile").finish_non_exhaustive()
    }
}

struct State {
    file: Option<ToolFile>,
    handles: Vec<Handle>,
    phases: Phases,
    /// By path, in the order first entered. That of the whole run is empty.
    totals: IndexMap<Vec<Arc<str>>, Figures>,
    /// The indices there of the open phases, and of the whole run.
    open: Vec<Option<usize>>,
    /// The clock when figures were last added.
    nanoseconds: u64,
}

impl Profile {
    /// For [`Settings::with_tool`](crate::Settings::with_tool).
    pub fn start(setup: &Setup<'_>) -> Result<Self> {
        let handles =
            FIGURES[2..].iter().map(|name| setup.monitor.open(name)).collect::<Result<_>>()?;
        let totals =
            IndexMap::from([(Vec::new(), std::array::from_fn(|figure| (figure == 0).into()))]);
        let (file, phases) = (setup.create("profile", "json")?, Phases::default());
        let state = State { file, handles, phases, totals, open: vec![Some(0)], nanoseconds: 0 };
        Ok(Self { monitor: setup.monitor.clone(), size: setup.size, state: Mutex::new(state) })
    }
}

impl State {
    /// Adds all since the last call to each phase that is open.
    fn catch_up(&mut self, monitor: &Monitor) {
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
        state.catch_up(&self.monitor);
        match state.phases.follow(message) {
            Some(Change::Entered) => state.enter(),
            Some(Change::Left(_)) => _ = state.open.pop(),
            None => {}
        }
        Flow::Pass
    }

    fn finish(&self, job: &Finish<'_>) -> Result<()> {
        let mut state = lock(&self.state);
        state.catch_up(&self.monitor);
        let called = state.totals.iter().filter(|(_, figures)| figures.iter().any(|&it| it > 0));
        let own = called
            .map(|(path, figures)| json!([Vec::from_iter(path.iter().map(|it| &**it)), figures]));
        let mut summary = Summary { pes: self.size, phases: IndexMap::new() };
        job.gather(Value::from_iter(own).to_string().as_bytes(), |pe, bytes| {
            summary.add(pe, serde_json::from_slice(bytes)?);
            Ok(())
        })?;
        let Some(mut file) = state.file.take() else { return Ok(()) };
        // Nobody may be listening.
        let _ = std::io::stderr().write_all(summary.table().as_bytes());
        file.write_all(format!("{:#}\n", summary.json()).as_bytes())?;
        file.commit()
    }
}

/// One figure over the PEs so far. The extremes have their first PE.
#[derive(Clone, Copy, Default)]
struct Spread {
    least: (u64, usize),
    most: (u64, usize),
    sum: u128,
}

struct Summary {
    pes: usize,
    /// Those that PE 0 lacks start with its zeros.
    phases: IndexMap<Vec<String>, [Spread; FIGURES.len()]>,
}

/// The name of a figure in the output, and what to divide it by.
fn shown(figure: &str) -> (String, f64) {
    figure.strip_prefix("time").map_or((figure.into(), 1.0), |rest| (format!("seconds{rest}"), 1e9))
}

impl Summary {
    /// PEs come in order.
    fn add(&mut self, pe: usize, phases: Vec<(Vec<String>, Figures)>) {
        let phases = IndexMap::<_, _>::from_iter(phases);
        for path in phases.keys() {
            if self.phases.len() < MOST_PHASES && !self.phases.contains_key(path) {
                self.phases.insert(path.clone(), Default::default());
            }
        }
        for (path, spreads) in &mut self.phases {
            for (spread, value) in
                spreads.iter_mut().zip(phases.get(path).copied().unwrap_or_default())
            {
                spread.sum += u128::from(value);
                spread.least = if pe == 0 { (value, 0) } else { spread.least.min((value, pe)) };
                spread.most = if value > spread.most.0 { (value, pe) } else { spread.most };
            }
        }
    }

    /// Each figure's name, its least, mean and most, and the PEs of the first and the last.
    fn rows(&self, spreads: &[Spread]) -> impl Iterator<Item = (String, [f64; 3], [usize; 2])> {
        FIGURES.iter().zip(spreads).map(|(figure, Spread { least, most, sum })| {
            let ((name, scale), mean) = (shown(figure), *sum as f64 / self.pes as f64);
            (
                name,
                [least.0 as f64, mean, most.0 as f64].map(|value| value / scale),
                [least.1, most.1],
            )
        })
    }

    fn json(&self) -> Value {
        let phases = self.phases.iter().map(|(path, spreads)| {
            let figures = self.rows(spreads).map(|(name, [least, mean, most], [least_pe, most_pe])| {
                (name, json!({"least": least, "mean": mean, "most": most, "least_pe": least_pe, "most_pe": most_pe}))
            });
            json!({"path": path, "figures": Map::from_iter(figures)})
        });
        json!({"format": FORMAT, "pes": self.pes, "phases": Value::from_iter(phases)})
    }

    fn table(&self) -> String {
        let mut text = String::new();
        for (path, spreads) in &self.phases {
            let title = if path.is_empty() {
                "the whole run".into()
            } else {
                format!("{:?}", path.join(" > "))
            };
            let _ = writeln!(
                text,
                "\nprofile of {title}\n{:18}{:>14}{:>7}{:>14}{:>14}{:>7}",
                "", "least", "on PE", "mean", "most", "on PE"
            );
            for (name, [least, mean, most], [first, last]) in
                self.rows(spreads).filter(|row| row.1[2] > 0.0)
            {
                let places = if name.starts_with("seconds") { 6 } else { 0 };
                let _ = writeln!(
                    text,
                    "  {name:16}{least:14.places$}{first:7}{mean:14.places$}{most:14.places$}{last:7}"
                );
            }
        }
        text
    }
}
