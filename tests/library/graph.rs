//! Layouts, the distributed matrix, and generators and algorithms against serial models.

mod partition;

use std::collections::BTreeSet;

use proptest::prelude::*;
use windrow::ErrorKind;
use windrow::graph::generate::{self, Kronecker, Loop};
use windrow::graph::{
    self, BfsOptions, Layout, OrientedGraph, PagerankOptions, SparseMatrix, Spread, SsspOptions,
};

use crate::common::{fails, job, seeded};

type Entries = BTreeSet<(u64, u64)>;

const SPREADS: [Spread; 3] = [Spread::Cyclic, Spread::Block, Spread::Hashed];

fn own_entries(matrix: &SparseMatrix) -> Vec<(u64, u64)> {
    matrix.local_entries().map(|(row, column)| (matrix.rows().index(row), column)).collect()
}

#[test]
fn each_index_has_one_owner_however_few_there_are() {
    for (pes, spread) in [3, 5, 7].into_iter().flat_map(|pes| SPREADS.map(|it| (pes, it))) {
        for len in [0, 1, pes as u64 - 1, pes as u64 + 1, 100] {
            let owned = job(pes, move |pe| {
                let layout = Layout::new(pe.world(), len, spread);
                assert!(layout.local_len() <= layout.max_local_len());
                let own =
                    Vec::from_iter((0..layout.local_len()).map(|offset| layout.index(offset)));
                assert!(
                    (0..).zip(&own).all(|(offset, &it)| layout.locate(it) == (pe.rank(), offset))
                );
                let diagonal =
                    SparseMatrix::build(pe.world(), layout, len, (0..len).map(|n| (n, n)))?;
                assert_eq!(own_entries(&diagonal), Vec::from_iter(own.iter().map(|&n| (n, n))));
                Ok(own)
            });
            let mut all = owned.concat();
            all.sort();
            assert_eq!(all, Vec::from_iter(0..len));
        }
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn a_matrix_and_its_transpose_hold_each_entry_once(
        pes in 1..6_usize,
        entries in prop::collection::vec((0..13_u64, 0..29_u64), 0..200),
    ) {
        let expected = Vec::from_iter(Entries::from_iter(entries.clone()));
        let parts = job(pes, move |pe| {
            let own = entries.iter().copied().skip(pe.rank()).step_by(pes);
            let matrix = SparseMatrix::from_entries(pe.world(), 13, 29, own)?;
            let flipped = own_entries(&matrix.transpose(pe.world())?).into_iter().map(|(a, b)| (b, a));
            Ok([own_entries(&matrix), flipped.collect()])
        });
        for side in 0..2 {
            let mut all = Vec::from_iter(parts.iter().flat_map(|part| part[side].clone()));
            all.sort();
            prop_assert_eq!(&all, &expected);
        }
    }
}

#[test]
fn a_stray_entry_or_a_disputed_size_is_an_error() {
    fails(2, ErrorKind::Input, &["entry (1, 5) is outside a 2 x 5"], |pe| {
        SparseMatrix::from_entries(pe.world(), 2, 5, [(1, 4 + pe.rank() as u64)]).map(drop)
    });
    fails(2, ErrorKind::Mismatch, &["PE 1 builds a 3 x 5"], |pe| {
        SparseMatrix::from_entries(pe.world(), 2 + pe.rank() as u64, 5, [(0, 0)]).map(drop)
    });
}

/// Distances by Bellman and Ford.
fn relax(len: u64, edges: impl Iterator<Item = (u64, u64, f64)> + Clone, source: u64) -> Vec<f64> {
    let mut best = vec![f64::INFINITY; len as usize];
    best[source as usize] = 0.0;
    for (from, to, weight) in (0..len).flat_map(|_| edges.clone()) {
        best[to as usize] = best[to as usize].min(best[from as usize] + weight);
    }
    best
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn algorithms_agree_with_serial_ones(
        pes in 1..6_usize,
        spread in prop::sample::select(&SPREADS),
        edges in prop::collection::vec((0..30_u64, 0..30_u64, (0..9).prop_map(f64::from)), 0..120),
    ) {
        let arcs = Entries::from_iter(edges.iter().map(|it| (it.0, it.1)));
        let links = Entries::from_iter(arcs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]));
        let hops = |arcs: &Entries, source| relax(30, arcs.iter().map(|it| (it.0, it.1, 1.0)), source);
        let (depths, distances) = (hops(&arcs, 3), relax(30, edges.iter().copied(), 3));
        let leasts = Vec::from_iter((0..30).map(|it| hops(&links, it).iter().position(|it| it.is_finite())));
        let closes = |&(a, b): &(u64, u64)| (b + 1..30).filter(|&c| a < b && links.contains(&(a, c)) && links.contains(&(b, c))).count();
        let triangles = links.iter().map(closes).sum::<usize>() as u64;
        let mut ranks = [1.0 / 30.0; 30];
        for _ in 0..3 {
            let mut next = [0.25 / 30.0; 30];
            for from in 0..30 {
                let ends = Vec::from_iter(arcs.range((from, 0)..(from + 1, 0)).map(|it| it.1));
                let ends = if ends.is_empty() { Vec::from_iter(0..30) } else { ends };
                ends.iter().for_each(|&to| next[to as usize] += 0.75 * ranks[from as usize] / ends.len() as f64);
            }
            ranks = next;
        }
        job(pes, move |pe| {
            let (world, layout) = (pe.world(), Layout::new(pe.world(), 30, spread));
            let matrix = SparseMatrix::build(world, layout, 30, edges.iter().copied().skip(pe.rank()).step_by(pes))?;
            let own = || layout.local_indices().map(|it| it as usize);
            assert_eq!(graph::bfs(world, &matrix, 3, BfsOptions::new())?, Vec::from_iter(own().map(|it| depths[it] as u64)));
            for options in [SsspOptions::new(), SsspOptions::new().delta(0.1), SsspOptions::new().delta(1e9)] {
                assert_eq!(graph::sssp(world, &matrix, 3, options)?, Vec::from_iter(own().map(|it| distances[it])));
            }
            assert_eq!(graph::components(world, &matrix)?, Vec::from_iter(own().map(|it| leasts[it].unwrap() as u64)));
            assert!(graph::pagerank(world, &matrix, PagerankOptions::new().iterations(3).damping(0.75))?.iter().zip(own()).all(|(rank, it)| (rank - ranks[it]).abs() < 1e-12));
            assert_eq!(OrientedGraph::new(world, &matrix)?.count_triangles(world)?, triangles);
            Ok(())
        });
    }
}

