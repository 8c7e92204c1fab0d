//! Brings the members' records to rank 0, which holds only one member's at a time.
#![allow(unsafe_code)]

use std::io;

use super::{Call, Team};
use crate::Result;
use crate::fabric::{AccessWidth, Action, Address, Operation, Region};
use crate::rma::context::CheckedOperation;

/// Even the least arena has room for this.
const PIECE_BYTES: usize = 1 << 20;

impl Team {
    /// Rank 0 fetches the bytes of each member in turn.
    pub(in crate::rma) fn gather_records(
        &self,
        own: &[u8],
        take: &mut dyn FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> Result<()> {
        let lengths = self.fcollect(&[own.len()])?;
        let most = lengths.iter().copied().max().unwrap_or(0).clamp(1, PIECE_BYTES);
        let call = Call {
            what: "hands in a tool's records",
            arguments: &[most as u64],
            text: format_args!(""),
        };
        let block = self.reserve(&call, Region::Arena, most)?;
        let at = Address { region: Region::Arena, offset: block.bytes.start };
        let (mut pieces, mut taken) = (own.chunks(most), Ok(()));
        let mut stage = |is_turn: bool| {
            if let Some(piece) = is_turn.then(|| pieces.next()).flatten() {
                // SAFETY: the block has room, and rank 0 reads it only between two meetings.
                unsafe {
                    self.runtime
                        .own_arena(at.offset)
                        .as_ptr()
                        .copy_from_nonoverlapping(piece.as_ptr(), piece.len())
                };
            }
            self.sync_on(&call)
        };
        stage(true)?;
        for (rank, length) in lengths.into_iter().enumerate() {
            let mut fetched = vec![0; if self.rank() == 0 { length } else { 0 }];
            for start in (0..length).step_by(most) {
                if start > 0 {
                    self.sync_on(&call).and_then(|()| stage(rank == self.rank()))?;
                }
                if let Some(into) = fetched.get_mut(start..length.min(start + most)) {
                    let action = Action::Read { into: into.as_mut_ptr(), bytes: into.len() };
                    // SAFETY: every member keeps its block until they agree below, and the read is waited for.
                    unsafe {
                        self.runtime.context().post(CheckedOperation::new(Operation {
                            pe: self.pe_of(rank),
                            at,
                            width: AccessWidth::One,
                            action,
                        }))
                    };
                    self.runtime.context().complete_all();
                }
            }
            taken =
                taken.and_then(|()| if self.rank() == 0 { take(rank, &fetched) } else { Ok(()) });
        }
        self.agree(taken.map_err(Into::into))
    }
}
