//! PageRank, as LDBC Graphalytics defines it; also to a tolerance, and from chosen sources.

use std::ffi::OsString;

use windrow::graph::{PagerankOptions, Ranks, SparseMatrix, Weights, pagerank_from};
use windrow::{Pe, Result};

use crate::harness::{
    Answer, Confirmed, DirectedOptions, Graph, Input, Kernel, Mode, Size, Verdict, Work, count,
    deliver, made,
};
use crate::text::warn;

/// The tolerated error of a rank, relative to the check's own value or to the mean rank.
const ACCURACY: f64 = 1e-6;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    graph: DirectedOptions,
    /// Number of iterations to run [default: 10; with --tolerance, at most 1000]
    #[arg(long, value_name = "N", value_parser = count::<0>)]
    iterations: Option<u64>,
    /// Stop once the absolute changes of all ranks in an iteration sum to less than this
    #[arg(long, value_name = "T", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Damping factor: the fraction of a vertex's rank that follows its edges
    #[arg(long, value_name = "D", default_value_t = 0.85, value_parser = damping)]
    damping: f64,
    /// Personalised PageRank: random jumps go to this vertex; repeat the flag for several vertices
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    source: Vec<OsString>,
}

fn damping(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..=1.0).contains(value))
        .ok_or("expected a number from 0 to 1")
}

fn tolerance(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|value| *value > 0.0).ok_or("expected a number above 0, such as 1e-6")
}

impl Size for Options {
    const LEAST_SHARE: f64 = DirectedOptions::LEAST_SHARE;

    fn conflict(&self) -> Option<&'static str> {
        self.graph.conflict()
    }
}

struct Pagerank<'pe> {
    pe: &'pe Pe,
    graph: Graph,
    setup_seconds: f64,
    /// Distinct, and in ascending order.
    sources: Vec<u64>,
    options: PagerankOptions,
    damping: f64,
    /// The value of `--tolerance`, until the first check has compared it with the last change.
    tolerance: Option<f64>,
    result: Option<Ranks>,
    /// The iterations of the last run.
    iterations: u64,
    confirmed: Confirmed<f64>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &Options,
) -> Result<Box<dyn Kernel + 'pe>> {
    let &Options { iterations, tolerance, damping, .. } = options;
    let graph = options.graph.load(pe, input, Weights::Ignored)?;
    let mut sources = options
        .source
        .iter()
        .map(|name| graph.find(pe, input, name))
        .collect::<Result<Vec<_>>>()?;
    sources.sort_unstable();
    sources.dedup();
    let options = iterations
        .into_iter()
        .fold(PagerankOptions::new().damping(damping), PagerankOptions::iterations);
    Ok(Box::new(Pagerank {
        pe,
        setup_seconds: graph.set_up(pe)?,
        graph,
        sources,
        options: tolerance.into_iter().fold(options, PagerankOptions::tolerance),
        damping,
        tolerance,
        result: None,
        iterations: 0,
        confirmed: Confirmed::new(input.is_checked),
    }))
}

/// Recomputes the ranks from the definition, in plain floating point and with no conveyor.
fn recompute(
    pe: &Pe,
    matrix: &SparseMatrix,
    sources: &[u64],
    iterations: u64,
    damping: f64,
) -> Result<Vec<f64>> {
    let vertices = matrix.rows();
    let start = Vec::from_iter(vertices.local_indices().map(|vertex| match sources {
        [] => 1.0 / vertices.len() as f64,
        _ => f64::from(sources.binary_search(&vertex).is_ok()) / sources.len() as f64,
    }));
    let mut ranks = start.clone();
    for _ in 0..iterations {
        let sinks = (0..ranks.len()).filter(|&offset| matrix.row(offset).is_empty());
        let returned =
            1.0 - damping + damping * pe.world().sum(sinks.map(|it| ranks[it]).sum::<f64>())?;
        let mut next = Vec::from_iter(start.iter().map(|share| share * returned));
        let shares = matrix.local_entries().map(|(from, to)| {
            let (rank, offset) = vertices.locate(to);
            (rank, [offset as f64, damping * ranks[from] / matrix.row(from).len() as f64])
        });
        deliver(pe, shares, |[offset, share]| next[offset as usize] += share)?;
        ranks = next;
    }
    Ok(ranks)
}

impl Kernel for Pagerank<'_> {
    fn work(&self) -> Work {
        Work {
            items: self.graph.matrix.entry_count().saturating_mul(self.iterations),
            item_bytes: 16,
        }
    }

    fn setup_seconds(&self) -> Option<f64> {
        Some(self.setup_seconds)
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.result = None;
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        let result =
            pagerank_from(self.pe.world(), &self.graph.matrix, &self.sources, self.options)?;
        (self.iterations, self.result) = (result.iterations, Some(result));
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        let &mut Ranks { ref ranks, iterations, change, .. } = made(&mut self.result);
        let wrong = self.confirmed.faults(self.pe, ranks, || {
            let expected =
                recompute(self.pe, &self.graph.matrix, &self.sources, iterations, self.damping)?;
            let mean = 1.0 / self.graph.matrix.rows().len() as f64;
            let is_close =
                |(own, right): &(&f64, &f64)| (*own - *right).abs() <= ACCURACY * right.max(mean);
            Ok(expected.len() - ranks.iter().zip(&expected).filter(is_close).count())
        })?;
        if self.tolerance.take().is_some_and(|it| change >= it) && self.pe.rank() == 0 {
            let what =
                format!("the ranks still change by {change:e} after {iterations} iterations");
            warn(format!("{what}; raise --iterations or --tolerance"));
        }
        Ok(Verdict { wrong, result: vec![("iterations", iterations)] })
    }

    fn real_results(&self) -> Vec<(&'static str, f64)> {
        Vec::from_iter(self.result.as_ref().map(|result| ("change", result.change)))
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        let ranks = &made(&mut self.result).ranks;
        Ok(Answer::table(
            &["vertex", "rank"],
            self.graph.matrix.rows(),
            &self.graph.labels,
            |offset| [ranks[offset].into()],
        ))
    }
}
