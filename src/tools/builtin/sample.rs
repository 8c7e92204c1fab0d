//! The tool `sample`: a time series of every variable on every PE.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::lock;
use super::phases::Phases;
use crate::tools::{
    Finish, Flow, Handle, Key, Message, Monitor, Setup, Tool, ToolFile, Variable, spreadsheet_text,
};
use crate::{Error, ErrorKind, Result};

/// On reaching this many readings, the tool drops every other one and lengthens its interval to
/// match.
const MOST_ROWS: usize = 4096;
/// Every PE has a sampling thread, and all simulated PEs are in one process.
const MOST_SIMULATED_PES: usize = 256;

/// Reads all variables from a background thread at each `sample-interval`, and writes the readings
/// to `samples.csv`.
pub struct Sample {
    rank: usize,
    state: Arc<Mutex<SampleState>>,
    /// Dropping this sender stops the sampling thread.
    _stop: Sender<()>,
}

opaque_debug!(Sample);

struct Reading {
    time: Duration,
    phases: Vec<Arc<str>>,
    values: Vec<u64>,
}

struct SampleState {
    file: Option<ToolFile>,
    monitor: Monitor,
    handles: Vec<Handle>,
    phases: Phases,
    interval: Duration,
    rows: Vec<Reading>,
}

impl SampleState {
    /// Takes a reading, unless recording is off. Returns the time until the next reading.
    fn sample(&mut self) -> Duration {
        if self.rows.len() == MOST_ROWS {
            self.rows = std::mem::take(&mut self.rows).into_iter().step_by(2).collect();
            let spacing = self.monitor.elapsed() / (MOST_ROWS / 2) as u32;
            self.interval = self.interval.max(spacing);
        }
        if !self.phases.is_off {
            let (time, values) =
                (self.monitor.elapsed(), self.handles.iter().map(Handle::read).collect());
            self.rows.push(Reading { time, phases: self.phases.open.clone(), values });
        }
        self.interval
    }
}

impl Sample {
    /// Starts the tool. Pass this function to [`Settings::with_tool`](crate::Settings::with_tool).
    pub fn start(setup: &Setup<'_>) -> Result<Self> {
        if setup.settings.simulates() && setup.size > MOST_SIMULATED_PES {
            let message = format!(
                "the tool sample follows up to {MOST_SIMULATED_PES} simulated PEs; use fewer PEs, or another tool"
            );
            return Err(Error::new(ErrorKind::Setting, message));
        }
        let (monitor, mut interval) = (setup.monitor.clone(), setup.settings.sample_interval());
        let handles =
            Variable::table().iter().filter_map(|it| monitor.open(it.name).ok()).collect();
        let (file, (phases, rows)) = (setup.create("samples", "csv")?, Default::default());
        let state =
            Arc::new(Mutex::new(SampleState { file, monitor, handles, phases, interval, rows }));
        let ((stop, stopped), shared) = (mpsc::channel(), Arc::downgrade(&state));
        let sample = move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)
                && let Some(state) = shared.upgrade()
            {
                interval = lock(&state).sample();
            }
        };
        let thread = thread::Builder::new().name("windrow sample".into());
        thread.spawn(sample).map_err(crate::ulimit::thread_error)?;
        Ok(Self { rank: setup.rank, state, _stop: stop })
    }

    /// This PE's lines of the CSV file. PE 0's start with the header.
    fn text(&self, state: &SampleState) -> io::Result<Vec<u8>> {
        let mut table = csv::Writer::from_writer(Vec::new());
        if self.rank == 0 {
            let names = state.handles.iter().map(|handle| handle.variable().name);
            table.write_record(["seconds", "pe", "phase"].into_iter().chain(names))?;
        }
        for Reading { time, phases, values } in &state.rows {
            let phase = spreadsheet_text(&phases.join(" > ")).into_owned();
            let first = [format!("{:.6}", time.as_secs_f64()), self.rank.to_string(), phase];
            table.write_record(first.into_iter().chain(values.iter().map(u64::to_string)))?;
        }
        table.into_inner().map_err(|failure| failure.into_error())
    }
}

impl Tool for Sample {
    fn message(&self, message: &Message) -> Flow {
        let mut state = lock(&self.state);
        state.phases.follow(message);
        if message.key() == Key::FLUSH {
            state.sample();
        }
        Flow::Pass
    }

    fn finish(&self, job: &Finish<'_>) -> Result<()> {
        let mut state = lock(&self.state);
        state.sample();
        let (own, mut file) = (self.text(&state)?, state.file.take());
        job.gather(&own, |_, rows| file.as_mut().expect("PE 0 has the file").write_all(rows))?;
        file.map_or(Ok(()), ToolFile::commit)
    }
}
