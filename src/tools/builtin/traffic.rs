//! The tool `traffic`: how much each PE sent to each peer.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;

use super::lock;
use super::phases::Phases;
use crate::Result;
use crate::tools::{Done, Finish, Flow, Kind, Message, Next, Operation, Setup, Tool, ToolFile};

/// Writes `traffic.csv`: the items and bytes of each PE's buffers, puts, gets and atomics, by peer.
pub struct Traffic {
    rank: usize,
    state: Mutex<TrafficState>,
}

opaque_debug!(Traffic);

#[derive(Default)]
struct TrafficState {
    file: Option<ToolFile>,
    phases: Phases,
    /// The items and bytes sent to each peer. A peer that was sent nothing has no entry.
    sent: BTreeMap<usize, [u64; 2]>,
}

impl Traffic {
    /// Starts the tool. Pass this function to [`Settings::with_tool`](crate::Settings::with_tool).
    pub fn start(setup: &Setup<'_>) -> Result<Self> {
        let state =
            TrafficState { file: setup.create("traffic", "csv")?, ..TrafficState::default() };
        Ok(Self { rank: setup.rank, state: Mutex::new(state) })
    }
}

impl Tool for Traffic {
    fn wants(&self) -> &[Kind] {
        &[Kind::Put, Kind::Get, Kind::Atomic, Kind::Flush]
    }

    fn operation<'a>(&self, operation: &Operation<'_>, next: Next<'a>) -> Done<'a> {
        let mut state = lock(&self.state);
        if let Some(peer) = operation.peer.filter(|_| !state.phases.is_off) {
            let [items, bytes] = state.sent.entry(peer).or_default();
            (*items, *bytes) = (*items + operation.items, *bytes + operation.bytes);
        }
        drop(state);
        next.call()
    }

    fn message(&self, message: &Message) -> Flow {
        lock(&self.state).phases.follow(message);
        Flow::Pass
    }

    fn finish(&self, job: &Finish<'_>) -> Result<()> {
        let TrafficState { mut file, sent, .. } = std::mem::take(&mut *lock(&self.state));
        let rows = sent
            .iter()
            .map(|(peer, [items, bytes])| format!("{},{peer},{items},{bytes}\n", self.rank));
        let header = if self.rank == 0 { "source,destination,items,bytes\n" } else { "" };
        let own = header.to_owned() + &String::from_iter(rows);
        job.gather(own.as_bytes(), |_, rows| {
            file.as_mut().expect("PE 0 has the file").write_all(rows)
        })?;
        file.map_or(Ok(()), ToolFile::commit)
    }
}
