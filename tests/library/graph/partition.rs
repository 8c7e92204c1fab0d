//! The graph engine's parts and the algorithms on them, against serial models.

#[allow(dead_code)]
#[path = "../../../examples/betweenness.rs"]
mod betweenness;

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use windrow::graph::{
    self, BfsOptions, Direction, Frontier, Layout, OrientedGraph, PagerankOptions, Partition,
    Reader, SparseMatrix, Spread, SsspOptions, generate,
};
use windrow::{ErrorKind, Pe, Result};

use crate::common::{assert_error, fails, job, seeded, try_job};

const NONE: u64 = u64::MAX;

/// A graph, and the job that it is spread over.
#[derive(Clone, Debug)]
struct Case {
    pes: usize,
    hops: usize,
    spread: Spread,
    len: u64,
    edges: BTreeMap<(u64, u64), f64>,
}

/// Some graphs have hubs, which are split, and some are wide enough for values to travel in blocks.
fn cases() -> impl Strategy<Value = Case> {
    let spreads = prop::sample::select(vec![Spread::Cyclic, Spread::Block, Spread::Hashed]);
    let shape = (1..7_usize, 1..4_usize, spreads, prop_oneof![1..8_u64, 20..40_u64, 150..300_u64]);
    (shape, 0..5_u64, 0..3_u64, any::<bool>(), any::<u64>()).prop_map(
        |((pes, hops, spread, len), degree, hubs, is_symmetric, seed)| {
            let (mut random, mut edges) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
            for edge in 0..len * (degree + 2 * hubs) {
                let sources = if edge < len * degree { len } else { hubs.min(len) };
                let (from, to, weight) =
                    (random.u64(..sources), random.u64(..len), f64::from(random.u8(..4)));
                edges.insert((from, to), weight);
                edges.extend(is_symmetric.then_some(((to, from), weight)));
            }
            Case { pes, hops, spread, len, edges }
        },
    )
}

