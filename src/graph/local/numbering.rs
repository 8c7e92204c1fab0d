//! Gives dense local numbers to a PE's own vertices and to its ghosts.
//!
//! The own vertices come first, and then the ghosts of each other PE in turn. In a skewed graph, each of
//! these groups is ordered by falling degree, so that the values read most share cache lines. Otherwise
//! the order of the indices is kept, with the locality that the indices have.

use rustc_hash::FxHashMap;

use crate::graph::Layout;

/// A graph is skewed if vertices with this many times the mean degree have over one in this many of
/// the edges.
const SKEW: u64 = 8;

/// A number for each vertex index, which is zero at first.
#[derive(Debug)]
pub enum IndexTable {
    /// For a PE whose edges outnumber the graph's vertices, so that memory still follows the edges.
    Dense(Vec<u32>),
    Sparse(FxHashMap<u64, u32>),
}

impl IndexTable {
    /// For a PE with `size` edges and vertices.
    pub fn new(vertices: Layout, size: usize) -> Self {
        match vertices.len() <= 2 * size as u64 {
            true => Self::Dense(vec![0; vertices.len() as usize]),
            false => Self::Sparse(FxHashMap::default()),
        }
    }

    #[inline(always)]
    fn entry(&mut self, index: u64) -> &mut u32 {
        match self {
            Self::Dense(table) => &mut table[index as usize],
            Self::Sparse(table) => table.entry(index).or_default(),
        }
    }

    /// Before [`IndexTable::number`]: records that this PE uses a vertex so many times more.
    #[inline(always)]
    pub fn count(&mut self, index: u64, uses: usize) {
        let entry = self.entry(index);
        *entry = entry.saturating_add(uses.try_into().unwrap_or(u32::MAX));
    }

    /// Numbers the vertices that were counted, and returns the index of each number. If those vertices
    /// are `u32::MAX` or more, the table is meaningless.
    pub fn number(&mut self, vertices: Layout, own_rank: usize) -> Vec<u64> {
        let mut used = match self {
            Self::Dense(table) => {
                Vec::from_iter((0..).zip(table.iter().copied()).filter(|&(_, uses)| uses > 0))
            }
            Self::Sparse(table) => table.iter().map(|(&index, &uses)| (index, uses)).collect(),
        };
        let uses = || used.iter().map(|&(_, uses)| u64::from(uses));
        let total: u64 = uses().sum();
        let hot = SKEW * total / used.len().max(1) as u64;
        let is_skewed = SKEW * uses().filter(|&uses| uses > hot).sum::<u64>() > total;
        // Replace each count by its sort key. The low byte has the class of the degree.
        for (index, key) in &mut used {
            let rank = vertices.locate(*index).0;
            let group = if rank == own_rank { 0 } else { rank as u32 + 1 };
            let class = if is_skewed { degree_class(*key) } else { 0 };
            *key = group << 8 | u32::from(!class);
        }
        used.sort_unstable_by_key(|&(index, key)| (key, index));
        for (number, &(index, _)) in used.iter().enumerate() {
            *self.entry(index) = (number as u32).wrapping_add(1);
        }
        used.iter().map(|&(index, _)| index).collect()
    }

    /// After [`IndexTable::number`]: the local number of a vertex, if the vertex has one.
    #[inline(always)]
    pub fn find(&self, index: u64) -> Option<u32> {
        match self {
            Self::Dense(table) => table[index as usize].checked_sub(1),
            Self::Sparse(table) => table.get(&index).map(|entry| entry - 1),
        }
    }
}

/// Rises with the degree, in four steps for each doubling. Rows of like length also keep the branch
/// at the end of a row predictable.
fn degree_class(degree: u32) -> u8 {
    (((degree as f32).to_bits() >> 21) - (1.0_f32.to_bits() >> 21)) as u8
}
