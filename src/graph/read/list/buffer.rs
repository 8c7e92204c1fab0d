//! Holds the edges that one PE has read, until all vertices are known and can be numbered.
//!
//! An edge is one word with the 32-bit ids of its ends, and then a word for any weight. While all labels are
//! numbers that fit, a number is its own id. The first other label starts an [`Interner`].

use std::hash::{BuildHasher, RandomState};

use rustc_hash::FxHashSet;

use super::interner::Interner;
use crate::containers::SAMPLE_EDGES;
use crate::fabric::prefer_huge_pages;
use crate::graph::read::fields::check_length;
use crate::graph::read::{Reader, Weights};
use crate::graph::relabel::{Ranking, relabel};
use crate::graph::{Label, Labels, Layout};
use crate::io::Parsed;
use crate::rma::Team;
use crate::{Error, ErrorKind, Result};

/// The lists of [`EdgeBuffer::lists`]. A vertex that is listed alone is kept as a loop.
const DIRECTED: usize = 0;
const UNDIRECTED: usize = 1;
const VERTICES: usize = 2;

const BATCH_EDGES: usize = 512;
/// A list grows by an eighth, and by at least this many words.
const LEAST_GROWTH: usize = 1 << 12;
/// One in 2 to this power of the distinct edges is sampled.
const SAMPLE_BITS: u32 = 10;
/// Repeats may take this many words, and as many again as the distinct edges take.
const SLACK_WORDS: usize = 1 << 19;

pub(super) struct EdgeBuffer<'a> {
    team: &'a Team,
    reader: &'a Reader,
    /// The words of one edge.
    stride: usize,
    lists: [Vec<u64>; 3],
    /// The number of edges that have been pushed, with repeats.
    pub count: u64,
    interner: Option<Interner>,
    /// The weight and the list of each edge whose ends are in the interner's batch.
    batch: Vec<(f64, usize)>,
    /// A random sample of the distinct edges, which tells when sorting out the repeats is worth its time.
    sample: FxHashSet<u64>,
    /// Odd. An edge is sampled if the top bits of its product with this number are zero.
    multiplier: u64,
    /// The words that were left when the repeats were last dropped.
    distinct_words: usize,
}

impl<'a> EdgeBuffer<'a> {
    pub fn new(team: &'a Team, reader: &'a Reader, has_weights: bool) -> Self {
        let (lists, count, interner, batch, sample, distinct_words) = Default::default();
        let (stride, multiplier) =
            (1 + usize::from(has_weights), RandomState::new().hash_one(()) | 1);
        Self {
            team,
            reader,
            stride,
            lists,
            count,
            interner,
            batch,
            sample,
            multiplier,
            distinct_words,
        }
    }

    pub fn has_weights(&self) -> bool {
        self.stride == 2
    }