impl Case {
    fn run<R: Send + 'static>(
        &self,
        check: impl Fn(&Pe, &Self, &SparseMatrix) -> Result<R> + Send + Sync + 'static,
    ) -> Vec<R> {
        let case = self.clone();
        let program = move |pe: &Pe| {
            let own = case.edges.iter().skip(pe.rank()).step_by(pe.size());
            let entries = own.map(|(&(from, to), &weight)| (from, to, weight));
            let layout = Layout::new(pe.world(), case.len, case.spread);
            check(pe, &case, &SparseMatrix::build(pe.world(), layout, case.len, entries)?)
        };
        try_job(self.pes, &[("hops", self.hops), ("buffer-bytes", 512)], program).unwrap()
    }

    fn out_of(&self, from: u64) -> impl Iterator<Item = (u64, f64)> {
        self.edges.range((from, 0)..(from + 1, 0)).map(|(edge, &weight)| (edge.1, weight))
    }

    /// For each vertex, the far end of each edge into or out of it.
    fn ends(&self) -> Vec<Vec<u64>> {
        let mut ends = vec![Vec::new(); self.len as usize];
        for &(from, to) in self.edges.keys() {
            ends[from as usize].push(to);
            ends[to as usize].push(from);
        }
        ends
    }

    /// For each vertex, the other vertices that an edge joins it to.
    fn neighbours(&self) -> Vec<BTreeSet<u64>> {
        let others =
            |(own, ends): (u64, Vec<u64>)| ends.into_iter().filter(|&it| it != own).collect();
        (0..).zip(self.ends()).map(others).collect()
    }

    /// By Bellman and Ford, from vertex 0.
    fn distances(&self, length: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut best = vec![f64::INFINITY; self.len as usize];
        best[0] = 0.0;
        loop {
            let before = best.clone();
            for (&(from, to), &weight) in &self.edges {
                best[to as usize] = best[to as usize].min(best[from as usize] + length(weight));
            }
            if best == before {
                return best;
            }
        }
    }

    /// A vertex takes the least parent of a lesser distance. The others then take, level by level, the least
    /// parent that has a parent.
    fn parents(&self, length: impl Fn(f64) -> f64 + Copy) -> Vec<u64> {
        let (distances, mut parents) = (self.distances(length), vec![NONE; self.len as usize]);
        parents[0] = 0;
        for level in 0.. {
            let before = parents.clone();
            for (&(from, to), &weight) in &self.edges {
                let (near, far) = (distances[from as usize], distances[to as usize]);
                let may_adopt = if level == 0 { near < far } else { before[from as usize] != NONE };
                if may_adopt
                    && before[to as usize] == NONE
                    && far.is_finite()
                    && near + length(weight) == far
                {
                    parents[to as usize] = parents[to as usize].min(from);
                }
            }
            if level > 0 && parents == before {
                break;
            }
        }
        parents
    }

    fn components(&self) -> Vec<u64> {
        let (ends, mut leasts) = (self.ends(), vec![NONE; self.len as usize]);
        for least in 0..self.len {
            let mut stack = vec![least];
            while let Some(vertex) = stack.pop() {
                if leasts[vertex as usize] == NONE {
                    leasts[vertex as usize] = least;
                    stack.extend(&ends[vertex as usize]);
                }
            }
        }
        leasts
    }

    fn ranks(&self, sources: &[u64], iterations: u64) -> Vec<f64> {
        let start = Vec::from_iter(
            (0..self.len).map(|it| f64::from(sources.contains(&it)) / sources.len() as f64),
        );
        (0..iterations).fold(start.clone(), |ranks, _| {
            let (mut next, mut returned) = (vec![0.0; ranks.len()], 0.15);
            for (from, rank) in (0..).zip(ranks) {
                let degree = self.out_of(from).count();
                returned += if degree == 0 { 0.85 * rank } else { 0.0 };
                self.out_of(from)
                    .for_each(|(to, _)| next[to as usize] += 0.85 * rank / degree as f64);
            }
            next.iter().zip(&start).map(|(rank, share)| rank + share * returned).collect()
        })
    }

    fn communities(&self, iterations: u64) -> Vec<u64> {
        let ends = self.ends();
        (0..iterations).fold(Vec::from_iter(0..self.len), |labels, _| {
            let best = |(ends, &own): (&Vec<u64>, &u64)| {
                let mut counts = BTreeMap::<u64, i64>::new();
                ends.iter().for_each(|&end| *counts.entry(labels[end as usize]).or_default() -= 1);
                counts
                    .into_iter()
                    .min_by_key(|&(label, count)| (count, label))
                    .map_or(own, |it| it.0)
            };
            ends.iter().zip(&labels).map(best).collect()
        })
    }

    fn coefficients(&self) -> Vec<f64> {
        let coefficient = |near: BTreeSet<u64>| {
            let among = |&from: &u64| {
                self.out_of(from).filter(|it| it.0 != from && near.contains(&it.0)).count()
            };
            near.iter().map(among).sum::<usize>() as f64
                / (near.len() * near.len().saturating_sub(1)).max(1) as f64
        };
        self.neighbours().into_iter().map(coefficient).collect()
    }

    fn triangles(&self) -> u64 {
        let near = self.neighbours();
        let closed = |own: &BTreeSet<u64>| {
            own.iter().map(|&it| own.intersection(&near[it as usize]).count()).sum::<usize>()
        };
        near.iter().map(closed).sum::<usize>() as u64 / 6
    }

    fn cores(&self) -> Vec<u64> {
        let (mut near, mut cores, mut core) = (self.neighbours(), vec![NONE; self.len as usize], 0);
        while let Some(least) =
            (0..near.len()).filter(|&it| cores[it] == NONE).min_by_key(|&it| near[it].len())
        {
            core = core.max(near[least].len() as u64);
            cores[least] = core;
            near[least]
                .clone()
                .into_iter()
                .for_each(|it| _ = near[it as usize].remove(&(least as u64)));
        }
        cores
    }
}

fn own<T: Copy>(matrix: &SparseMatrix, all: &[T]) -> Vec<T> {
    matrix.rows().local_indices().map(|index| all[index as usize]).collect()
}