#[test]
fn generators_give_the_same_on_any_number_of_pes() {
    let made = |pes, spread| {
        let parts = job(pes, move |pe| {
            let layout = Layout::new(pe.world(), 5000, spread);
            let places =
                layout.local_indices().zip(graph::random_permutation(pe.world(), layout, 7)?);
            Ok([
                Vec::from_iter(generate::erdos_renyi(layout, 4.0, 7)),
                Vec::from_iter(generate::geometric(layout, 4.0, 7)),
                Vec::from_iter(generate::rmat(layout, 4, 7)),
                Vec::from_iter(places),
            ])
        });
        [0, 1, 2, 3].map(|kind| Entries::from_iter(parts.iter().flat_map(|it| it[kind].clone())))
    };
    let alone = made(1, Spread::Cyclic);
    assert!(SPREADS.into_iter().all(|spread| made(3, spread) == alone));
    assert!(alone[..3].iter().all(|edges| (12_000..21_000).contains(&edges.len())));
    let places = Vec::from_iter(alone[3].iter().map(|it| it.1));
    assert!(BTreeSet::from_iter(places.clone()).into_iter().eq(0..5000));
    assert!((2400..2600).contains(&places.windows(2).filter(|it| it[0] < it[1]).count()));
}

#[test]
fn a_product_of_stars_has_the_triangles_of_its_formula() {
    for looped in [Loop::None, Loop::Centre, Loop::Leaf] {
        job(3, move |pe| {
            let (world, product) = (pe.world(), Kronecker::new(&[2, 3, 5], looped).unwrap());
            let layout = Layout::cyclic(world, product.vertex_count());
            let matrix = SparseMatrix::build(world, layout, layout.len(), product.edges(layout))?;
            let triangles = OrientedGraph::new(world, &matrix)?.count_triangles(world)?;
            assert_eq!(
                (matrix.entry_count(), triangles),
                (product.entry_count(), product.triangle_count())
            );
            Ok(())
        });
    }
}

