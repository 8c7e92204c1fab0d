//! Randperm: a random permutation, spread over the PEs.

use windrow::graph::{Layout, Reader, random_permutation};
use windrow::rma::Symmetric;
use windrow::{Pe, Result};

use crate::harness::{
    Answer, Input, Kernel, Mode, Row, Size, Verdict, Work, count, made, make, misplaced, part,
};

/// The most fixed points that the check accepts. A random permutation has one, on average.
const MOST_FIXED: u64 = 30;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Length of the permutation on each PE; with a file, the permutation has one index for each
    /// row
    #[arg(short = 'n', long, value_name = "N", default_value = "1M", value_parser = count::<0>, conflicts_with = "file")]
    rows: u64,
}

impl Size for Options {
    fn reduced(&self) -> Option<Self> {
        (self.rows > 3000).then_some(Self { rows: 3000 })
    }

    fn scaled(&self, share: f64) -> Option<Self> {
        Some(Self { rows: part(self.rows, share) })
    }
}

struct Randperm<'pe> {
    pe: &'pe Pe,
    layout: Layout,
    random: fastrand::Rng,
    seed: u64,
    first_index: u64,
    is_checked: bool,
    permutation: Vec<u64>,
    /// For `direct`: the board, and the result. The board has twice as many places as there are
    /// indices, and each place holds 0 or an index plus 1.
    board: Option<[Symmetric<'pe, u64>; 2]>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &Options,
) -> Result<Box<dyn Kernel + 'pe>> {
    let len = match input.has_files() {
        true => input.read(pe, Reader::new())?.matrix.rows().len(),
        false => options.rows.saturating_mul(pe.size() as u64),
    };
    let (layout, random) =
        (Layout::new(pe.world(), len, input.spread()), input.random(pe.rank() as u64));
    input.footprint.check(pe, &format!("a permutation of {len}"), len, 0.0)?;
    let (seed, first_index) = (input.seed, input.first_index());
    Ok(Box::new(Randperm {
        pe,
        layout,
        random,
        is_checked: input.is_checked,
        seed,
        first_index,
        permutation: Vec::new(),
        board: None,
    }))
}

/// Dart throwing: each index tries random places of the board until it claims a free one. Then the
/// board is compacted.
fn directly(
    pe: &Pe,
    layout: Layout,
    mut random: fastrand::Rng,
    [board, result]: &mut [Symmetric<u64>; 2],
) -> Result<Vec<u64>> {
    for index in layout.local_indices() {
        while board.compare_swap(
            random.usize(..pe.size()),
            random.usize(..board.len()),
            0,
            index + 1,
        ) != 0
        {}
    }
    let hits = board
        .with_local(|own| Vec::from_iter(own.iter().filter_map(|place| place.checked_sub(1))))?;
    for (index, place) in hits.iter().zip(pe.world().prefix_sum(hits.len() as u64)?.0..) {
        let (rank, offset) = layout.locate(place);
        result.put(rank, offset, *index);
    }
    result.with_local(|own| own[..layout.local_len()].to_vec())
}

impl Kernel for Randperm<'_> {
    fn work(&self) -> Work {
        Work { items: self.layout.len(), item_bytes: 16 }
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        self.permutation.clear();
        if mode == Mode::Direct {
            let (pe, most) = (self.pe, self.layout.max_local_len());
            for array in make(&mut self.board, || Ok([pe.alloc(2 * most)?, pe.alloc(most)?]))? {
                array.with_local(|own| own.fill(0))?;
            }
        }
        Ok(())
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        self.permutation = match mode {
            Mode::Direct => {
                directly(self.pe, self.layout, self.random.clone(), made(&mut self.board))
            }
            _ => random_permutation(self.pe.world(), self.layout, self.seed),
        }?;
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        let (world, len) = (self.pe.world(), self.layout.len());
        let result = vec![("rows", len), ("entries", len)];
        if !self.is_checked {
            return Ok(Verdict { wrong: 0, result });
        }
        let fixed = self
            .layout
            .local_indices()
            .zip(&self.permutation)
            .filter(|(place, index)| place == *index)
            .count();
        let wrong = world.sum(misplaced(self.pe, self.layout, &self.permutation)? as u64)?;
        let wrong = wrong + world.sum(fixed as u64)?.saturating_sub(MOST_FIXED);
        Ok(Verdict { wrong, result })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        let rows =
            self.permutation.iter().map(|index| Row::new([(self.first_index + index).into()]));
        Ok(Answer::new(&["index"], self.layout.local_indices().zip(rows)))
    }
}