fn assert_members(graph: &Partition, frontier: &Frontier, expected: impl IntoIterator<Item = u64>) {
    let expected = BTreeSet::from_iter(expected);
    let mut found = Vec::from_iter(frontier.iter().map(|vertex| graph.index(vertex)));
    found.sort_unstable();
    assert_eq!(frontier.len(), expected.len() as u64);
    assert_eq!(
        found,
        Vec::from_iter(expected.into_iter().filter(|&it| graph.vertex(it).is_some()))
    );
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn each_edge_is_on_one_pe_and_both_exchanges_reach_every_ghost(case in cases(), step in 1..20_u64) {
        let parts = case.run(move |pe, case, matrix| {
            let graph = Partition::new(pe.world(), matrix)?;
            let all = || graph.vertices().chain(graph.ghosts());
            assert!(graph.vertices().all(|it| graph.degree(it) == case.out_of(graph.index(it)).count()));

            let mut values = graph.values([0; 3]);
            graph.vertices().for_each(|it| values[it] = [graph.index(it) as u32; 3]);
            graph.update_ghosts(&mut values)?;
            assert!(all().all(|it| values[it] == [graph.index(it) as u32; 3]));
            let changed = graph.frontier((0..case.len).step_by(step as usize))?;
            changed.iter().for_each(|it| values[it][1] = u32::MAX);
            graph.update_ghosts_of(&changed, &mut values)?;
            assert!(all().all(|it| (values[it][1] == u32::MAX) == graph.index(it).is_multiple_of(step)));

            let ghosts = pe.world().collect(&Vec::from_iter(graph.ghosts().map(|it| graph.index(it))))?;
            let (mut dense, mut sparse) = (graph.values_from(|it| graph.index(it) + 1), graph.values(0));
            graph.send_to_owners(all().map(|it| (it, dense[it])), |it, value| sparse[it] += value)?;
            graph.merge_ghosts(&mut dense, |one, other| one + other)?;
            let sum = |index| (index + 1) * (1 + ghosts.iter().filter(|&&it| it == index).count() as u64);
            assert!(graph.vertices().all(|it| dense[it] == sum(graph.index(it)) && sparse[it] == dense[it]));

            let edges = |from| graph.edges(from).map(move |(to, weight)| (from, to, weight));
            Ok(Vec::from_iter(all().flat_map(edges).map(|(from, to, it)| ((graph.index(from), graph.index(to)), it))))
        });
        let most = (2.0 * case.edges.len() as f64 / case.pes as f64).max(1.0);
        prop_assert!(parts.iter().all(|part| part.len() as f64 <= most));
        let mut edges = parts.concat();
        edges.sort_by_key(|edge| edge.0);
        prop_assert_eq!(edges, Vec::from_iter(case.edges));
    }

    #[test]
    fn steps_give_the_same_in_each_direction(case in cases(), step in 1..6_usize) {
        case.run(move |pe, case, matrix| {
            let (members, depths) = ((0..case.len).step_by(step), case.distances(|_| 1.0));
            let (mut sums, mut counts) = (vec![7.0; case.len as usize], Vec::from_iter(0..case.len));
            for from in members.clone() {
                case.out_of(from).for_each(|(to, weight)| sums[to as usize] += (from + 7) as f64 * weight);
            }
            case.edges.keys().for_each(|&(from, to)| counts[to as usize] += from);
            for direction in [Direction::Push, Direction::Pull, Direction::Auto] {
                let graph = Partition::new(pe.world(), matrix)?.with_direction(direction)?;
                let (frontier, mut values) = (graph.frontier(members.clone())?, graph.values(7.0));
                let message = |it, value| graph.index(it) as f64 + value;
                let changed = graph.advance(&frontier, &mut values, message, |it, by| it * by, |a, b| a + b)?;
                assert_members(&graph, &changed, (0..case.len).filter(|&it| sums[it as usize] != 7.0));
                assert_eq!(graph.by_offset(values), own(matrix, &sums));

                let mut level = graph.frontier([0])?;
                let mut visited = graph.visited(&level);
                for depth in 1.. {
                    level = graph.expand(&level, &mut visited)?;
                    assert_members(&graph, &level, (0..case.len).filter(|&it| depths[it as usize] == f64::from(depth)));
                    if level.is_empty() {
                        break;
                    }
                }

                let (mut indices, mut gathered) = (graph.values(NONE), graph.values(0));
                graph.vertices().for_each(|it| indices[it] = graph.index(it));
                graph.gather(&mut indices, &mut gathered, 0, |a, b| a + b, |it, sum| sum + graph.index(it))?;
                assert_eq!(graph.by_offset(gathered), own(matrix, &counts));
            }
            Ok(())
        });
    }

    #[test]
    fn algorithms_agree_with_serial_ones_before_set_up_and_after(case in cases()) {
        let all = Vec::from_iter(0..case.len);
        let (depths, distances) = (case.distances(|_| 1.0), case.distances(|it| it));
        let (leasts, ranks) = (case.components(), case.ranks(&all, 3));
        case.run(move |pe, _, matrix| {
            let (world, mut rankings) = (pe.world(), Vec::new());
            for next in [Direction::Push, Direction::Pull, Direction::Auto, Direction::Auto] {
                for most in [1, NONE - 1] {
                    let expected = depths.iter().map(|&it| if it <= most as f64 { it as u64 } else { NONE });
                    let found = graph::bfs(world, matrix, 0, BfsOptions::new().max_depth(most))?;
                    assert_eq!(found, own(matrix, &Vec::from_iter(expected)));
                }
                for delta in [None, Some(1e-3), Some(1e9), Some(f64::MIN_POSITIVE / 8.0)] {
                    let options = delta.into_iter().fold(SsspOptions::new(), SsspOptions::delta);
                    assert_eq!(graph::sssp(world, matrix, 0, options)?, own(matrix, &distances));
                }
                assert_eq!(graph::components(world, matrix)?, own(matrix, &leasts));
                rankings.push(graph::pagerank(world, matrix, PagerankOptions::new().iterations(3))?);
                Partition::new(world, matrix)?.with_direction(next)?;
            }
            assert!(rankings[0].iter().zip(own(matrix, &ranks)).all(|(a, b)| (a - b).abs() < 1e-12));
            assert!(rankings.iter().all(|it| *it == rankings[0]));
            Ok(())
        });
    }

    #[test]
    fn trees_communities_coefficients_and_cores_agree_with_serial_ones(case in cases()) {
        let sources = Vec::from_iter(BTreeSet::from([0, case.len / 2]));
        let (parents, ranks) = ([case.parents(|_| 1.0), case.parents(|it| it)], [4, 5].map(|it| case.ranks(&sources, it)));
        let (labels, coefficients) = (case.communities(4), case.coefficients());
        let (cores, triangles) = (case.cores(), case.triangles());
        case.run(move |pe, _, matrix| {
            let world = pe.world();
            assert_eq!(graph::cdlp(world, matrix, 4)?, own(matrix, &labels));
            let undirected = matrix.symmetrize(world)?;
            for direction in [Direction::Push, Direction::Pull] {
                Partition::new(world, matrix)?.with_direction(direction)?;
                Partition::new(world, &undirected)?.with_direction(direction)?;
                assert_eq!(graph::bfs_tree(world, matrix, 0, BfsOptions::new())?.parents, own(matrix, &parents[0]));
                assert_eq!(graph::sssp_tree(world, matrix, 0, SsspOptions::new())?.parents, own(matrix, &parents[1]));
                assert_eq!(graph::kcore(world, &undirected)?, own(matrix, &cores));
            }
            assert_eq!(graph::lcc(world, matrix)?, own(matrix, &coefficients));
            assert_eq!(graph::kcore(world, matrix)?, own(matrix, &cores));
            assert_eq!(OrientedGraph::new(world, matrix)?.count_triangles(world)?, triangles);

            let found = graph::pagerank_from(world, matrix, &sources, PagerankOptions::new().iterations(5))?;
            let change: f64 = ranks[0].iter().zip(&ranks[1]).map(|(a, b)| (a - b).abs()).sum();
            assert!(found.ranks.iter().zip(own(matrix, &ranks[1])).all(|(a, b)| (a - b).abs() < 1e-12));
            assert!((found.change - change).abs() < 1e-12);
            let early = graph::pagerank_from(world, matrix, &sources, PagerankOptions::new().tolerance(change + 1e-9))?;
            assert!(early.iterations <= 5 && early.change < change + 1e-9);
            Ok(())
        });
    }
}