#[test]
fn every_call_refuses_a_team_with_other_pes_or_ranks() {
    job(4, |pe| {
        let (world, config) = (pe.world(), Default::default());
        let split = |start, stride, size| world.split_strided(start, stride, size, config);
        let (reversed, twin) = (split(3, -1, 4)?.unwrap(), split(0, 1, 4)?.unwrap());
        let [row, _] = world.split_2d(2, [config; 2])?;
        // Each PE has the same rank here as in its row, and another partner.
        let crossed = split(0, 3, 2)?.or(split(2, -1, 2)?).unwrap();
        let edges = [(0, 1), (1, 2), (2, 0)];
        for (own, other) in [(world, &reversed), (world, &row), (&row, &crossed)] {
            let matrix = SparseMatrix::from_entries(own, 8, 8, edges)?;
            let (rows, labels) = (matrix.rows(), graph::Labels::counted_from(1));
            let same = Vec::from_iter(rows.local_indices());
            let outcomes = [
                SparseMatrix::build(other, rows, 8, edges).err(),
                matrix.transpose(other).err(),
                matrix.symmetrize(other).err(),
                matrix.permute(other, &same, &same).err(),
                rows.fetch(other, &same, &[0]).err(),
                labels.fetch(other, rows, &[0]).err(),
                labels.find(other, rows, b"1").err(),
                graph::bfs(other, &matrix, 0, BfsOptions::new()).err(),
                graph::sssp(other, &matrix, 0, SsspOptions::new()).err(),
                SsspOptions::new().delta_for(other, &matrix).err(),
                graph::components(other, &matrix).err(),
                graph::pagerank(other, &matrix, PagerankOptions::new()).err(),
                graph::random_permutation(other, rows, 1).err(),
                OrientedGraph::new(other, &matrix).err(),
                OrientedGraph::new(own, &matrix)?.count_triangles(other).err(),
            ];
            for error in outcomes {
                crate::common::assert_error(&error.unwrap(), ErrorKind::Misuse, &["another team"]);
            }
        }
        let matrix = SparseMatrix::from_entries(world, 8, 8, edges)?;
        assert_eq!(
            graph::bfs(&twin, &matrix, 0, BfsOptions::new())?,
            graph::bfs(world, &matrix, 0, BfsOptions::new())?
        );
        Ok(())
    });
}

#[test]
fn a_product_of_stars_says_why_it_cannot_be_made() {
    for (leaves, words) in [(&[][..], "one star"), (&[3, 0], "a leaf"), (&[u64::MAX, 2], "2^48")] {
        let error = Kronecker::new(leaves, Loop::None).unwrap_err();
        crate::common::assert_error(&error, ErrorKind::Setting, &[words]);
    }
}

#[test]
fn algorithms_refuse_options_that_are_unusable_or_differ_between_pes() {
    type Algorithm = fn(&windrow::Team, &SparseMatrix, u64) -> windrow::Result<()>;
    let cases: [(ErrorKind, &str, Algorithm); 5] = [
        (ErrorKind::Setting, "delta of 0", |team, graph, _| {
            graph::sssp(team, graph, 0, SsspOptions::new().delta(0.0)).map(drop)
        }),
        (ErrorKind::Setting, "damping of 2", |team, graph, _| {
            graph::pagerank(team, graph, PagerankOptions::new().damping(2.0)).map(drop)
        }),
        (ErrorKind::Mismatch, "from vertex 1", |team, graph, rank| {
            graph::bfs(team, graph, rank, BfsOptions::new()).map(drop)
        }),
        (ErrorKind::Mismatch, "delta", |team, graph, rank| {
            graph::sssp(team, graph, 0, SsspOptions::new().delta(1.0 + rank as f64)).map(drop)
        }),
        (ErrorKind::Mismatch, "damping", |team, graph, rank| {
            graph::pagerank(team, graph, PagerankOptions::new().damping(rank as f64)).map(drop)
        }),
    ];
    for (kind, words, algorithm) in cases {
        fails(2, kind, &[words], move |pe| {
            let graph = SparseMatrix::from_entries(pe.world(), 2, 2, [(0, 1)])?;
            algorithm(pe.world(), &graph, pe.rank() as u64)
        });
    }
}

#[test]
fn pes_must_fetch_in_one_layout() {
    fails(2, ErrorKind::Mismatch, &["Cyclic", "Block"], |pe| {
        Layout::new(pe.world(), 4, SPREADS[pe.rank()]).fetch(pe.world(), &[0_u8; 2], &[1]).map(drop)
    });
}

#[test]
fn labels_refuse_a_layout_that_is_not_theirs() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "from,to\nAda,Bo\nBo,Cy\nCy,Di\n").unwrap();
    job(2, move |pe| {
        let team = pe.world();
        let labels = graph::Reader::new().read(team, &file)?.labels;
        for wrong in [Layout::new(team, 4, Spread::Block), Layout::cyclic(team, 3)] {
            for error in
                [labels.fetch(team, wrong, &[1]).err(), labels.find(team, wrong, b"Bo").err()]
            {
                crate::common::assert_error(&error.unwrap(), ErrorKind::Misuse, &["not theirs"]);
            }
        }
        Ok(())
    });
}
