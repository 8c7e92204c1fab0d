//! The order in which requests went down their links, by which their replies are merged.

/// A queue of link indices. It never overflows, as each entry stands for a place in some buffer.
#[derive(Default)]
pub(super) struct Trail {
    /// Its length is a power of two, or zero where items get no reply.
    links: Box<[u16]>,
    /// Entries ever added and ever removed; both wrap.
    added: usize,
    removed: usize,
}

impl Trail {
    pub fn new(length: usize) -> Self {
        Self { links: vec![0; length].into(), added: 0, removed: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.added == self.removed
    }

    #[inline(always)]
    pub fn pen(&mut self) -> Pen<'_> {
        Pen { links: &mut self.links, added: self.added, home: &mut self.added }
    }

    /// The oldest entries: all of them, or those before the queue wraps.
    pub fn oldest(&self) -> &[u16] {
        let rest = &self.links[self.removed & self.links.len().saturating_sub(1)..];
        &rest[..rest.len().min(self.added.wrapping_sub(self.removed))]
    }

    pub fn remove(&mut self, count: usize) {
        self.removed = self.removed.wrapping_add(count);
    }
}

/// The end of a trail, held in registers while a loop writes to it.
pub(super) struct Pen<'a> {
    links: &'a mut [u16],
    added: usize,
    home: &'a mut usize,
}

impl Pen<'_> {
    #[inline(always)]
    pub fn note(&mut self, link: usize) {
        self.links[self.added & self.links.len().wrapping_sub(1)] = link as u16;
        self.added = self.added.wrapping_add(1);
    }
}

impl Drop for Pen<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.home = self.added;
    }
}
