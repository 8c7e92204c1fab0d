//! The order in which requests went down their links, by which their replies are merged.

/// A queue of link indices. It never overflows, as each entry stands for a place in some buffer.
#[derive(Default)]
pub(super) struct ReplyOrder {
    /// Its length is a power of two, or zero where items get no reply.
    links: Box<[u16]>,
    /// Entries ever added and ever removed; both wrap.
    added: usize,
    removed: usize,
}

impl ReplyOrder {
    pub fn new(length: usize) -> Self {
        Self { links: vec![0; length].into(), added: 0, removed: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.added == self.removed
    }

    #[inline(always)]
    pub fn pen<const ON: bool>(&mut self) -> OrderWriter<'_, ON> {
        OrderWriter { links: &mut self.links, added: self.added, home: &mut self.added }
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

/// The end of a trail, held in registers while a loop writes to it. It does nothing unless `ON`.
pub(super) struct OrderWriter<'a, const ON: bool> {
    links: &'a mut [u16],
    added: usize,
    home: &'a mut usize,
}

impl<const ON: bool> OrderWriter<'_, ON> {
    #[inline(always)]
    pub fn note<const N: usize>(&mut self, links: [usize; N]) {
        if !ON {
            return;
        }
        let mask = self.links.len().wrapping_sub(1);
        if let Some(places) = self.links[self.added & mask..].first_chunk_mut::<N>() {
            *places = std::array::from_fn(|index| links[index] as u16);
        } else {
            std::hint::cold_path();
            (0..N).for_each(|index| {
                self.links[self.added.wrapping_add(index) & mask] = links[index] as u16
            });
        }
        self.added = self.added.wrapping_add(N);
    }
}

impl<const ON: bool> Drop for OrderWriter<'_, ON> {
    #[inline(always)]
    fn drop(&mut self) {
        if ON {
            *self.home = self.added;
        }
    }
}
