//! The input of histogram and index-gather: unsorted cells of a distributed table. Also the sizes
//! of scatter's items, which a sweep must know too.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, Zipf};
use windrow::graph::{Labels, Layout, Reader, SparseMatrix};
use windrow::{Pe, Result};

use super::{Input, MOST_INPUTS, Size, count, deliver, part};

const RANK_BITS: u32 = 22;
pub const USUAL_TABLE_WORDS: u64 = 10_000;
/// The size of an item of scatter is a multiple of this many bytes.
pub const WORD: u64 = 8;
const MOST_ITEM_BYTES: u64 = 64 << 10;
/// The most bytes that a PE sends in scatter, unless `-n` is given.
pub const USUAL_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct TableOptions {
    /// Items that each PE sends
    #[arg(short = 'n', long, value_name = "N", default_value = "1M", value_parser = count::<0>, conflicts_with = "file")]
    items: u64,
    /// Cells of the table on each PE, of 8 bytes each
    #[arg(short = 'T', long, value_name = "N", default_value_t = USUAL_TABLE_WORDS, value_parser = count::<1>, conflicts_with = "file")]
    table_words: u64,
    /// Zipf exponent of the targets: cell k is chosen in proportion to 1 / (k + 1)^S; 0 is uniform
    #[arg(long, value_name = "S", default_value_t = 0.0, value_parser = skew, conflicts_with = "file")]
    skew: f64,
    /// How many such inputs must fit in memory together.
    #[arg(skip = 1_u64)]
    inputs: u64,
}

pub fn item_bytes(text: &str) -> std::result::Result<u64, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    bytes
        .filter(|bytes| (WORD..=MOST_ITEM_BYTES).contains(bytes) && bytes % WORD == 0)
        .ok_or("expected a multiple of 8 bytes, up to 64KiB")
}

pub fn skew(text: &str) -> std::result::Result<f64, &'static str> {
    let value = text.parse().ok().filter(|value| (0.0..=100.0).contains(value));
    // -0 is in that range, and would be stored as another point than 0.
    value.map(f64::abs).ok_or("expected a number from 0 to 100, such as 1.2")
}

/// An endless stream of this PE's random choices from `0..targets`, with Zipf exponent `skew`.
pub fn draw(pe: &Pe, input: &Input, targets: u64, skew: f64) -> impl Iterator<Item = u64> {
    let mut random = input.random(pe.rank() as u64);
    let zipf = Zipf::new(targets as f64, skew).expect("both are in range");
    let mut skewed = Xoshiro256PlusPlus::seed_from_u64(random.clone().u64(..));
    std::iter::repeat_with(move || match skew > 0.0 {
        true => zipf.sample(&mut skewed) as u64 - 1,
        false => random.u64(..targets),
    })
}

impl Size for TableOptions {
    fn reduced(&self) -> Option<Self> {
        const MOST: u64 = 10_000;
        (self.items > MOST).then_some(Self { items: MOST, ..*self })
    }

    fn scaled(&self, share: f64) -> Option<Self> {
        Some(Self { items: part(self.items, share), inputs: MOST_INPUTS, ..*self })
    }
}

/// The rank and the offset in a word of [`Targets::words`].
#[inline(always)]
pub fn unpack(word: u64) -> (usize, u64) {
    ((word & ((1 << RANK_BITS) - 1)) as usize, word >> RANK_BITS)
}

pub fn pack((rank, offset): (usize, usize)) -> u64 {
    (offset as u64) << RANK_BITS | rank as u64
}

pub struct Targets {
    /// Who owns each cell.
    pub table: Layout,
    /// The cells that this PE's items go to, each packed as a rank and an offset.
    pub words: Vec<u64>,
    /// The length of `words`, summed over all PEs.
    pub total: u64,
    /// The input file's matrix. It has one entry for each of `words`, in the column of that word's
    /// cell.
    pub matrix: Option<SparseMatrix>,
    pub labels: Labels,
}

impl Targets {
    /// Collective. The kernel will hold `per_item` words of memory for each item, and `per_cell` for each
    /// cell of the table.
    pub fn new(
        pe: &Pe,
        input: &Input,
        options: &TableOptions,
        [per_item, per_cell]: [u64; 2],
    ) -> Result<Self> {
        let mut labels = Labels::counted_from(0);
        let (table, words, matrix): (_, Vec<u64>, _) = if input.has_files() {
            let graph = input.read(pe, Reader::new())?;
            let matrix = graph.matrix;
            labels = graph.labels;
            let table = matrix.columns();
            let words = matrix.local_entries().map(|(_, column)| pack(table.locate(column)));
            (table, words.collect(), Some(matrix))
        } else {
            let &TableOptions { items, table_words, skew, inputs } = options;
            let words =
                items.saturating_mul(per_item).saturating_add(table_words.saturating_mul(per_cell));
            pe.check_memory(
                &format!("-n {items} -T {table_words}"),
                words.saturating_mul(8 * inputs),
            )?;
            let table = Layout::cyclic(pe.world(), table_words * pe.size() as u64);
            let cells = draw(pe, input, table.len(), skew).take(items as usize);
            let words = cells.map(|cell| pack(table.locate(cell)));
            (table, words.collect(), None)
        };
        let total = pe.world().sum(words.len() as u64)?;
        Ok(Self { table, words, total, matrix, labels })
    }

    /// Collective: counts the items that go to each of this PE's cells, with code that no mode
    /// uses.
    pub fn counts(&self, pe: &Pe) -> Result<Vec<u64>> {
        let mut counts = vec![0; self.table.max_local_len()];
        deliver(pe, self.words.iter().map(|&word| unpack(word)), |offset| {
            counts[offset as usize] += 1
        })?;
        Ok(counts)
    }
}
