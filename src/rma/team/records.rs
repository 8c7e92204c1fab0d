//! Gathers a tool's records to rank 0, which holds only one member's records at a time.

use std::io;

use super::staging::{Rma, StagingBuffer};
use super::{Call, Team};
use crate::Result;

/// Even the smallest arena has room for a buffer of this size.
const MAX_PIECE_BYTES: usize = 1 << 20;

impl Team {
    /// Collective: on rank 0, calls `consume` with each member's rank and bytes, in order of rank.
    /// After `consume` fails it is not called again, and every member gets the error.
    pub(in crate::rma) fn gather_records(
        &self,
        own: &[u8],
        consume: &mut dyn FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> Result<()> {
        let lengths = self.fcollect(&[own.len()])?;
        let piece_bytes = lengths.iter().copied().max().unwrap_or(0).clamp(1, MAX_PIECE_BYTES);
        let arguments = &[piece_bytes as u64];
        let call = Call { arguments, ..Call::plain("hands in a tool's records") };
        let buffer = StagingBuffer::new(self, &call, piece_bytes)?;
        let (mut pieces, mut outcome) = (own.chunks(piece_bytes), Ok(()));
        let mut stage_next_piece =
            || buffer.copy(pieces.next().map(|piece| (self.rank(), 0, Rma::Put(piece))));
        stage_next_piece();
        self.sync_on(&call)?;
        for (rank, length) in lengths.into_iter().enumerate() {
            let mut records = vec![0; if self.rank() == 0 { length } else { 0 }];
            for start in (0..length).step_by(piece_bytes) {
                if start > 0 {
                    // Rank 0 has read the previous piece by the first sync, and reads the next piece
                    // after the second.
                    self.sync_on(&call)?;
                    if rank == self.rank() {
                        stage_next_piece();
                    }
                    self.sync_on(&call)?;
                }
                if let Some(into) = records.get_mut(start..length.min(start + piece_bytes)) {
                    buffer.copy([(rank, 0, Rma::Get(into))]);
                }
            }
            if self.rank() == 0 {
                outcome = outcome.and_then(|()| consume(rank, &records));
            }
        }
        self.agree(outcome.map_err(Into::into))
    }
}
