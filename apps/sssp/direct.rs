//! Delta-stepping with an atomic minimum for each edge. Distances are not negative, so their bits
//! compare as the floats do.

use std::collections::BTreeMap;

use windrow::graph::{Layout, SparseMatrix, SsspOptions};
use windrow::rma::{Symmetric, Update};
use windrow::{Pe, Result};

pub struct Direct<'pe> {
    pe: &'pe Pe,
    distances: Symmetric<'pe, u64>,
    /// The number of vertices whose distance has fallen in this round, followed by their offsets.
    changed: Symmetric<'pe, usize>,
    /// Whether each vertex is listed in `changed`.
    is_listed: Symmetric<'pe, u32>,
}

impl<'pe> Direct<'pe> {
    pub fn new(pe: &'pe Pe, vertices: Layout) -> Result<Self> {
        let most = vertices.max_local_len();
        Ok(Self {
            pe,
            distances: pe.alloc(most)?,
            changed: pe.alloc(1 + most)?,
            is_listed: pe.alloc(most)?,
        })
    }

    fn offer(&self, (rank, offset): (usize, usize), distance: f64) {
        let is_closer = self.distances.fetch_update(rank, offset, Update::Min(distance.to_bits()))
            > distance.to_bits();
        if is_closer && self.is_listed.swap(rank, offset, 1) == 0 {
            self.changed.put(rank, 1 + self.changed.fetch_add(rank, 0, 1), offset);
        }
    }

    pub fn run(&mut self, graph: &SparseMatrix, source: u64) -> Result<Vec<f64>> {
        let (world, me, vertices) = (self.pe.world(), self.pe.rank(), graph.rows());
        let (delta, mut steps) =
            (SsspOptions::new().delta_for(world, graph)?, BTreeMap::<u64, Vec<_>>::new());
        self.distances.with_local(|own| own.fill(f64::INFINITY.to_bits()))?;
        self.offer(vertices.locate(source), 0.0);
        loop {
            world.barrier()?;
            for offset in (1..=self.changed.swap(me, 0, 0)).map(|at| self.changed.get(me, at)) {
                let distance = f64::from_bits(self.distances.get(me, offset));
                self.is_listed.put(me, offset, 0);
                steps
                    .entry((distance / delta).floor().to_bits())
                    .or_default()
                    .push((offset, distance));
            }
            let step = world.min(steps.keys().next().copied().unwrap_or(u64::MAX))?;
            if step == u64::MAX {
                return Ok((0..vertices.local_len())
                    .map(|it| f64::from_bits(self.distances.get(me, it)))
                    .collect());
            }
            for (offset, distance) in steps.remove(&step).unwrap_or_default() {
                if self.distances.get(me, offset) == distance.to_bits() {
                    graph.weighted_row(offset).for_each(|(to, weight)| {
                        self.offer(vertices.locate(to), distance + weight)
                    });
                }
            }
        }
    }
}