    /// Adds an edge, which the file may call undirected.
    #[inline(always)]
    pub fn push(&mut self, ends: [Label<'_>; 2], weight: f64, is_undirected: bool) -> Parsed<()> {
        let list = self.admit(weight, is_undirected)?;
        self.add(ends, weight, list)
    }

    /// As [`Self::push`], but quicker for labels that are known to be numbers.
    #[inline(always)]
    pub fn push_numbers(
        &mut self,
        from: u64,
        to: u64,
        weight: f64,
        is_undirected: bool,
    ) -> Parsed<()> {
        let list = self.admit(weight, is_undirected)?;
        self.add_numbers(from, to, weight, list)
    }

    /// Counts an edge and checks its weight. Returns the edge's list.
    #[inline(always)]
    fn admit(&mut self, weight: f64, is_undirected: bool) -> Parsed<usize> {
        if self.reader.weights == Weights::Lengths {
            check_length(weight)?;
        }
        self.count += 1;
        let is_undirected = self.reader.is_undirected || is_undirected && !self.reader.is_directed;
        Ok(if is_undirected { UNDIRECTED } else { DIRECTED })
    }

    pub fn push_vertex(&mut self, label: Label<'_>) -> Parsed<()> {
        self.add([label.clone(), label], 0.0, VERTICES)
    }

    #[inline(always)]
    fn add(&mut self, ends: [Label<'_>; 2], weight: f64, list: usize) -> Parsed<()> {
        match ends {
            [Label::Number(from), Label::Number(to)] => self.add_numbers(from, to, weight, list),
            _ => self.add_to_batch(ends, weight, list),
        }
    }

    #[inline(always)]
    fn add_numbers(&mut self, from: u64, to: u64, weight: f64, list: usize) -> Parsed<()> {
        match (from | to) >> 32 == 0 && self.interner.is_none() {
            true => self.store(from << 32 | to, weight, list),
            false => self.add_to_batch([Label::Number(from), Label::Number(to)], weight, list),
        }
    }

    #[inline(never)]
    fn add_to_batch(&mut self, ends: [Label<'_>; 2], weight: f64, list: usize) -> Parsed<()> {
        let interner = self.interner()?;
        ends.iter().for_each(|label| interner.push(label));
        self.batch.push((weight, list));
        if self.batch.len() == BATCH_EDGES { self.end_batch() } else { Ok(()) }
    }

    fn end_batch(&mut self) -> Parsed<()> {
        let ids = self.interner.as_mut().map_or(Ok(Vec::new()), Interner::take_ids)?;
        for (index, &[from, to]) in ids.as_chunks().0.iter().enumerate() {
            let (weight, list) = self.batch[index];
            self.store(u64::from(from) << 32 | u64::from(to), weight, list)?;
        }
        self.batch.clear();
        Ok(())
    }

    /// The interner. Starting it gives new ids to the ends of all edges so far.
    #[inline]
    fn interner(&mut self) -> Parsed<&mut Interner> {
        if self.interner.is_none() {
            let mut interner = Interner::new();
            for words in
                self.lists.iter_mut().flat_map(|list| list.chunks_mut(BATCH_EDGES * self.stride))
            {
                let numbers = words.iter().step_by(self.stride).flat_map(|&edge| ends(edge));
                numbers.for_each(|number| interner.push(&Label::Number(number as u64)));
                for (edge, &[from, to]) in
                    words.iter_mut().step_by(self.stride).zip(interner.take_ids()?.as_chunks().0)
                {
                    *edge = u64::from(from) << 32 | u64::from(to);
                }
            }
            self.interner = Some(interner);
        }
        Ok(self.interner.as_mut().expect("the interner has been started"))
    }

    #[inline(always)]
    fn store(&mut self, edge: u64, weight: f64, list: usize) -> Parsed<()> {
        if self.lists[list].len() + 2 > self.lists[list].capacity() {
            self.make_room(list)?;
        }
        self.lists[list].push(edge);
        if self.stride == 2 {
            self.lists[list].push(weight.to_bits());
        }
        if edge.wrapping_mul(self.multiplier) >> (64 - SAMPLE_BITS) == 0 {
            self.sample.insert(edge);
        }
        Ok(())
    }

    /// Drops the repeats if most edges are repeats. Then grows the list, unless the list would pass the PE's share
    /// of memory.
    #[cold]
    fn make_room(&mut self, list: usize) -> Parsed<()> {
        let words = |lists: &[Vec<u64>; 3]| lists.iter().map(Vec::len).sum::<usize>();
        let distinct = self.distinct_words.max((self.sample.len() << SAMPLE_BITS) * self.stride);
        if words(&self.lists) > 2 * distinct + SLACK_WORDS {
            self.lists.iter_mut().for_each(|list| drop_repeats(list, self.stride));
            self.distinct_words = words(&self.lists);
        }
        let growth = LEAST_GROWTH.max(self.lists[list].len() / 8);
        let bytes =
            8 * (words(&self.lists) + growth) + self.interner.as_ref().map_or(0, Interner::bytes);
        // The margin is for the rest of the program, so that this refusal comes before the allocator's.
        let task = format!("holding the {} edges so far", words(&self.lists) / self.stride);
        self.team
            .check_memory(&task, (bytes + bytes / 2) as u64)
            .map_err(|cause| cause.message().to_owned())?;
        self.lists[list].reserve_exact(growth);
        prefer_huge_pages(&mut self.lists[list]);
        Ok(())
    }

    /// Collective: whether any edge has no reverse added.
    fn is_directed(&self) -> Result<bool> {
        let mut lens = [self.lists[DIRECTED].len(), self.lists[UNDIRECTED].len()];
        self.team.reduce_with(&mut lens, Ord::max)?;
        Ok(lens[0] > 0 || lens[1] == 0 && !self.reader.is_undirected)
    }

    /// Collective: numbers the vertices of all PEs in the order of their labels.
    pub fn number(mut self) -> Result<(Layout, Labels, Entries)> {
        let (team, reader, stride) = (self.team, self.reader, self.stride);
        team.agree(self.end_batch().map_err(input))?;
        let is_directed = self.is_directed()?;
        let edges = || self.lists.iter().flat_map(|list| list.iter().step_by(stride).copied());
        let bits = edges().fold(0, |bits, edge| bits | edge);
        let bound =
            if self.interner.is_some() { u64::MAX } else { (bits >> 32 | bits) & 0xffff_ffff };
        let ranking = Ranking::new(team, bound, self.count, |marks| {
            edges().flat_map(ends).for_each(|id| marks.insert(id));
        })?;
        let spread = |lists: &[Vec<u64>; 3], len: u64, index: &dyn Fn(usize) -> u64| {
            let step =
                (lists[DIRECTED].len() + lists[UNDIRECTED].len()) / stride / SAMPLE_EDGES + 1;
            let sample =
                lists[..VERTICES].iter().flat_map(|list| list.iter().step_by(step * stride));
            reader.spread_for(team, len, sample.map(|&edge| ends(edge).map(index).into()))
        };
        let (layout, labels, indices) = match ranking {
            Some(ranking) => {
                let layout = Layout::new(
                    team,
                    ranking.len(),
                    spread(&self.lists, ranking.len(), &|id| ranking.index(id))?,
                );
                (layout, ranking.labels(layout), Indices::Ranked(ranking))
            }
            None => {
                team.agree(self.interner().map(drop).map_err(input))?;
                let seen = self.interner.take().map_or(Vec::new(), Interner::into_labels);
                let (indices, layout, labels) = relabel(team, seen, |len, indices| {
                    spread(&self.lists, len, &|id| indices[id])
                })?;
                (layout, labels, Indices::Listed(indices))
            }
        };
        let [words, undirected, _] = self.lists;
        Ok((
            layout,
            labels,
            Entries {
                words,
                undirected: Some(undirected),
                stride,
                indices,
                reverse: None,
                is_directed,
            },
        ))
    }
}

fn input(cause: String) -> Error {
    Error::new(ErrorKind::Input, cause)
}

#[inline(always)]
fn ends(edge: u64) -> [usize; 2] {
    [(edge >> 32) as usize, edge as u32 as usize]
}

/// Of the copies of an edge, keeps the one with the least weight.
fn drop_repeats(words: &mut Vec<u64>, stride: usize) {
    match stride {
        1 => words.sort_unstable(),
        _ => words.as_chunks_mut::<2>().0.sort_unstable_by(|one, other| {
            one[0].cmp(&other[0]).then(f64::from_bits(one[1]).total_cmp(&f64::from_bits(other[1])))
        }),
    }
    let mut len = 0;
    for at in (0..words.len()).step_by(stride) {
        if len == 0 || words[len - stride] != words[at] {
            words.copy_within(at..at + stride, len);
            len += stride;
        }
    }
    words.truncate(len);
}

/// The vertex index of each id.
enum Indices {
    Ranked(Ranking),
    Listed(Vec<u64>),
}

/// The matrix entries of a PE's edges. Their memory is given back as they are taken.
pub(super) struct Entries {
    /// The edges that are left of the current list.
    words: Vec<u64>,
    /// The undirected edges, until they become the current list.
    undirected: Option<Vec<u64>>,
    stride: usize,
    indices: Indices,
    /// The reverse of the latest entry, if that is still to come.
    reverse: Option<(u64, u64, f64)>,
    /// Whether any edge of any PE has no reverse added.
    pub is_directed: bool,
}

impl Iterator for Entries {
    type Item = (u64, u64, f64);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.reverse.is_some() {
            return self.reverse.take();
        } else if self.words.is_empty() {
            self.words = self.undirected.take()?;
        } else if self.words.len().is_multiple_of(1 << 21) {
            self.words.shrink_to_fit();
        }
        let weight = if self.stride == 2 { f64::from_bits(self.words.pop()?) } else { 1.0 };
        let [from, to] = ends(self.words.pop()?);
        let (from, to) = match &self.indices {
            Indices::Ranked(ranking) => (ranking.index(from), ranking.index(to)),
            Indices::Listed(indices) => (indices[from], indices[to]),
        };
        if self.undirected.is_none() && from != to {
            self.reverse = Some((to, from, weight));
        }
        Some((from, to, weight))
    }
}
