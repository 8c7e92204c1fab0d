//! The tool `trace`: a timeline of every PE, in the Trace Event format.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::json;

use super::phases::{PhaseChange, Phases};
use super::reservoir::Reservoir;
use super::{FORMAT, lock};
use crate::Result;
use crate::tools::{
    Done, Finish, Flow, Key, Kind, Message, Monitor, Next, Operation, Setup, Tool, ToolFile,
};

/// The most phases, buffers and other operations that a PE keeps. Each has a reservoir of its own, so
/// that none crowds out another.
const MOST_EVENTS: [usize; 3] = [50_000, 20_000, 50_000];

/// Writes `trace.json`, with each PE's phases, collectives, waits and buffers.
pub struct Trace {
    monitor: Monitor,
    rank: usize,
    state: Mutex<TraceState>,
}

opaque_debug!(Trace);

struct Event {
    /// `None` for a phase.
    kind: Option<Kind>,
    name: Arc<str>,
    thread: usize,
    /// The start and the end, on the job's clock.
    times: [Duration; 2],
    buffer: Option<SentBuffer>,
}

#[derive(Clone, Copy, Serialize)]
struct SentBuffer {
    to: usize,
    items: u64,
    bytes: u64,
}

/// The format's event that names or orders a process.
#[derive(Serialize)]
struct MetadataEvent {
    name: &'static str,
    ph: &'static str,
    pid: usize,
    tid: usize,
    args: serde_json::Value,
}

/// The format's event that has a start and a duration, in microseconds.
#[derive(Serialize)]
struct CompleteEvent<'a> {
    name: &'a str,
    cat: String,
    ph: &'static str,
    ts: f64,
    dur: f64,
    pid: usize,
    tid: usize,
    args: Arguments,
}

/// Written as `{}` if the event sent no buffer.
#[derive(Serialize)]
struct Arguments {
    #[serde(flatten)]
    buffer: Option<SentBuffer>,
}

struct TraceState {
    file: Option<ToolFile>,
    phases: Phases,
    /// For each open phase, when it was entered or recording was first on in it; `None` if
    /// recording has been off throughout.
    starts: Vec<Option<Duration>>,
    /// The recorded phases, buffers and other operations.
    events: [Reservoir<Event>; 3],
    /// The threads seen so far, the PE's main thread first. An index in this set is the trace's
    /// `tid`.
    threads: IndexSet<ThreadId>,
}

impl Trace {
    /// Starts the tool. Pass this function to [`Settings::with_tool`](crate::Settings::with_tool).
    pub fn start(setup: &Setup<'_>) -> Result<Self> {
        let (file, threads) = (setup.create("trace", "json")?, [thread::current().id()].into());
        let ((phases, starts), events) = (Default::default(), MOST_EVENTS.map(Reservoir::new));
        let state = Mutex::new(TraceState { file, phases, starts, events, threads });
        Ok(Self { monitor: setup.monitor.clone(), rank: setup.rank, state })
    }

    /// This PE's events as JSON objects, each preceded by a comma and a newline.
    fn text(&self, state: &TraceState) -> String {
        let pid = self.rank;
        let metadata = |name, args| line(&MetadataEvent { name, ph: "M", pid, tid: 0, args });
        let mut text = metadata("process_name", json!({"name": format!("PE {pid}")}));
        text += &metadata("process_sort_index", json!({"sort_index": pid}));
        let mut events = Vec::from_iter(state.events.iter().flat_map(Reservoir::kept));
        let all: usize = state.events.iter().map(Reservoir::offered).sum();
        if events.len() < all {
            let label = format!("{} of {all} events; the shortest are sampled", events.len());
            text += &metadata("process_labels", json!({"labels": label}));
        }
        events.sort_by_key(|event| (event.times[0], std::cmp::Reverse(event.times[1])));
        for &Event { kind, ref name, thread: tid, times: [start, end], buffer } in events {
            let cat = kind.map_or("phase".into(), |kind| format!("{kind:?}").to_lowercase());
            let [ts, dur] = [start, end - start].map(|time| time.as_nanos() as f64 / 1e3);
            let args = Arguments { buffer };
            text += &line(&CompleteEvent { name, cat, ph: "X", ts, dur, pid, tid, args });
        }
        text
    }
}

fn line(event: &impl Serialize) -> String {
    format!(",\n{}", serde_json::to_string(event).expect("JSON can hold it"))
}

impl TraceState {
    fn follow(&mut self, message: &Message, now: Duration) {
        match self.phases.follow(message) {
            Some(PhaseChange::Entered) => {
                self.starts.push(Some(now).filter(|_| !self.phases.is_off))
            }
            Some(PhaseChange::Left(name)) => self.leave(name, now),
            None if message.key() == Key::ON => {
                self.starts.iter_mut().for_each(|it| _ = it.get_or_insert(now))
            }
            None => {}
        }
    }

    fn leave(&mut self, name: Arc<str>, now: Duration) {
        if let Some(start) = self.starts.pop().flatten() {
            let event = Event { kind: None, name, thread: 0, times: [start, now], buffer: None };
            self.events[0].offer([start, now], || event);
        }
    }
}

impl Tool for Trace {
    fn wants(&self) -> &[Kind] {
        &[Kind::Order, Kind::Wait, Kind::Collective, Kind::Flush]
    }

    fn operation<'a>(&self, operation: &Operation<'_>, next: Next<'a>) -> Done<'a> {
        let (start, done) = (self.monitor.elapsed(), next.call());
        let (times, mut state) = ([start, self.monitor.elapsed()], lock(&self.state));
        let Operation { kind, name, peer, items, bytes, .. } = *operation;
        if !state.phases.is_off {
            let TraceState { events, threads, .. } = &mut *state;
            events[if kind == Kind::Flush { 1 } else { 2 }].offer(times, || {
                let (thread, _) = threads.insert_full(thread::current().id());
                let buffer = peer.map(|to| SentBuffer { to, items, bytes });
                Event { kind: Some(kind), name: name.into(), thread, times, buffer }
            });
        }
        done
    }

    fn message(&self, message: &Message) -> Flow {
        let mut state = lock(&self.state);
        state.follow(message, self.monitor.elapsed());
        Flow::Pass
    }

    fn finish(&self, job: &Finish<'_>) -> Result<()> {
        let mut state = lock(&self.state);
        while let Some(name) = state.phases.open.pop() {
            state.leave(name, self.monitor.elapsed());
        }
        let (own, mut file) = (self.text(&state), state.file.take());
        job.gather(own.as_bytes(), |pe, events| {
            let file = file.as_mut().expect("PE 0 has the file");
            if pe == 0 {
                write!(
                    file,
                    r#"{{"displayTimeUnit":"ms","otherData":{{"format":{FORMAT}}},"traceEvents":["#
                )?;
            }
            file.write_all(&events[usize::from(pe == 0)..])
        })?;
        let Some(mut file) = file else { return Ok(()) };
        file.write_all(b"\n]}\n")?;
        file.commit()
    }
}
