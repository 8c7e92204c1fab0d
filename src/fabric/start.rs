//! Brings the PEs of a job together around one segment.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use super::segment::{Segment, Sizes};
use super::shm::Shm;
use super::{Ending, Job, Pmi, Verdict, host};
use crate::{Error, ErrorKind, Result, Settings};

const DEFAULT_ARENA_BYTES: usize = 1 << 30;
/// Room for the world team's mailboxes, on top of what is asked for conveyors.
const ARENA_EXTRA_BYTES: usize = 1 << 20;

/// What start-up needs of a launcher.
pub(crate) trait KeyStore {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// Keys and values are short, and hold no space, `=` or line end.
    fn put(&self, key: &str, value: &str) -> Result<()>;
    /// Waits for all PEs, and makes what they put visible.
    fn barrier(&self) -> Result<()>;
    fn get(&self, key: &str) -> Result<String>;
}

/// What PE 0 decides for the whole job, so that PEs cannot differ in it.
#[derive(Clone, Copy)]
struct Terms {
    sizes: Sizes,
    pes_per_node: usize,
    memory_bytes: usize,
}

impl Terms {
    fn new(pes: usize, settings: &Settings) -> Self {
        let memory_bytes = host::memory_bytes() / pes;
        let heap = settings.symmetric_size.unwrap_or(memory_bytes);
        let arena = settings.arena_size.unwrap_or(DEFAULT_ARENA_BYTES) + ARENA_EXTRA_BYTES;
        let pes_per_node = settings.pes_per_node.unwrap_or(pes).min(pes);
        Self { sizes: Sizes { pes, heap, arena }, pes_per_node, memory_bytes }
    }

    fn encode(&self) -> String {
        let Sizes { heap, arena, .. } = self.sizes;
        format!("{heap},{arena},{},{}", self.pes_per_node, self.memory_bytes)
    }

    fn decode(pes: usize, text: &str) -> Option<Self> {
        let mut numbers = text.split(',').map(|number| number.parse().ok());
        let sizes = Sizes { pes, heap: numbers.next()??, arena: numbers.next()?? };
        Some(Self { sizes, pes_per_node: numbers.next()??, memory_bytes: numbers.next()?? })
    }

    fn job(&self, rank: usize) -> Job {
        Job {
            rank,
            pes: self.sizes.pes,
            pes_per_node: self.pes_per_node,
            all_mapped: true,
            heap_bytes: self.sizes.heap,
            arena_bytes: self.sizes.arena,
            memory_bytes: self.memory_bytes,
            fabric: "shm",
        }
    }
}

/// Joins a job of processes.
pub(crate) fn join(launcher: &Arc<Pmi>, settings: &Settings) -> Result<Shm> {
    let (terms, segment) = share_segment(&**launcher, settings)?;
    // A launcher that binds PEs leaves each a part of its own cores, so count the launcher's.
    let cores = rustix::thread::sched_getaffinity(rustix::process::getppid());
    let cores = cores.map_or(0, |cores| cores.count() as usize).max(host::cores());
    let ending = Ending::Processes(launcher.clone());
    Ok(Shm::new(terms.job(launcher.rank()), Arc::new(segment), ending, terms.sizes.pes > cores))
}

/// PE 0 makes the segment. The others open it through /proc, which lets in only the same user.
fn share_segment(store: &dyn KeyStore, settings: &Settings) -> Result<(Terms, Segment)> {
    let failure = |message: String| Error::new(ErrorKind::Launch, message);
    let host = host::identity().map_err(|cause| failure(format!("cannot read /proc: {cause}")))?;
    let mut original = None;
    if store.rank() == 0 {
        let terms = Terms::new(store.size(), settings);
        let file = original.insert(Segment::create(terms.sizes)?);
        store.put("windrow-host", &host)?;
        store.put("windrow-terms", &terms.encode())?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        store.put("windrow-segment", &path)?;
    }
    store.barrier()?;
    if store.get("windrow-host")? != host {
        let message = "is not on the machine of PE 0, and shared memory is the only fabric";
        return Err(failure(message.into()));
    }
    let terms = Terms::decode(store.size(), &store.get("windrow-terms")?);
    let terms = terms.ok_or_else(|| failure("PE 0 runs another version of Windrow".into()))?;
    let path = store.get("windrow-segment")?;
    let file = File::options().read(true).write(true).open(&path);
    let file =
        file.map_err(|cause| failure(format!("cannot open shared memory {path}: {cause}")))?;
    let segment = Segment::map(&file, terms.sizes)?;
    // PE 0 keeps the original open until all have theirs.
    store.barrier()?;
    Ok((terms, segment))
}

/// What the PEs of a job of threads share.
pub(crate) struct ThreadJob {
    terms: Terms,
    segment: Arc<Segment>,
    crowded: bool,
    pub verdict: Verdict,
}

impl ThreadJob {
    pub fn new(pes: usize, settings: &Settings) -> Result<Self> {
        let terms = Terms::new(pes, settings);
        let segment = Arc::new(Segment::map(&Segment::create(terms.sizes)?, terms.sizes)?);
        Ok(Self { terms, segment, crowded: pes > host::cores(), verdict: Verdict::default() })
    }

    pub fn pes(&self) -> usize {
        self.terms.sizes.pes
    }

    pub fn join(&self, rank: usize) -> Shm {
        let ending = Ending::Threads(self.verdict.clone());
        Shm::new(self.terms.job(rank), self.segment.clone(), ending, self.crowded)
    }
}
