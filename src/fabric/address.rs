//! Names a place in symmetric memory.

/// A range of memory that every PE has and that its peers can reach. It starts on a page boundary,
/// and is zero when the job starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    /// Users' symmetric arrays.
    Heap,
    /// The library's own buffers, which no user's address can reach.
    Arena,
}

impl Region {
    /// `ALL[region as usize] == region`.
    pub const ALL: [Self; 2] = [Self::Heap, Self::Arena];
}

/// A symmetric address: it names the same place in the memory of any PE.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Address {
    pub region: Region,
    /// In bytes from the start of the region.
    pub offset: usize,
}
