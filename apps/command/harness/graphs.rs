//! The input of the kernels on matrices and graphs: a file, or a generator.

use std::ffi::OsStr;

use clap::{Args, ValueEnum};
use windrow::graph::generate::{self, Kronecker, Loop};
use windrow::graph::{Labels, Layout, Partition, Reader, SparseMatrix, Spread, Weights};
use windrow::{Error, ErrorKind, Pe, Result};

use super::{Input, Size, count, mean, part, timed};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Model {
    /// Uniformly random edges
    #[value(alias = "er")]
    ErdosRenyi,
    /// Random points in a square, joined if they are close
    Geometric,
    /// Random edges with skewed degrees, as in Graph500
    Rmat,
    /// The Kronecker product of star graphs; see --stars
    Kronecker,
}

#[derive(Clone, Copy, ValueEnum)]
enum Loops {
    None,
    #[value(alias = "center")]
    Centre,
    Leaf,
}

#[derive(Args, Clone)]
#[group(skip)]
pub struct GraphOptions {
    /// The graph to generate [default: erdos-renyi; rmat with --scale; kronecker with --stars]
    #[arg(long, ignore_case = true, conflicts_with = "file")]
    graph: Option<Model>,
    /// Rows (vertices) to generate for each PE [default: 100K]
    #[arg(short = 'n', long, value_name = "N", value_parser = count::<0>, conflicts_with = "file")]
    rows: Option<u64>,
    /// Generate 2^S rows in all, instead of -n for each PE
    #[arg(long, value_name = "S", value_parser = clap::value_parser!(u32).range(..=48), conflicts_with_all = ["file", "rows"])]
    scale: Option<u32>,
    /// Mean entries (edges) in a generated row [default: 10; 16 for rmat]
    #[arg(short = 'z', long, value_name = "N", value_parser = mean::<0>, conflicts_with = "file")]
    row_entries: Option<f64>,
    /// For kronecker: the number of leaves of each star [default: 3,4,5,9,16]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = count::<1>, conflicts_with_all = ["file", "rows", "scale", "row_entries"])]
    stars: Vec<u64>,
    /// For kronecker: the vertex of each star that has a self-loop [default: centre]
    #[arg(long, ignore_case = true, conflicts_with = "file")]
    loops: Option<Loops>,
}

impl Size for GraphOptions {
    /// A much smaller graph has a different depth and fits in cache, so its rate is not comparable.
    const LEAST_SHARE: f64 = 1.0 / 64.0;

    fn reduced(&self) -> Option<Self> {
        let most = (5000.0 / self.row_entries.unwrap_or(10.0)).ceil() as u64;
        let smaller = match (self.model(), self.scale) {
            (Model::Kronecker, _) => {
                Self { stars: self.stars().into_iter().take(3).collect(), ..self.clone() }
            }
            (_, Some(scale)) => Self { scale: Some(scale.min(10)), ..self.clone() },
            _ => Self { rows: Some(self.rows().min(most)), ..self.clone() },
        };
        Some(smaller).filter(|it| {
            (it.rows(), it.scale, it.stars()) != (self.rows(), self.scale, self.stars())
        })
    }

    fn scaled(&self, share: f64) -> Option<Self> {
        let mut smaller = self.clone();
        match (self.model(), self.scale) {
            (Model::Kronecker, _) => {
                let vertices = |stars: &[u64]| stars.iter().map(|&it| it as f64 + 1.0).product();
                smaller.stars = self.stars();
                let whole: f64 = vertices(&smaller.stars);
                while smaller.stars.len() > 1 && vertices(&smaller.stars) > whole * share {
                    smaller.stars.pop();
                }
            }
            (_, Some(scale)) => {
                smaller.scale = Some(scale.saturating_sub(-share.log2().round() as u32))
            }
            _ => smaller.rows = Some(part(self.rows(), share)),
        }
        Some(smaller)
    }

    fn conflict(&self) -> Option<&'static str> {
        let is_sized = self.rows.is_some() || self.scale.is_some() || self.row_entries.is_some();
        match self.model() {
            Model::Kronecker => is_sized
                .then_some("-n, --scale and -z do not apply to kronecker; --stars sets its size"),
            _ => (!self.stars.is_empty() || self.loops.is_some())
                .then_some("--stars and --loops apply only to --graph kronecker"),
        }
    }
}

/// What a kernel wants of its input.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    /// Whether the matrix is used as a graph, whose layout is then chosen to keep edges within PEs.
    pub is_square: bool,
    pub is_undirected: bool,
    pub weights: Weights,
}

pub struct Graph {
    pub matrix: SparseMatrix,
    pub labels: Labels,
    /// The number of triangles, if the generator knows it.
    pub triangles: Option<u64>,
}

impl GraphOptions {
    fn model(&self) -> Model {
        let implied =
            [(!self.stars.is_empty(), Model::Kronecker), (self.scale.is_some(), Model::Rmat)];
        self.graph
            .or(implied.into_iter().find(|it| it.0).map(|it| it.1))
            .unwrap_or(Model::ErdosRenyi)
    }

    fn rows(&self) -> u64 {
        self.rows.unwrap_or(100_000)
    }

    fn stars(&self) -> Vec<u64> {
        if self.stars.is_empty() { vec![3, 4, 5, 9, 16] } else { self.stars.clone() }
    }

