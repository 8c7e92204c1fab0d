//! Estimates betweenness centrality from a few sources, by Brandes's algorithm.
//!
//! `target/release/windrow run -n 4 target/release/examples/betweenness FILE SOURCE...`

use windrow::graph::{Frontier, Partition, Reader, Values};
use windrow::{Error, ErrorKind, Result};

/// Adds to each vertex's score its share of the shortest paths from `source`.
pub fn accumulate(graph: &Partition, source: Frontier, scores: &mut Values<f64>) -> Result<()> {
    let (mut paths, mut heard) = (graph.values(0.0), graph.values(0.0));
    source.iter().for_each(|vertex| paths[vertex] = 1.0);
    let (mut visited, mut levels) = (graph.visited(&source), vec![source]);
    // Outwards: a vertex has as many shortest paths as its neighbours in the last level together.
    while let Some(level) = levels.last().filter(|level| !level.is_empty()) {
        graph.advance(level, &mut heard, |from, _| paths[from], |it, _| it, |a, b| a + b)?;
        let next = graph.expand(level, &mut visited)?;
        next.iter().for_each(|vertex| paths[vertex] = heard[vertex]);
        levels.push(next);
    }
    // Inwards: a vertex hands its dependency to the level before it, in proportion to their paths.
    let mut dependency = graph.values(0.0);
    for pair in levels[1..].windows(2).rev() {
        pair[0].iter().for_each(|vertex| heard[vertex] = 0.0);
        let share = |from, _| (1.0 + dependency[from]) / paths[from];
        graph.advance(&pair[1], &mut heard, share, |it, _| it, |a, b| a + b)?;
        for vertex in pair[0].iter() {
            dependency[vertex] = paths[vertex] * heard[vertex];
            scores[vertex] += dependency[vertex];
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    windrow::run(|pe| {
        let refuse = |why: String| Error::new(ErrorKind::Input, why);
        let (team, mut arguments) = (pe.world(), std::env::args().skip(1));
        let path = arguments.next().ok_or(refuse("usage: betweenness FILE SOURCE...".into()))?;
        let file = Reader::new().undirected().choose_spread().read(team, path)?;
        let (graph, vertices) = (Partition::new(team, &file.matrix)?, file.matrix.rows());
        let mut scores = graph.values(0.0);
        for name in arguments {
            let source = file.labels.find(team, vertices, &name)?;
            let source = source.ok_or(refuse(format!("the file has no vertex {name}")))?;
            accumulate(&graph, graph.frontier([source])?, &mut scores)?;
        }
        for (offset, score) in graph.by_offset(scores).into_iter().enumerate() {
            println!("{}\t{score}", file.labels.get(vertices, offset));
        }
        Ok(())
    })
}
