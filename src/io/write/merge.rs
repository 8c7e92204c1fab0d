//! Brings the encoded rows of all PEs to PE 0, in the order of their keys, with little memory on any PE.

use bytemuck::{Pod, Zeroable};

use crate::queue::{BytesOp, Options, Outbox, WithBytes};
use crate::rma::Team;
use crate::{Queue, Result};

/// A run starts with its key and its length.
const HEADER_BYTES: usize = 16;

/// Encoded rows that have not been written, as *runs* of rows with one key. The keys ascend.
#[derive(Default)]
pub(super) struct Runs {
    bytes: Vec<u8>,
    /// The start of the last run, unless there is no run.
    last: Option<usize>,
    /// The key of the latest row.
    pub key: u64,
}

/// Each run's key and rows.
fn runs(mut bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let [key, len]: [u64; 2] = bytemuck::pod_read_unaligned(bytes.split_off(..HEADER_BYTES)?);
        Some((key, bytes.split_off(..len as usize)?))
    })
}

impl Runs {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Adds the row that `encode` appends.
    #[inline]
    pub fn push<T>(&mut self, key: u64, encode: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.last.filter(|_| key == self.key).unwrap_or(self.bytes.len());
        self.bytes.resize(self.bytes.len().max(start + HEADER_BYTES), 0);
        let outcome = encode(&mut self.bytes);
        let header = [key, (self.bytes.len() - start - HEADER_BYTES) as u64];
        self.bytes[start..][..HEADER_BYTES].copy_from_slice(bytemuck::bytes_of(&header));
        (self.last, self.key) = (Some(start), key);
        outcome
    }

    /// Passes the rows of each run to `write`, and forgets them.
    pub fn drain<E>(
        &mut self,
        mut write: impl FnMut(&[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        runs(&self.bytes).try_for_each(|(_, rows)| write(rows))?;
        self.bytes.clear();
        self.last = None;
        Ok(())
    }
}

/// Carries runs from the PE with this rank.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Delivery(usize);

impl BytesOp for Delivery {
    type State<'a> = Vec<(usize, Vec<u8>)>;
    type Sends = ();

    fn apply(self, bytes: &[u8], received: &mut Self::State<'_>, _: &mut Outbox<()>) {
        received.push((self.0, bytes.into()));
    }
}

pub(super) struct Merger<'a> {
    team: &'a Team,
    queue: Queue<'a, WithBytes<Delivery>>,
}

impl<'a> Merger<'a> {
    /// Collective.
    pub fn new(team: &'a Team) -> Result<Self> {
        Ok(Self { team, queue: Queue::with_options(team, Options::new().name("table"))? })
    }

    /// Collective: moves to PE 0 the runs that no later row of any PE can precede, and passes their rows to `write`
    /// there. Ties go by rank. Returns whether any PE `has_more` rows.
    pub fn round(
        &mut self,
        own: &mut Runs,
        has_more: bool,
        mut write: impl FnMut(&[u8]),
    ) -> Result<bool> {
        let rank = self.team.rank() as u64;
        let mut bound = [if has_more { [own.key, rank] } else { [u64::MAX; 2] }];
        self.team.reduce_with(&mut bound, Ord::min)?;
        let ready = runs(&own.bytes).take_while(|&(key, _)| [key, rank] <= bound[0]);
        let (ready, mut received) =
            (ready.map(|run| HEADER_BYTES + run.1.len()).sum::<usize>(), Vec::new());
        if ready > 0 {
            self.queue.push_bytes(
                &mut received,
                0,
                Delivery(self.team.rank()),
                &own.bytes[..ready],
            );
            own.bytes.drain(..ready);
            own.last = own.last.and_then(|start| start.checked_sub(ready));
        }
        self.queue.finish(&mut received)?;
        received.sort_unstable_by_key(|&(origin, _)| origin);
        let mut all = Vec::from_iter(received.iter().flat_map(|(_, bytes)| runs(bytes)));
        all.sort_by_key(|&(key, _)| key);
        all.into_iter().for_each(|(_, rows)| write(rows));
        Ok(bound[0] != [u64::MAX; 2])
    }
}
