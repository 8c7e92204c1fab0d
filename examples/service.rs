//! A service: loads a graph once, and answers queries from standard input, one on each line. A bad
//! query gets a line that starts with `error:`, and the service goes on.
//!
//! | Query | Answer |
//! |---|---|
//! | `reach VERTEX` | how many vertices a search from there reaches, and the greatest depth |
//! | `hubs DEGREE` | how many vertices have at least that many neighbours |
//! | `neighbour VERTEX N` | the vertex's neighbour number `N`, from 0 |
//! | `label INDEX` | the label of the vertex with that index |
//!
//! Build it with `cargo build --release --examples --bins`, and start it with
//! `target/release/windrow run -n 4 target/release/examples/service edges.txt`.

use std::io::{self, BufRead, Write};
use std::path::Path;
use std::process::ExitCode;
use std::str::FromStr;
use std::{env, fmt};

use rayon::prelude::*;
use windrow::graph::{BfsOptions, Graph, Partition, Reader, bfs};
use windrow::{Job, Settings, Team};

/// Why a query has no answer.
#[derive(Debug)]
enum Refusal {
    Syntax(String),
    NoVertex(String),
    TooFewNeighbours {
        degree: usize,
    },
    /// An error of the library, or another PE's refusal.
    Windrow(windrow::Error),
}

impl From<windrow::Error> for Refusal {
    fn from(error: windrow::Error) -> Self {
        Self::Windrow(error)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(text) => write!(out, "cannot understand {text:?}"),
            Self::NoVertex(label) => write!(out, "there is no vertex {label:?}"),
            Self::TooFewNeighbours { degree } => write!(out, "the vertex has {degree} neighbours"),
            Self::Windrow(error) => error.fmt(out),
        }
    }
}

fn number<T: FromStr>(word: &str) -> Result<T, Refusal> {
    word.parse().map_err(|_| Refusal::Syntax(word.into()))
}

/// Collective: answers one query. Any PE may return an error at any point.
fn answer(
    world: &Team,
    Graph { matrix, labels, .. }: &Graph,
    query: &str,
) -> Result<String, Refusal> {
    let vertices = matrix.rows();
    let find = |label: &str| {
        labels.find(world, vertices, label)?.ok_or_else(|| Refusal::NoVertex(label.into()))
    };
    let label = |index: u64| Ok(labels.fetch(world, vertices, &[index])?[0].to_string());
    match Vec::from_iter(query.split_whitespace())[..] {
        ["reach", source] => {
            let depths = bfs(world, matrix, find(source)?, BfsOptions::new())?;
            let reached = || depths.par_iter().copied().filter(|&depth| depth != u64::MAX);
            let (count, depth) = (reached().count(), reached().max().unwrap_or(0));
            Ok(format!("{} vertices within {} edges", world.sum(count)?, world.max(depth)?))
        }
        ["hubs", least] => {
            let (least, offsets) = (number(least)?, (0..vertices.local_len()).into_par_iter());
            let hubs = offsets.filter(|&offset| matrix.row(offset).len() >= least).count();
            Ok(format!("{} vertices", world.sum(hubs)?))
        }
        ["neighbour", vertex, place] => {
            let (place, (owner, offset)) =
                (number::<usize>(place)?, vertices.locate(find(vertex)?));
            let mut neighbour = [0];
            if world.rank() == owner {
                // Only this PE can see the mistake. The others are waiting in the broadcast.
                let row = matrix.row(offset);
                let refusal = Refusal::TooFewNeighbours { degree: row.len() };
                neighbour[0] = *row.get(place).ok_or(refusal)?;
            }
            world.broadcast(owner, &mut neighbour)?;
            label(neighbour[0])
        }
        ["label", index] => label(number(index)?),
        _ => Err(Refusal::Syntax(query.trim().into())),
    }
}

/// Runs this process's part of the service, until standard input ends or the job fails.
pub fn serve(job: Job, path: &Path) -> windrow::Result<()> {
    let loaded = job.query(|pe| {
        let graph = Reader::new().choose_spread().read(pe.world(), path)?;
        // The matrix keeps this set-up, which makes every search faster.
        Partition::new(pe.world(), &graph.matrix)?;
        Ok(graph)
    });
    let graph = match loaded {
        Ok(graph) => graph,
        Err(error) => return job.finish().and(Err(error)),
    };
    loop {
        // PE 0 waits for input outside the query, so the other PEs are idle and not stuck.
        let mut line = Vec::new();
        if job.rank() == 0 {
            io::stdin().lock().read_until(b'\n', &mut line)?;
        }
        let outcome = job.query(|pe| {
            let line = pe.world().collect(&line)?;
            let query = (!line.is_empty()).then(|| String::from_utf8_lossy(&line));
            query.map(|query| answer(pe.world(), &graph, &query)).transpose()
        });
        let reply = match (outcome, job.failure()) {
            (_, Some(failure)) => return Err(failure),
            (Ok(None), None) => return job.finish(),
            (Ok(Some(answer)), None) => answer,
            (Err(refusal), None) => format!("error: {refusal}"),
        };
        if job.rank() == 0 {
            writeln!(io::stdout(), "{reply}")?;
        }
    }
}

fn main() -> ExitCode {
    let Some(path) = env::args_os().nth(1) else {
        eprintln!("usage: service GRAPH");
        return ExitCode::from(2);
    };
    // Join before rayon starts its threads, so that they get this PE's cores.
    let job = Settings::from_env().and_then(|settings| Job::join(&settings));
    // Every PE gets the error that ends the service, so only PE 0 prints.
    let prints = !job.as_ref().is_ok_and(|job| job.rank() > 0);
    let Err(error) = job.and_then(|job| serve(job, path.as_ref())) else {
        return ExitCode::SUCCESS;
    };
    if prints {
        eprintln!("error: {error}");
    }
    ExitCode::FAILURE
}
