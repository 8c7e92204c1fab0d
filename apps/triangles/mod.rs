//! Counts triangles, ignoring edge directions, self-loops and duplicate edges.

use bytemuck::Zeroable;
use windrow::graph::{Layout, Neighbour, OrientedGraph, SparseMatrix};
use windrow::rma::Symmetric;
use windrow::{Pe, Result};

use crate::harness::{
    Answer, GraphOptions, Input, Kernel, Mode, Row, Verdict, Wanted, Work, deliver, made, make,
    timed,
};

struct Triangles<'pe> {
    pe: &'pe Pe,
    vertices: Layout,
    graph: OrientedGraph,
    setup_seconds: f64,
    /// The right count, as the check has computed it, and also as the generator gives it if that
    /// knows.
    expected: Vec<u64>,
    count: Option<u64>,
    /// For `direct`: where each row starts, and the rows' entries, in symmetric memory.
    published: Option<(Symmetric<'pe, usize>, Symmetric<'pe, Neighbour>)>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &GraphOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let graph = options.load(
        pe,
        input,
        Wanted { is_square: true, is_undirected: true, ..Wanted::default() },
    )?;
    let recounted = input.is_checked.then(|| recount(pe, &graph.matrix)).transpose()?;
    let expected = recounted.into_iter().chain(graph.triangles).collect();
    let vertices = graph.matrix.rows();
    let (graph, setup_seconds) = timed(pe, || OrientedGraph::new(pe.world(), &graph.matrix))?;
    Ok(Box::new(Triangles {
        pe,
        vertices,
        graph,
        setup_seconds,
        expected,
        count: None,
        published: None,
    }))
}

/// Counts a symmetric graph's triangles by other means than the modes, and in another order: exact
/// degrees, and then the higher index first.
fn recount(pe: &Pe, graph: &SparseMatrix) -> Result<u64> {
    let (vertices, mut count) = (graph.rows(), 0);
    let key = |offset: usize| [graph.span(offset).len() as u64, !vertices.index(offset)];
    let mut higher = vec![Vec::new(); vertices.local_len()];
    let greetings =
        graph.local_entries().map(|(from, to)| (vertices.locate(to).0, [[to, 0], key(from)]));
    deliver(pe, greetings, |[[to, _], theirs]| {
        let offset = vertices.locate(to).1;
        higher[offset].extend((theirs > key(offset)).then_some(!theirs[1]));
    })?;
    let pairs = higher.iter().flat_map(|row| {
        (0..row.len()).flat_map(move |at| row[..at].iter().map(move |&it| [row[at], it]))
    });
    deliver(pe, pairs.map(|pair| (vertices.locate(pair[0]).0, pair)), |[one, other]| {
        count += u64::from(graph.row(vertices.locate(one).1).binary_search(&other).is_ok());
    })?;
    pe.world().sum(count)
}

impl Triangles<'_> {
    /// For each edge `(u, v)`, fetches the row of `v`, and searches that row for the later
    /// neighbours of `u`.
    fn directly(&mut self) -> Result<u64> {
        let ((starts, keys), mut theirs, mut count) = (made(&mut self.published), Vec::new(), 0);
        for row in (0..self.vertices.local_len()).map(|offset| self.graph.neighbours(offset)) {
            for (at, &key) in row.iter().enumerate().take(row.len().saturating_sub(1)) {
                let ((rank, offset), mut span) = (self.vertices.locate(key.index()), [0; 2]);
                starts.get_slice(rank, offset, &mut span);
                theirs.resize(span[1] - span[0], Neighbour::zeroed());
                keys.get_slice(rank, span[0], &mut theirs);
                count +=
                    row[at + 1..].iter().filter(|key| theirs.binary_search(key).is_ok()).count()
                        as u64;
            }
        }
        self.pe.world().sum(count)
    }
}

impl Kernel for Triangles<'_> {
    fn work(&self) -> Work {
        Work { items: self.graph.edge_count(), item_bytes: 16 }
    }

    fn setup_seconds(&self) -> Option<f64> {
        Some(self.setup_seconds)
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        self.count = None;
        let (pe, rows) =
            (self.pe, (0..self.vertices.local_len()).map(|offset| self.graph.neighbours(offset)));
        let publish = || {
            let most = pe.world().max(rows.clone().map(<[_]>::len).sum())?;
            let (starts, keys, mut end) =
                (pe.alloc(self.vertices.max_local_len() + 1)?, pe.alloc(most)?, 0);
            for (offset, row) in rows.enumerate() {
                keys.put_slice(pe.rank(), end, row);
                end += row.len();
                starts.put(pe.rank(), offset + 1, end);
            }
            Ok((starts, keys))
        };
        if mode == Mode::Direct { make(&mut self.published, publish).map(drop) } else { Ok(()) }
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        self.count = Some(if mode == Mode::Direct {
            self.directly()
        } else {
            self.graph.count_triangles(self.pe.world())
        }?);
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        let count = *made(&mut self.count);
        let wrong = self.expected.iter().filter(|&&expected| expected != count).count() as u64;
        let result = vec![
            ("vertices", self.vertices.len()),
            ("edges", self.graph.edge_count()),
            ("triangles", count),
        ];
        Ok(Verdict { wrong, result })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        let row = (self.pe.rank() == 0).then(|| (0, Row::new([(*made(&mut self.count)).into()])));
        Ok(Answer::new(&["triangles"], row.into_iter()))
    }
}
