//! Counts the bytes of buffers between groups of PEs, for a sweep's heat map.
//!
//! The built-in tool `traffic` also intercepts puts, which would slow the direct modes. The tool in
//! this file intercepts only whole buffers.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use windrow::rma::Reduce;
use windrow::tools::{Done, Kind, Next, Operation, Tool};
use windrow::{Pe, Result, Settings};

/// The PEs of a larger job are divided into this many groups of consecutive ranks.
const MOST_GROUPS: usize = 16;

/// What one PE has sent to each group.
type Sent = Arc<[AtomicU64; MOST_GROUPS]>;

/// The counts of this process's PEs, by rank.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<BTreeMap<usize, Sent>>>);

struct Counter {
    pes: usize,
    sent: Sent,
}

fn group(rank: usize, pes: usize) -> usize {
    rank * pes.min(MOST_GROUPS) / pes
}

impl Tool for Counter {
    fn wants(&self) -> &[Kind] {
        &[Kind::Flush]
    }

    fn operation<'a>(&self, flush: &Operation<'_>, next: Next<'a>) -> Done<'a> {
        if let Some(peer) = flush.peer {
            // Only the PE's own thread flushes a kernel's buffers, so a load and a store are
            // enough. An atomic add would wait for the stores that filled the buffer.
            let sent = &self.sent[group(peer, self.pes)];
            sent.store(sent.load(Relaxed) + flush.bytes, Relaxed);
        }
        next.call()
    }
}

impl Meter {
    pub fn attach(&self, settings: Settings) -> Settings {
        let meter = self.clone();
        settings.with_tool("heat-map", move |setup| {
            Ok(Counter { pes: setup.size, sent: meter.of(setup.rank) })
        })
    }

    fn of(&self, rank: usize) -> Sent {
        self.0.lock().expect("no holder panics").entry(rank).or_default().clone()
    }

    pub fn clear(&self, pe: &Pe) {
        self.of(pe.rank()).iter().for_each(|bytes| bytes.store(0, Relaxed));
    }

    /// Collective: the bytes since [`Meter::clear`], with a row for each group that sends.
    pub fn collect(&self, pe: &Pe) -> Result<Vec<Vec<u64>>> {
        let groups = pe.size().min(MOST_GROUPS);
        let mut cells = vec![0; groups * groups];
        let own = &mut cells[group(pe.rank(), pe.size()) * groups..][..groups];
        own.iter_mut().zip(&*self.of(pe.rank())).for_each(|(to, from)| *to = from.load(Relaxed));
        pe.world().reduce(Reduce::Sum, &mut cells)?;
        Ok(cells.chunks(groups).map(Vec::from).collect())
    }
}
