//! A `flat_map` for the loops that send an item along each edge.
//!
//! The standard `flat_map` is not inlined into the conveyor's sorting loop. Each item then passes
//! through memory, where one wide load of two recent stores defeats store forwarding and stalls.

use std::ops::Range;

use bytemuck::Zeroable;

struct ExpandSpans<S, V, F> {
    spans: S,
    value: V,
    entries: Range<usize>,
    item: F,
}

/// Yields `item(value, entry)` for each `(value, span)` and each entry in the span.
pub fn expand_spans<V: Copy + Zeroable, T>(
    spans: impl Iterator<Item = (V, Range<usize>)>,
    item: impl Fn(V, usize) -> T,
) -> impl Iterator<Item = T> {
    ExpandSpans { spans, value: V::zeroed(), entries: 0..0, item }
}

impl<S, V: Copy, T, F> Iterator for ExpandSpans<S, V, F>
where
    S: Iterator<Item = (V, Range<usize>)>,
    F: Fn(V, usize) -> T,
{
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        loop {
            if let Some(entry) = self.entries.next() {
                return Some((self.item)(self.value, entry));
            }
            (self.value, self.entries) = self.spans.next()?;
        }
    }
}
