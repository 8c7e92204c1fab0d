//! The two exchanges, each dense and sparse: from owners to ghosts, and from ghosts to owners.

use bytemuck::Pod;

use super::{Frontier, Partition, Values, Vertex};
use crate::Result;
use crate::graph::local::ghosts_of;

impl Partition<'_> {
    /// Collective: copies each owner's value to all the vertex's ghosts.
    ///
    /// ```
    /// use windrow::graph::{Partition, SparseMatrix};
    ///
    /// let sums = windrow::run_threads(2, |pe| {
    ///     let matrix = SparseMatrix::from_entries(pe.world(), 4, 4, [(0, 1), (0, 3), (1, 2)])?;
    ///     let graph = Partition::new(pe.world(), &matrix)?;
    ///     let mut values = graph.values(0);
    ///     graph.vertices().for_each(|vertex| values[vertex] = 10 * graph.index(vertex));
    ///     graph.update_ghosts(&mut values)?;
    ///     let mut sums = graph.values_from(|it| graph.neighbours(it).map(|end| values[end]).sum());
    ///     graph.merge_ghosts(&mut sums, |one: u64, other| one + other)?;
    ///     Ok(graph.by_offset(sums))
    /// })?;
    /// assert_eq!(sums, [[40, 0], [20, 0]]); // Vertices 0 and 2, then 1 and 3.
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn update_ghosts<T: Pod>(&self, values: &mut Values<T>) -> Result<()> {
        let _caller = self.team().enter_as("updates ghosts");
        self.check(values.graph);
        self.local().ghosts.update(&self.messenger, &mut values.cells)
    }

    /// Collective: as [`Partition::update_ghosts`], if only the values of `changed` differ from their
    /// ghosts' values. Sends only those values, if that is cheaper.
    #[track_caller]
    pub fn update_ghosts_of<T: Pod>(
        &self,
        changed: &Frontier,
        values: &mut Values<T>,
    ) -> Result<()> {
        let _caller = self.team().enter_as("updates ghosts");
        [changed.graph, values.graph].into_iter().for_each(|graph| self.check(graph));
        // A sparse update searches for each vertex's mirrors, and sends a number with each value.
        if 8 * changed.len > self.layout().len() {
            return self.update_ghosts(values);
        }
        let mirrors = self.local().ghosts.sorted_mirrors();
        let updates = Vec::from_iter(changed.iter().flat_map(|own| {
            let value = values[own];
            ghosts_of(mirrors, own.0).map(move |(rank, ghost)| (rank, ghost, value))
        }));
        self.messenger.send(updates.into_iter(), |ghost, value| values.cells[ghost] = value)
    }

    /// Collective: merges the value of each ghost into the owner's value. Ghosts keep their values.
    ///
    /// The number of ghosts depends on the PEs, so start ghosts at the merge's identity, such as 0 for a sum.
    #[track_caller]
    pub fn merge_ghosts<T: Pod>(
        &self,
        values: &mut Values<T>,
        merge: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let _caller = self.team().enter_as("merges ghosts");
        self.check(values.graph);
        self.local().ghosts.merge(&self.messenger, &mut values.cells, merge)
    }

    /// Collective: sends each `(vertex, item)` to the vertex's owner. There, `receive` gets the owner's
    /// own `Vertex` and the item. This is the sparse form of [`Partition::merge_ghosts`].
    #[track_caller]
    pub fn send_to_owners<T: Pod>(
        &self,
        items: impl IntoIterator<Item = (Vertex, T)>,
        mut receive: impl FnMut(Vertex, T),
    ) -> Result<()> {
        let _caller = self.team().enter_as("sends to owners");
        let (ghosts, own_rank) = (&self.local().ghosts, self.team().rank());
        let items = items.into_iter().map(|(vertex, item)| {
            let (rank, number) =
                if self.owns(vertex) { (own_rank, vertex.0 as u32) } else { ghosts.home(vertex.0) };
            (rank, number, item)
        });
        self.messenger.send(items, |own, item| receive(Vertex(own), item))
    }

    /// Collective: sends the item of each split vertex to the ghosts that have pieces of its row. Returns
    /// this PE's pieces that got an item.
    pub(super) fn send_to_pieces<T: Pod>(
        &self,
        items: impl Iterator<Item = (Vertex, T)>,
    ) -> Result<Vec<(Vertex, T)>> {
        let (local, mut pieces) = (self.local(), Vec::new());
        if local.has_pieces {
            let items = items.filter(|(own, _)| local.is_split(own.0)).flat_map(|(own, item)| {
                ghosts_of(&local.piece_mirrors, own.0).map(move |(rank, ghost)| (rank, ghost, item))
            });
            self.messenger.send(items, |ghost, item| pieces.push((Vertex(ghost), item)))?;
        }
        Ok(pieces)
    }
}