#[test]
fn components_join_long_chains_across_pes() {
    for spread in [Spread::Cyclic, Spread::Block] {
        // Five shuffled paths, far deeper than the first search.
        let place = generate::scramble(500, 3);
        let edges = (5..500).map(|it| ((place(it - 5), place(it)), 1.0)).collect();
        let case = Case { pes: 4, hops: 1, spread, len: 500, edges };
        let leasts = case.components();
        case.run(move |pe, _, matrix| {
            assert_eq!(graph::components(pe.world(), matrix)?, own(matrix, &leasts));
            Partition::new(pe.world(), matrix)?;
            assert_eq!(graph::components(pe.world(), matrix)?, own(matrix, &leasts));
            Ok(())
        });
    }
}

#[test]
fn a_dense_graph_has_its_triangles_counted_by_rows() {
    for (pes, spread) in [(1, Spread::Cyclic), (3, Spread::Hashed), (5, Spread::Block)] {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = (0..20_000).map(|_| ((random.u64(..120), random.u64(..120)), 1.0)).collect();
        let case = Case { pes, hops: 2, spread, len: 120, edges };
        let counts = case.run(|pe, _, matrix| {
            let graph = OrientedGraph::new(pe.world(), matrix)?;
            let sent = pe.monitor().open("queue.fill")?;
            let before = sent.read();
            Ok((graph.count_triangles(pe.world())?, pe.world().sum(sent.read() - before)?))
        });
        assert_eq!(counts[0].0, case.triangles());
        assert!(counts[0].1 < 4 * counts[0].0, "a message for each wedge has 16 bytes: {counts:?}");
    }
}

