//! The Graph500 benchmark: builds a graph from a list of edges, and searches it from many roots, first by
//! levels and then by distance. Each search is timed alone, and then validated against the list.

mod statistics;
mod validate;

use clap::Arg;
use windrow::conveyor::{Shape, Statistics};
use windrow::graph::{
    BfsOptions, Label, Layout, Partition, SparseMatrix, SsspOptions, bfs_tree, generate, sssp_tree,
};
use windrow::{Error, ErrorKind, Pe, Result};

use self::statistics::Searches;
use self::validate::{Tree, validate};
use crate::harness::{
    self, Answer, Carrier, Field, Input, Kernel, Mode, Row, Size, Verdict, Work, all_statistics,
    count, timed, usual_shape,
};

const EDGE_FACTOR: u64 = 16;

/// An undirected edge, with its weight.
type Tuple = (u64, u64, f32);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The graph has 2^S vertices, and 16 times as many edges
    #[arg(long, value_name = "S", default_value_t = 16, value_parser = clap::value_parser!(u32).range(..=48))]
    scale: u32,
    /// Number of roots; each gets a breadth-first search and a search for shortest paths
    #[arg(long, value_name = "N", default_value = "64", value_parser = count::<1>)]
    roots: u64,
}

impl Size for Options {}

/// Hides the flags for files, which the benchmark does not read.
pub fn without_files(arg: Arg) -> Arg {
    match arg.get_id().as_str() {
        "repeat" => arg.help("Runs of all the searches [default: 1]"),
        _ => harness::without_files(arg, "graph500 generates its graph"),
    }
}

struct Graph500<'pe> {
    pe: &'pe Pe,
    scale: u32,
    tuples: Vec<Tuple>,
    matrix: SparseMatrix,
    construction_seconds: f64,
    roots: Vec<u64>,
    /// The breadth-first searches of the last run, and the searches for shortest paths.
    searches: [Searches; 2],
    wrong: u64,
    shape: Shape,
    /// What the searches have sent, without their validation.
    sent: Statistics,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &Options,
) -> Result<Box<dyn Kernel + 'pe>> {
    let (world, scale) = (pe.world(), options.scale);
    let task = format!("a graph of scale {scale}");
    input.footprint.check(pe, &task, 1 << scale, (EDGE_FACTOR << scale) as f64)?;
    let streams = Layout::cyclic(world, 1 << scale);
    // The generator gives `EDGE_FACTOR` edges for each index, so an edge has one number in any job.
    let numbers = streams.local_indices().flat_map(|it| EDGE_FACTOR * it..EDGE_FACTOR * (it + 1));
    let edges = generate::rmat(streams, EDGE_FACTOR, input.seed).zip(numbers);
    let tuples =
        Vec::from_iter(edges.map(|((from, to), number)| (from, to, input.random(number).f32())));

    // The specification gives this kernel only the list, so the kernel must find the number of vertices.
    let (matrix, construction_seconds) = timed(pe, || {
        let len =
            world.max(tuples.iter().map(|&(from, to, _)| from.max(to) + 1).max().unwrap_or(0))?;
        let edges = tuples.iter().filter(|(from, to, _)| from != to);
        let entries = edges.flat_map(|&(from, to, weight)| {
            [(from, to, f64::from(weight)), (to, from, weight.into())]
        });
        let matrix =
            SparseMatrix::build(world, Layout::new(world, len, input.spread()), len, entries)?;
        Partition::new(world, &matrix)?;
        Ok(matrix)
    })?;
    let (roots, shape) = (sample_roots(pe, &matrix, options.roots, input.seed)?, usual_shape(pe)?);
    if roots.is_empty() {
        return Err(Error::new(
            ErrorKind::Input,
            format!("{task} has no edge to search; raise --scale"),
        ));
    }
    let (searches, wrong, sent) = Default::default();
    Ok(Box::new(Graph500 {
        pe,
        scale,
        tuples,
        matrix,
        construction_seconds,
        roots,
        searches,
        wrong,
        shape,
        sent,
    }))
}

