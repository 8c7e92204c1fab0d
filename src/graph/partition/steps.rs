//! The steps that move values along edges. An edge is followed on the PE that holds the edge, and only
//! the results for ghosts are sent.

use bytemuck::{Pod, bytes_of};

use super::{Direction, Frontier, Partition, Values, Vertex, Visited};
use crate::Result;

/// A search pulls once its frontier has more than one in this many of the unvisited vertices' edges. Most
/// of those vertices then find a neighbour in the frontier among their first few edges.
const PULL_SHARE: u64 = 14;
/// The vertices that [`Partition::gather`] finishes at once.
const GATHER_BLOCK: usize = 512;

impl Partition<'_> {
    /// Collective: one level of a breadth-first search. Returns the targets of the edges out of
    /// `frontier` that are not yet in `visited`, and adds those targets to `visited`. Panics unless
    /// `visited` has the frontier's members.
    ///
    /// ```
    /// use windrow::graph::{Partition, SparseMatrix};
    ///
    /// windrow::run_threads(2, |pe| {
    ///     let matrix = SparseMatrix::from_entries(pe.world(), 3, 3, [(0, 0), (0, 1), (0, 2)])?;
    ///     let graph = Partition::new(pe.world(), &matrix)?;
    ///     let source = graph.frontier([0])?;
    ///     assert_eq!(graph.expand(&source, &mut graph.visited(&source))?.len(), 2);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn expand(&self, frontier: &Frontier, visited: &mut Visited) -> Result<Frontier> {
        let _caller = self.team().enter_as("expands a frontier");
        [frontier.graph, visited.graph].into_iter().for_each(|graph| self.check(graph));
        let is_visited = |own| visited.contains(own);
        assert!(
            frontier.iter().all(is_visited),
            "expanded a frontier that has not been visited; the visited set must contain every vertex of the frontier"
        );
        let Some(local) = self.local else { return self.expand_per_edge(frontier, visited) };
        let unvisited_edges = self.matrix.entry_count().saturating_sub(visited.edges);
        let (set, mut found, mut ghosts) = (&mut visited.set, Vec::new(), Vec::new());
        let mut note = |end| if self.owns(end) { found.push(end) } else { ghosts.push(end) };
        if self.pulls(frontier, unvisited_edges / PULL_SHARE) {
            let (mut members, incoming) = (self.set_of(frontier), local.incoming(false));
            local.ghosts.update_set(&self.messenger, &mut members)?;
            // The frontier's ghosts need not look for a neighbour.
            set.insert_all(&members);
            set.insert_where(&incoming.filled, |row| {
                let is_found = incoming.row(row).iter().any(|&end| members.contains(end as usize));
                is_found.then(|| note(Vertex(row))).is_some()
            });
        } else {
            let pieces = self.send_to_pieces(frontier.iter().map(|own| (own, 0_u8)))?;
            let pieces = Vec::from_iter(pieces.into_iter().map(|(ghost, _)| ghost));
            for rows in [&frontier.own, &pieces] {
                for (at, row) in rows.iter().enumerate() {
                    local.outgoing.prefetch(|ahead| Some(rows.get(at + ahead)?.0), false);
                    let ends = local.outgoing.row(row.0).iter().map(|&end| end as usize);
                    ends.filter(|&end| set.insert(end)).for_each(|end| note(Vertex(end)));
                }
            }
        }
        self.send_to_owners(ghosts.into_iter().map(|ghost| (ghost, ())), |own, ()| {
            found.extend(set.insert(own.0).then_some(own));
        })?;
        self.measure(found).inspect(|next| visited.edges += next.edges)
    }

    /// Collective: sends a message along each edge out of `frontier`, and merges the messages into the
    /// values of the edges' targets. Returns the vertices whose values have changed.
    ///
    /// | Closure | Is given | Returns |
    /// |---|---|---|
    /// | `message` | a member of the frontier, and its value before the step | the member's message |
    /// | `along` | a message, and the weight of an edge | what arrives at the edge's target |
    /// | `merge` | two values | their merge, which must not depend on order or grouping |
    #[track_caller]
    pub fn advance<M: Pod, T: Pod>(
        &self,
        frontier: &Frontier,
        values: &mut Values<T>,
        mut message: impl FnMut(Vertex, T) -> M,
        along: impl Fn(M, f64) -> T,
        merge: impl Fn(T, T) -> T,
    ) -> Result<Frontier> {
        let _caller = self.team().enter_as("advances a frontier");
        [frontier.graph, values.graph].into_iter().for_each(|graph| self.check(graph));
        let local = self.local();
        let mut sent = Vec::from_iter(frontier.iter().map(|own| (own, message(own, values[own]))));
        // `touched` has each vertex that a message has reached, with its value before the step. A ghost
        // holds only the merge of this step's messages.
        let (mut seen, mut touched) = (self.take_scratch(), Vec::new());
        let mut deliver = |values: &mut Values<T>, touched: &mut Vec<_>, end: Vertex, value: T| {
            let is_first = seen.insert(end.0);
            touched.extend(is_first.then_some((end, values[end])));
            values[end] =
                if is_first && !self.owns(end) { value } else { merge(values[end], value) };
        };
        if self.pulls(frontier, self.matrix.entry_count() / 2) {
            let (mut members, mut messages) = (self.set_of(frontier), self.values(M::zeroed()));
            sent.iter().for_each(|&(own, message)| messages[own] = message);
            local.ghosts.update_set(&self.messenger, &mut members)?;
            self.update_sources(&mut messages)?;
            let incoming = local.incoming(self.matrix.weights().is_some());
            for row in 0..self.len() {
                let mut merged = None;
                incoming.for_each_edge(row, |end, weight| {
                    if members.contains(end) {
                        let value = along(messages.cells[end], weight);
                        merged = Some(merged.map_or(value, |merged| merge(merged, value)));
                    }
                });
                merged.inspect(|&value| deliver(values, &mut touched, Vertex(row), value));
            }
        } else {
            sent.extend(self.send_to_pieces(sent.iter().copied())?);
            for (at, &(row, message)) in sent.iter().enumerate() {
                local.outgoing.prefetch(|ahead| Some(sent.get(at + ahead)?.0.0), true);
                local.outgoing.for_each_edge(row.0, |end, weight| {
                    deliver(values, &mut touched, Vertex(end), along(message, weight));
                });
            }
        }
        let ghosts = touched.iter().filter(|(vertex, _)| !self.owns(*vertex));
        let ghosts = Vec::from_iter(ghosts.map(|&(ghost, _)| (ghost, values[ghost])));
        self.send_to_owners(ghosts, |own, value| deliver(values, &mut touched, own, value))?;
        self.return_scratch(seen, touched.iter().map(|&(vertex, _)| vertex));
        let mut changed = Vec::new();
        for (vertex, before) in touched {
            if !self.owns(vertex) {
                values[vertex] = before;
            } else if bytes_of(&before) != bytes_of(&values[vertex]) {
                changed.push(vertex);
            }
        }
        self.measure(changed)
    }

    /// Collective: for each own vertex, merges the values of `from` over the sources of the edges into the
    /// vertex, and stores `finish(vertex, merged)` in `into`. `identity` is the merge of no values.
    ///
    /// This is the fastest step for algorithms in which every vertex is active, such as PageRank. The step
    /// may overwrite the ghosts' values in both `from` and `into`.
    #[track_caller]
    #[inline]
    pub fn gather<T: Pod>(
        &self,
        from: &mut Values<T>,
        into: &mut Values<T>,
        identity: T,
        merge: impl Fn(T, T) -> T,
        mut finish: impl FnMut(Vertex, T) -> T,
    ) -> Result<()> {
        let _caller = self.team().enter_as("gathers along edges");
        [from.graph, into.graph].into_iter().for_each(|graph| self.check(graph));
        let mut unmerged = None;
        if let Some(local) = self.local {
            self.update_sources(from)?;
            if local.is_symmetric && !local.has_pieces {
                // No ghost adds to an own row, so each block can be finished while it is in cache.
                unmerged = Some(&local.outgoing);
            } else {
                local.incoming(false).merge_rows(0, &mut into.cells, &from.cells, identity, &merge);
                if local.is_symmetric {
                    let pieces = Vec::from_iter(
                        local.piece_rows.iter().map(|&it| (Vertex(it), into.cells[it])),
                    );
                    self.send_to_owners(pieces, |own, value| into[own] = merge(into[own], value))?;
                } else {
                    self.merge_ghosts(into, &merge)?;
                }
            }
        } else {
            self.gather_per_edge(from, into, identity, &merge)?;
        }
        let blocks = into.cells[..self.vertices().len()].chunks_mut(GATHER_BLOCK);
        for (block, first) in blocks.zip((0..).step_by(GATHER_BLOCK)) {
            unmerged.inspect(|rows| rows.merge_rows(first, block, &from.cells, identity, &merge));
            block
                .iter_mut()
                .zip(first..)
                .for_each(|(cell, own)| *cell = finish(Vertex(own), *cell));
        }
        Ok(())
    }

    /// Collective: a step of a shortest-path search. For each own vertex and value in `active`, lowers
    /// the value of each edge's target to `along(value, weight)`, if that is less. An entry of `active`
    /// is skipped if the vertex's value has fallen below the entry's.
    ///
    /// `lowered` is called each time that an own vertex's value falls. If `lowered` returns true, the
    /// vertex becomes active at once, without waiting for other PEs. On return, `active` has the active
    /// vertices that need another step.
    ///
    /// A ghost remembers the least value that it has sent, and sends only lower values. So after raising
    /// any value, call [`Partition::update_ghosts`] before the next step.
    #[track_caller]
    pub fn relax<T: Pod + PartialOrd>(
        &self,
        active: &mut Vec<(Vertex, T)>,
        values: &mut Values<T>,
        along: impl Fn(T, f64) -> T,
        mut lowered: impl FnMut(Vertex, T) -> bool,
    ) -> Result<()> {
        let _caller = self.team().enter_as("relaxes edges");
        self.check(values.graph);
        let is_current = |values: &[T], (vertex, value): (Vertex, T)| !values[vertex.0].lt(&value);
        let values = &mut values.cells[..];
        active.retain(|&entry| is_current(values, entry));
        let Some(local) = self.local else {
            return self.relax_per_edge(active, values, along, lowered);
        };
        active.extend(self.send_to_pieces(active.iter().copied())?);
        let (mut seen, mut ghosts) = (self.take_scratch(), Vec::new());
        let (mut next, mut later, mut found) = (Vec::new(), Vec::new(), [0; _]);
        while !active.is_empty() {
            for (at, &(row, value)) in active.iter().enumerate() {
                local.outgoing.prefetch(|ahead| Some(active.get(at + ahead)?.0.0), true);
                if !is_current(values, (row, value)) {
                    continue;
                }
                let along = |weight| along(value, weight);
                local.outgoing.lower_ends(
                    row.0,
                    values,
                    &mut found,
                    along,
                    #[inline(always)]
                    |end, offer| {
                        if !self.owns(Vertex(end)) {
                            ghosts.extend(seen.insert(end).then_some(Vertex(end)));
                        } else if lowered(Vertex(end), offer) {
                            // The pieces of a split row can only be told in the next step.
                            let list = if local.is_split(end) { &mut later } else { &mut next };
                            list.push((Vertex(end), offer));
                        }
                    },
                );
            }
            active.clear();
            active.append(&mut next);
        }
        active.append(&mut later);
        self.return_scratch(seen, ghosts.iter().copied());
        let (own_values, ghost_values) = values.split_at_mut(self.vertices().len());
        let first_ghost = own_values.len();
        let offers = ghosts.into_iter().map(|ghost| (ghost, ghost_values[ghost.0 - first_ghost]));
        self.send_to_owners(offers, |own, offer| {
            if offer < own_values[own.0] {
                own_values[own.0] = offer;
                active.extend(lowered(own, offer).then_some((own, offer)));
            }
        })
    }

    /// Whether a step pulls, if pulling pays once the frontier has more than `threshold` edges. A pull
    /// also has a fixed cost for each vertex and ghost.
    fn pulls(&self, frontier: &Frontier, threshold: u64) -> bool {
        let fixed_cost = (self.layout().len() + self.local().ghosts.total) / 4;
        match self.direction {
            Direction::Auto => frontier.edges > threshold.max(fixed_cost),
            direction => direction == Direction::Pull,
        }
    }

    /// Collective: updates the ghosts that are sources in `LocalGraph::incoming`.
    fn update_sources<T: Pod>(&self, values: &mut Values<T>) -> Result<()> {
        if self.local().is_symmetric {
            return self.update_ghosts(values);
        }
        let split = self.local().split_degrees.keys().map(|&own| (Vertex(own), values.cells[own]));
        self.send_to_pieces(split)?.into_iter().for_each(|(ghost, value)| values[ghost] = value);
        Ok(())
    }
}
