//! A user's own algorithm on partitions, beside the algorithms that are built on them.

use windrow::graph::{
    self, BfsOptions, Direction, PagerankOptions, Partition, SparseMatrix, SsspOptions,
};

#[test]
fn a_program_of_steps_and_exchanges_finds_what_the_library_finds() {
    super::job(3, |pe| {
        let (world, ring) = (pe.world(), (0..12).map(|vertex| (vertex, (vertex + 1) % 12)));
        let matrix = SparseMatrix::from_entries(world, 12, 12, ring)?.symmetrize(world)?;
        let graph = Partition::new(world, &matrix)?.with_direction(Direction::Pull)?;
        let (mut depths, mut frontier) = (graph.values(u64::MAX), graph.frontier([0])?);
        assert_eq!(graph.expand(&frontier, &mut graph.visited(&frontier))?.len(), 2);
        frontier.iter().for_each(|source| depths[source] = 0);
        while !frontier.is_empty() {
            frontier =
                graph.advance(&frontier, &mut depths, |_, it| it + 1, |it, _| it, u64::min)?;
        }
        graph.update_ghosts(&mut depths)?;
        assert!(
            graph
                .vertices()
                .all(|it| graph.neighbours(it).all(|end| depths[end].abs_diff(depths[it]) == 1))
        );
        let (mut ones, mut degrees) = (graph.values(1), graph.values(0));
        graph.gather(&mut ones, &mut degrees, 0, |one, other| one + other, |_, sum| sum)?;
        assert_eq!(graph.by_offset(degrees), graph::kcore(world, &matrix)?);

        let tree = graph::bfs_tree(world, &matrix, 0, BfsOptions::new())?;
        assert_eq!(graph.by_offset(depths), tree.distances);
        assert_eq!(graph::sssp_tree(world, &matrix, 0, SsspOptions::new())?.parents, tree.parents);
        assert_eq!(graph::lcc(world, &matrix)?, [0.0; 4]);
        assert_eq!(graph::cdlp(world, &matrix, 0)?, Vec::from_iter(matrix.rows().local_indices()));
        assert!(
            graph::pagerank_from(world, &matrix, &[0], PagerankOptions::new().tolerance(1e-3))?
                .change
                < 1e-3
        );
        Ok(())
    });
}