/// Collective: up to `count` distinct random vertices that have an edge.
fn sample_roots(pe: &Pe, matrix: &SparseMatrix, count: u64, seed: u64) -> Result<Vec<u64>> {
    let (vertices, mut roots) = (matrix.rows(), Vec::new());
    for candidate in (0..vertices.len()).map(generate::scramble(vertices.len(), !seed)) {
        let has_edge = vertices.offset_of(candidate).is_some_and(|it| !matrix.row(it).is_empty());
        roots.extend((pe.world().max(u8::from(has_edge))? == 1).then_some(candidate));
        if roots.len() as u64 == count {
            break;
        }
    }
    Ok(roots)
}

impl Graph500<'_> {
    /// False on the simulator, where times mean nothing.
    fn is_timed(&self) -> bool {
        self.pe.traffic().is_none()
    }

    /// Collective: times and validates one search.
    fn search(&mut self, root: u64, is_weighted: bool) -> Result<()> {
        let (pe, matrix, before) = (self.pe, &self.matrix, all_statistics(self.pe));
        let (distances, parents, seconds) = if is_weighted {
            let (tree, seconds) =
                timed(pe, || sssp_tree(pe.world(), matrix, root, SsspOptions::new()))?;
            (tree.distances, tree.parents, seconds)
        } else {
            let (tree, seconds) =
                timed(pe, || bfs_tree(pe.world(), matrix, root, BfsOptions::new()))?;
            let distance =
                |depth: u64| if depth == u64::MAX { f64::INFINITY } else { depth as f64 };
            (tree.distances.into_iter().map(distance).collect(), tree.parents, seconds)
        };
        let (after, sent) = (all_statistics(pe), &mut self.sent);
        sent.buffers += after.buffers - before.buffers;
        sent.bytes += after.bytes - before.bytes;
        sent.filled_bytes += after.filled_bytes - before.filled_bytes;
        sent.room_bytes += after.room_bytes - before.room_bytes;
        let tree = Tree { vertices: matrix.rows(), root, distances, parents, is_weighted };
        let (faults, edges) = validate(pe, &self.tuples, &tree)?;
        self.wrong += faults;
        self.searches[usize::from(is_weighted)].add(seconds, edges);
        Ok(())
    }
}

impl Kernel for Graph500<'_> {
    fn work(&self) -> Work {
        Work {
            items: self.searches.iter().map(Searches::edges).sum(),
            item_bytes: size_of::<Tuple>(),
        }
    }

    fn carrier(&self, _: Mode) -> Option<Carrier> {
        Some((self.shape, self.sent))
    }

    fn setup_seconds(&self) -> Option<f64> {
        Some(self.construction_seconds)
    }

    fn own_seconds(&self) -> Option<f64> {
        Some(self.searches.iter().map(Searches::seconds).sum())
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.searches = Default::default();
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        for is_weighted in [false, true] {
            self.roots.clone().into_iter().try_for_each(|root| self.search(root, is_weighted))?;
        }
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        Ok(Verdict { wrong: self.wrong, result: vec![("roots", self.roots.len() as u64)] })
    }

    fn real_results(&self) -> Vec<(&'static str, f64)> {
        // NaN is printed as null.
        let rate = |it: &Searches| if self.is_timed() { it.harmonic_mean_teps() } else { f64::NAN };
        let [bfs, sssp] = self.searches.each_ref().map(rate);
        vec![("bfs_harmonic_mean_teps", bfs), ("sssp_harmonic_mean_teps", sssp)]
    }

    fn summary(&self) -> String {
        let (Self { scale, construction_seconds, .. }, roots) = (self, self.roots.len());
        let [bfs, sssp] = [self.searches[0].fields("bfs"), self.searches[1].fields("sssp")];
        let size = format!("SCALE: {scale}\nedgefactor: {EDGE_FACTOR}\nNBFS: {roots}\n");
        // The specification allows no figures for a run that failed its validation.
        if self.wrong > 0 || !self.is_timed() {
            String::new()
        } else {
            format!("{size}construction_time: {construction_seconds:e}\n{bfs}{sssp}")
        }
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        let summary = self.summary();
        let text = |text: &str| Field::Label(Label::Name(text.as_bytes().to_vec().into()));
        let fields = summary
            .lines()
            .filter_map(|line| line.split_once(": "))
            .filter(|_| self.pe.rank() == 0);
        let rows =
            Vec::from_iter(fields.map(|(name, value)| (0, Row::new([text(name), text(value)]))));
        Ok(Answer {
            preamble: Some(summary),
            is_all_preamble: true,
            ..Answer::new(&["field", "value"], rows.into_iter())
        })
    }
}