#[test]
fn the_example_finds_each_vertexs_share_of_the_shortest_paths() {
    // Two diamonds in a row, and then a tail: 0, {1, 2}, 3, {4, 5}, 6, 7.
    let links = [(0, 1), (0, 2), (1, 3), (2, 3), (3, 4), (3, 5), (4, 6), (5, 6), (6, 7)];
    let edges =
        links.into_iter().flat_map(|(one, other)| [((one, other), 1.0), ((other, one), 1.0)]);
    let case = Case { pes: 3, hops: 1, spread: Spread::Cyclic, len: 9, edges: edges.collect() };
    case.run(|pe, _, matrix| {
        let graph = Partition::new(pe.world(), matrix)?;
        let mut scores = graph.values(0.0);
        for source in [0, 7, 8] {
            betweenness::accumulate(&graph, graph.frontier([source])?, &mut scores)?;
        }
        assert_eq!(
            graph.by_offset(scores),
            own(matrix, &[0.0, 3.0, 3.0, 7.0, 3.0, 3.0, 7.0, 0.0, 0.0])
        );
        Ok(())
    });
}

#[test]
fn a_graph_without_vertices_gets_empty_answers() {
    job(3, |pe| {
        let (world, matrix) =
            (pe.world(), SparseMatrix::from_entries(pe.world(), 0, 0, [(0, 0); 0])?);
        assert!(Partition::new(world, &matrix)?.frontier([])?.is_empty());
        assert!(
            graph::components(world, &matrix)?.is_empty()
                && graph::kcore(world, &matrix)?.is_empty()
        );
        assert!(
            graph::cdlp(world, &matrix, 2)?.is_empty() && graph::lcc(world, &matrix)?.is_empty()
        );
        assert!(graph::pagerank(world, &matrix, PagerankOptions::new().tolerance(0.1))?.is_empty());
        let error = graph::bfs_tree(world, &matrix, 0, BfsOptions::new()).unwrap_err();
        assert_error(&error, ErrorKind::Input, &["no vertex 0"]);
        Ok(())
    });
}

#[test]
fn a_team_has_a_graph_of_its_own_and_only_some_pes_may_have_a_set_up() {
    job(4, |pe| {
        let [row, _] = pe.world().split_2d(2, Default::default())?;
        let len = 5 + pe.rank() as u64 / 2;
        let matrix = SparseMatrix::from_entries(&row, len, len, (1..len).map(|it| (it - 1, it)))?;
        let plain = matrix.clone();
        Partition::new(&row, &matrix)?;
        let mixed = if row.rank() == 0 { &matrix } else { &plain };
        let depths = Vec::from_iter(matrix.rows().local_indices());
        assert_eq!(graph::bfs(&row, mixed, 0, BfsOptions::new())?, depths);
        assert_eq!(graph::bfs_tree(&row, mixed, 0, BfsOptions::new())?.distances, depths);
        assert_error(
            &Partition::new(pe.world(), &matrix).unwrap_err(),
            ErrorKind::Misuse,
            &["another team"],
        );
        Ok(())
    });
}

