//! The one conveyor that carries a partition's items, whatever their type.

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::rma::Team;
use crate::{Conveyor, Result};

pub const BLOCK_BYTES: usize = 120;

/// A value for one place of an array.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Update<T> {
    place: u32,
    value: T,
}

/// Consecutive bytes of an array.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Block {
    /// The position of the first byte in the array, times 256, plus the number of bytes.
    header: u64,
    bytes: [u8; BLOCK_BYTES],
}

/// A range of an array on this PE, which corresponds to a range of an array on another PE.
#[derive(Debug)]
pub struct Run {
    pub rank: usize,
    pub range: Range<usize>,
    pub remote_start: usize,
}

impl Run {
    /// Each position on this PE, with the corresponding position on the other PE.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, u32)> {
        self.range.clone().zip(self.remote_start as u32..)
    }
}

pub struct Messenger<'a> {
    pub team: &'a Team,
    conveyor: RefCell<Conveyor<'a, Block>>,
}

impl<'a> Messenger<'a> {
    /// Collective.
    pub fn new(team: &'a Team) -> Result<Self> {
        Ok(Self { team, conveyor: Conveyor::new(team)?.into() })
    }

    /// Collective: as [`Conveyor::exchange`].
    #[inline(always)]
    pub fn exchange<T: Pod>(
        &self,
        items: impl Iterator<Item = (usize, T)>,
        mut receive: impl FnMut(&[T]),
    ) -> Result<()> {
        self.conveyor.borrow_mut().exchange_as(items, |batch| receive(&batch))
    }

    /// Collective: sends each `(rank, place, value)`, and gives `receive` each place and value that
    /// arrives.
    #[inline(always)]
    pub fn send<T: Pod>(
        &self,
        items: impl Iterator<Item = (usize, u32, T)>,
        mut receive: impl FnMut(usize, T),
    ) -> Result<()> {
        let items = items.map(|(rank, place, value)| (rank, Update { place, value }));
        self.exchange(items, |updates| {
            updates.iter().for_each(|&Update { place, value }| receive(place as usize, value));
        })
    }

    /// Collective: copies each run of `from` to its range of `into` on the other PE. If all PEs say
    /// that the runs `are_long`, values travel in blocks; otherwise each value travels with its place.
    pub fn copy_runs<T: Pod>(
        &self,
        runs: &[Run],
        are_long: bool,
        from: &[T],
        into: &mut [T],
    ) -> Result<()> {
        if !are_long {
            let items = runs
                .iter()
                .flat_map(|run| run.pairs().map(|(here, there)| (run.rank, there, from[here])));
            return self.send(items, |place, value| into[place] = value);
        }
        let blocks = runs.iter().flat_map(|run| {
            let bytes: &[u8] = bytemuck::cast_slice(&from[run.range.clone()]);
            let starts = (run.remote_start * size_of::<T>()..).step_by(BLOCK_BYTES);
            bytes.chunks(BLOCK_BYTES).zip(starts).map(|(chunk, start)| {
                let mut block =
                    Block { header: (start << 8 | chunk.len()) as u64, ..Block::zeroed() };
                block.bytes[..chunk.len()].copy_from_slice(chunk);
                (run.rank, block)
            })
        });
        let into: &mut [u8] = bytemuck::cast_slice_mut(into);
        self.exchange(blocks, |blocks| {
            for Block { header, bytes } in blocks {
                let (start, length) = (*header as usize >> 8, *header as usize % 256);
                into[start..][..length].copy_from_slice(&bytes[..length]);
            }
        })
    }
}
