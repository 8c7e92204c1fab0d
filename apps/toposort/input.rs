//! A random upper-triangular matrix with its rows and columns shuffled.

use windrow::graph::generate::scramble;
use windrow::graph::{Layout, SparseMatrix};
use windrow::{Pe, Result};

use crate::harness::{GraphOptions, Input, Size, count, mean, part};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Rows for each PE
    #[arg(short = 'n', long, value_name = "N", default_value = "100K", value_parser = count::<0>, conflicts_with = "file")]
    rows: u64,
    /// Mean entries in a row, with the one on the diagonal
    #[arg(short = 'z', long, value_name = "N", default_value_t = 10.0, value_parser = mean::<1>, conflicts_with = "file")]
    row_entries: f64,
}

impl Size for Options {
    const LEAST_SHARE: f64 = GraphOptions::LEAST_SHARE;

    fn reduced(&self) -> Option<Self> {
        let most = (5000.0 / self.row_entries).ceil() as u64;
        (self.rows > most).then_some(Self { rows: most, ..*self })
    }

    fn scaled(&self, share: f64) -> Option<Self> {
        Some(Self { rows: part(self.rows, share), ..*self })
    }
}

/// Collective. Each place above the diagonal has an entry with the same chance. A seed and a number
/// of rows give the same matrix on any number of PEs.
pub fn generate(pe: &Pe, input: &Input, options: &Options) -> Result<SparseMatrix> {
    let &Options { rows, row_entries } = options;
    let size = rows.saturating_mul(pe.size() as u64);
    let entries = size as f64 * row_entries.min(size as f64 / 2.0);
    input.footprint.check(pe, &format!("-n {rows} -z {row_entries}"), size, entries)?;

    let chance = (2.0 * (row_entries - 1.0) / (size as f64 - 1.0).max(1.0)).min(1.0);
    let shuffle = |stream| scramble(size, input.random(stream).u64(..));
    let (new_row, new_column) = (&shuffle(u64::MAX), &shuffle(u64::MAX - 1));
    let layout = Layout::cyclic(pe.world(), size);
    let entries = (0..layout.local_len()).flat_map(|offset| {
        let row = layout.index(offset);
        let (mut random, shuffled_row) = (input.random(row), new_row(row));
        // The gaps between entries are geometric.
        let next = move |&column: &u64| {
            let gap = (1.0 - random.f64()).ln() / (-chance).ln_1p();
            Some((column + 1).saturating_add(gap as u64))
                .filter(|&next| chance > 0.0 && next < size)
        };
        std::iter::successors(Some(row), next).map(move |column| (shuffled_row, new_column(column)))
    });
    SparseMatrix::build(pe.world(), Layout::new(pe.world(), size, input.spread()), size, entries)
}