    /// Collective: reads the input files, or generates a graph if there are none.
    pub fn load(&self, pe: &Pe, input: &Input, wanted: Wanted) -> Result<Graph> {
        let Some(name) = input.name() else { return self.generate(pe, input, wanted) };
        let reader = Reader::new().weights(wanted.weights);
        let reader = if wanted.is_square { reader.square().choose_spread() } else { reader };
        let graph =
            input.read(pe, if wanted.is_undirected { reader.undirected() } else { reader })?;
        let (rows, entries) = (graph.matrix.rows().len(), graph.matrix.entry_count());
        input.footprint.check(pe, &name, rows, entries as f64)?;
        Ok(Graph { matrix: graph.matrix, labels: graph.labels, triangles: None })
    }

    fn generate(&self, pe: &Pe, input: &Input, wanted: Wanted) -> Result<Graph> {
        let (model, seed, pes) = (self.model(), input.seed, pe.size() as u64);
        let product = Kronecker::new(
            &self.stars(),
            [Loop::None, Loop::Centre, Loop::Leaf][self.loops.unwrap_or(Loops::Centre) as usize],
        )?;
        let (len, mean) = match model {
            Model::Kronecker => (
                product.vertex_count(),
                product.entry_count() as f64 / product.vertex_count() as f64,
            ),
            _ => (
                self.scale.map_or(self.rows().saturating_mul(pes), |scale| 1 << scale),
                self.row_entries.unwrap_or(if model == Model::Rmat { 16.0 } else { 10.0 }),
            ),
        };
        let most = if model == Model::Rmat { mean } else { mean.min(len as f64) };
        let ways = 1 + usize::from(wanted.is_undirected);
        // In the other models, an edge may be the reverse or a repeat of another.
        let distinct = if model == Model::ErdosRenyi { most * ways as f64 } else { most };
        let task = format!("a graph of {len} rows with {mean:.0} entries each");
        input.footprint.check(pe, &task, len, len as f64 * distinct)?;

        let edges = |vertices| -> Box<dyn Iterator<Item = (u64, u64)>> {
            match model {
                Model::ErdosRenyi => Box::new(generate::erdos_renyi(vertices, mean, seed)),
                Model::Geometric => Box::new(generate::geometric(vertices, mean, seed)),
                Model::Rmat => Box::new(generate::rmat(vertices, mean.round() as u64, seed)),
                Model::Kronecker => Box::new(product.edges(vertices)),
            }
        };
        let spread = match wanted.is_square && !input.has_layout() {
            true => Spread::for_edges(
                pe.world(),
                len,
                edges(Layout::new(pe.world(), len, Spread::Block)),
            )?,
            false => input.spread(),
        };
        let vertices = Layout::new(pe.world(), len, spread);
        let edges =
            edges(vertices).flat_map(|(from, to)| [(from, to), (to, from)].into_iter().take(ways));
        let matrix = match wanted.weights {
            Weights::Lengths => {
                SparseMatrix::build(pe.world(), vertices, len, edges.map(generate::weigh(seed)))
            }
            _ => SparseMatrix::build(pe.world(), vertices, len, edges),
        }?;
        input.footprint.check(pe, &task, len, matrix.entry_count() as f64)?;
        let triangles = (model == Model::Kronecker).then(|| product.triangle_count());
        Ok(Graph { matrix, labels: Labels::counted_from(0), triangles })
    }
}

/// The options of a kernel for which the direction of an edge matters.
#[derive(Args)]
#[group(skip)]
pub struct DirectedOptions {
    #[command(flatten)]
    graph: GraphOptions,
    /// Treat each edge as going both ways
    #[arg(long, conflicts_with = "directed")]
    pub undirected: bool,
}

impl Size for DirectedOptions {
    const LEAST_SHARE: f64 = GraphOptions::LEAST_SHARE;

    fn reduced(&self) -> Option<Self> {
        Some(Self { graph: self.graph.reduced()?, ..*self })
    }

    fn scaled(&self, share: f64) -> Option<Self> {
        Some(Self { graph: self.graph.scaled(share)?, ..*self })
    }

    fn conflict(&self) -> Option<&'static str> {
        self.graph.conflict()
    }
}

impl DirectedOptions {
    /// Collective: reads or generates the graph, and applies `--undirected`.
    pub fn load(&self, pe: &Pe, input: &Input, weights: Weights) -> Result<Graph> {
        self.graph.load(
            pe,
            input,
            Wanted { is_square: true, is_undirected: self.undirected, weights },
        )
    }
}

impl Graph {
    /// Collective: sets up the graph's ghosts, and returns the seconds that this took.
    pub fn set_up(&self, pe: &Pe) -> Result<f64> {
        timed(pe, || Partition::new(pe.world(), &self.matrix)).map(|(_, seconds)| seconds)
    }

    /// Collective: as [`Graph::set_up`], for an algorithm that passes over few edges. Set-up would not pay for itself in
    /// one run of such an algorithm, so `--once` does without.
    pub fn set_up_for_repeats(&self, pe: &Pe, input: &Input) -> Result<Option<f64>> {
        (!input.is_once).then(|| self.set_up(pe)).transpose()
    }

    /// Collective: the index of the vertex with this label.
    pub fn find(&self, pe: &Pe, input: &Input, name: &OsStr) -> Result<u64> {
        let found = self.labels.find(pe.world(), self.matrix.rows(), name.as_encoded_bytes())?;
        found.ok_or_else(|| no_vertex(input, &format!("{name:?}")))
    }
}

pub(super) fn no_vertex(input: &Input, which: &str) -> Error {
    let place = input.name().unwrap_or("the graph".into());
    Error::new(ErrorKind::Input, format!("{place} has no vertex {which}"))
}
