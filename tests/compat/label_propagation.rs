//! Finds communities. In each round, all vertices at once join the commonest community among
//! themselves and their neighbours; the least wins a tie.

use std::cmp::Reverse;
use std::path::PathBuf;

use windrow::graph::{Labels, Layout, Reader, SparseMatrix, Spread, generate};
use windrow::queue::{Combine, Combining, Op, Outbox, Queue};
use windrow::{Result, Team};

const ROUNDS: usize = 20;

#[derive(Clone)]
enum Input {
    File(PathBuf),
    Generated { vertices: u64 },
}

#[derive(Debug, PartialEq)]
struct Answer {
    communities: usize,
    /// The vertex that the largest community is named after, and its size.
    largest: Option<(String, u64)>,
}

windrow::plain_data! {
    struct Join {
        offset: usize,
        members: u64,
    }
}

impl Op for Join {
    type State<'a> = [u64];
    type Sends = ();

    fn apply(self, sizes: &mut [u64], _: &mut Outbox<()>) {
        sizes[self.offset] += self.members;
    }
}

impl Combine for Join {
    type Key = usize;

    fn key(&self) -> usize {
        self.offset
    }

    fn merge(self, later: Self) -> Option<Self> {
        Some(Self { members: self.members + later.members, ..self })
    }
}

fn run(team: &Team, input: &Input) -> Result<Answer> {
    let (graph, names) = match input {
        Input::File(path) => {
            let graph = Reader::new().square().undirected().read(team, path)?;
            (graph.matrix, graph.labels)
        }
        &Input::Generated { vertices } => {
            let layout = Layout::new(team, vertices, Spread::Block);
            let edges = generate::geometric(layout, 8.0, 1);
            (SparseMatrix::build(team, layout, vertices, edges)?, Labels::counted_from(0))
        }
    };
    let vertices = graph.rows();
    let neighbours = Vec::from_iter(graph.local_entries().map(|(_, column)| column));

    let mut communities = Vec::from_iter(vertices.local_indices());
    for _ in 0..ROUNDS {
        let heard = vertices.fetch(team, &communities, &neighbours)?;
        let choose = |(offset, &own)| vote(own, heard[graph.span(offset)].to_vec());
        let next = Vec::from_iter(communities.iter().enumerate().map(choose));
        if team.sum(usize::from(next != communities))? == 0 {
            break;
        }
        communities = next;
    }

    let mut queue = Queue::<Combining<Join>>::new(team)?;
    let mut sizes = vec![0; vertices.local_len()];
    let places = communities.iter().map(|&community| vertices.locate(community));
    queue.push_all(&mut sizes, places.map(|(rank, offset)| (rank, Join { offset, members: 1 })));
    queue.finish(&mut sizes)?;

    // Of two with one size, the greater name wins.
    let own_best =
        sizes.iter().zip(vertices.local_indices()).map(|(&size, name)| [size, name]).max();
    let mut best = [own_best.unwrap_or_default()];
    team.reduce_with(&mut best, Ord::max)?;
    let [[size, name]] = best;
    let name = names.fetch(team, vertices, (size > 0).then_some(name).as_slice())?.pop();
    Ok(Answer {
        communities: team.sum(sizes.iter().filter(|&&size| size > 0).count())?,
        largest: name.map(|name| (name.to_string(), size)),
    })
}

fn vote(own: u64, mut votes: Vec<u64>) -> u64 {
    votes.push(own);
    votes.sort_unstable();
    votes.chunk_by(u64::eq).min_by_key(|run| Reverse(run.len())).map_or(own, |run| run[0])
}

/// The size of each vertex's community, by a tally of every vertex's votes.
fn serial_sizes(len: usize, edges: &[(u64, u64)]) -> Vec<u64> {
    let mut communities = Vec::from_iter(0..len);
    for _ in 0..ROUNDS {
        let mut tallies = vec![vec![0; len]; len];
        let pairs = edges.iter().map(|&(from, to)| (from as usize, to as usize));
        for (from, to) in pairs.chain((0..len).zip(0..)) {
            tallies[from][communities[to]] += 1;
        }
        for (community, tally) in communities.iter_mut().zip(tallies) {
            *community = (0..len).rev().max_by_key(|&it| tally[it]).unwrap();
        }
    }
    (0..len).map(|name| communities.iter().filter(|&&it| it == name).count() as u64).collect()
}

#[test]
fn communities_are_those_that_a_serial_program_finds() -> Result<()> {
    const VERTICES: u64 = 300;
    let edges: Vec<_> = windrow::run(|pe| {
        Ok(generate::geometric(Layout::cyclic(pe.world(), VERTICES), 8.0, 1).collect())
    })?;
    let sizes = serial_sizes(VERTICES as usize, &edges);
    let communities = sizes.iter().filter(|&&size| size > 0).count();
    let (size, index) = sizes.into_iter().zip(0..VERTICES).max().unwrap();

    // The file has each edge one way, and counts from 1.
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("near.gr");
    let lines =
        edges.iter().filter(|(a, b)| a < b).map(|(a, b)| format!("a {} {} 1\n", a + 1, b + 1));
    std::fs::write(
        &path,
        format!("p sp {VERTICES} {}\n{}", edges.len() / 2, String::from_iter(lines)),
    )?;

    for (input, first) in [(Input::Generated { vertices: VERTICES }, 0), (Input::File(path), 1)] {
        let expected = Answer { communities, largest: Some(((first + index).to_string(), size)) };
        for pes in [1, 3, 4] {
            let input = input.clone();
            for answer in crate::job(pes, move |pe| run(pe.world(), &input)) {
                assert_eq!(answer, expected, "{pes} PEs");
            }
        }
    }
    Ok(())
}