#[test]
fn a_partition_outlives_a_failed_query() {
    job(3, |pe| {
        let matrix = SparseMatrix::from_entries(pe.world(), 9, 9, (1..9).map(|it| (0, it)))?;
        let graph = Partition::new(pe.world(), &matrix)?;
        let reached = |fails: bool| {
            pe.query(|pe| {
                let frontier = graph.frontier([0])?;
                if fails && pe.rank() == 1 {
                    return Err(windrow::Error::new(ErrorKind::Input, "a bad query"));
                }
                Ok(graph
                    .advance(&frontier, &mut graph.values(0), |_, _| 1, |it, _| it, u8::max)?
                    .len())
            })
        };
        assert_error(&reached(true).unwrap_err(), ErrorKind::Input, &["a bad query"]);
        assert_eq!(reached(false)?, 8);
        Ok(())
    });
}

#[test]
fn bad_arguments_are_errors() {
    let path =
        |pe: &Pe, columns| SparseMatrix::from_entries(pe.world(), 3, columns, [(0, 1), (1, 2)]);
    job(2, move |pe| {
        let (world, matrix, wide, options) =
            (pe.world(), path(pe, 3)?, path(pe, 4)?, PagerankOptions::new());
        for error in [
            Partition::new(world, &wide).err(),
            graph::cdlp(world, &wide, 1).err(),
            graph::lcc(world, &wide).err(),
            graph::kcore(world, &wide).err(),
        ] {
            assert_error(&error.unwrap(), ErrorKind::Input, &["not square"]);
        }
        let error = Partition::new(world, &matrix)?.frontier([2 + pe.rank() as u64]).unwrap_err();
        assert_error(&error, ErrorKind::Input, &["no vertex 3"]);
        let error = graph::pagerank_from(world, &matrix, &[7], options).unwrap_err();
        assert_error(&error, ErrorKind::Input, &["no vertex 7"]);
        for tolerance in [0.0, f64::NAN] {
            let error = graph::pagerank(world, &matrix, options.tolerance(tolerance)).unwrap_err();
            assert_error(&error, ErrorKind::Setting, &["tolerance"]);
        }
        Ok(())
    });
    fails(2, ErrorKind::Mismatch, &["1 sources"], move |pe| {
        graph::pagerank_from(pe.world(), &path(pe, 3)?, &[pe.rank() as u64], PagerankOptions::new())
            .map(drop)
    });
    fails(2, ErrorKind::Mismatch, &["Push", "Pull"], move |pe| {
        let direction = [Direction::Push, Direction::Pull][pe.rank()];
        Partition::new(pe.world(), &path(pe, 3)?)?.with_direction(direction).map(drop)
    });
    fails(2, ErrorKind::Panic, &["another graph"], move |pe| {
        let mut values = Partition::new(pe.world(), &path(pe, 3)?)?.values(0);
        Partition::new(pe.world(), &path(pe, 3)?)?.update_ghosts(&mut values)
    });
}

#[test]
fn a_reader_chooses_blocks_only_on_request_and_for_near_neighbours() {
    let folder = tempfile::tempdir().unwrap();
    for (stride, expected) in [(1, Spread::Block), (501, Spread::Cyclic)] {
        let lines = String::from_iter(
            (0..1000).map(|it| format!("{} {}\n", it + 1, (it + stride) % 1000 + 1)),
        );
        for header in ["", "%%MatrixMarket matrix coordinate pattern general\n1000 1000 1000\n"] {
            let path = folder.path().join("graph");
            std::fs::write(&path, format!("{header}{lines}")).unwrap();
            job(3, move |pe| {
                let chosen = Reader::new().choose_spread().read(pe.world(), &path)?;
                assert_eq!(
                    (chosen.matrix.rows().spread(), chosen.matrix.entry_count()),
                    (expected, 1000)
                );
                assert_eq!(chosen.labels.find(pe.world(), chosen.matrix.rows(), "777")?, Some(776));
                assert_eq!(
                    Reader::new().read(pe.world(), &path)?.matrix.rows().spread(),
                    Spread::Cyclic
                );
                Ok(())
            });
        }
    }
}
