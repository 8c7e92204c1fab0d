//! The order in which requests were written to their links. Replies are merged in this order.

/// A ring buffer with the link of each request whose reply has not been merged. It never overflows,
/// since it has an entry for every place in every buffer of the hop.
pub(crate) struct ReplyOrder {
    /// The length is a power of two, or zero if items get no reply.
    links: Box<[u16]>,
    /// The entries ever added and ever removed. Both counts wrap.
    added: usize,
    removed: usize,
}

impl ReplyOrder {
    pub fn new(capacity: usize) -> Self {
        Self { links: vec![0; capacity].into(), added: 0, removed: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.added == self.removed
    }

    #[inline(always)]
    pub(super) fn append<const N: usize>(&mut self, links: [usize; N]) {
        let (added, mask) = (self.added, self.links.len().wrapping_sub(1));
        if let Some(places) = self.links[added & mask..].first_chunk_mut::<N>() {
            *places = std::array::from_fn(|index| links[index] as u16);
        } else {
            std::hint::cold_path();
            (0..N).for_each(|at| self.links[added.wrapping_add(at) & mask] = links[at] as u16);
        }
        self.added = added.wrapping_add(N);
    }

    /// The oldest entries, up to the point where the ring buffer wraps.
    pub fn oldest(&self) -> &[u16] {
        let rest = &self.links[self.removed & self.links.len().saturating_sub(1)..];
        &rest[..rest.len().min(self.added.wrapping_sub(self.removed))]
    }

    /// Removes the `count` oldest entries.
    pub fn remove(&mut self, count: usize) {
        self.removed = self.removed.wrapping_add(count);
    }
}
