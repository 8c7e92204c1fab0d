//! Graph generators. A graph depends only on the arguments and the seed, not on the number of PEs
//! or on how the layout distributes vertices.
//!
//! Each generator yields this PE's part of the edges, to pass to
//! [`SparseMatrix::build`](super::SparseMatrix::build). Nothing here is collective. Another release
//! may make a different graph from the same seed.
//!
//! ```
//! use windrow::graph::{Layout, SparseMatrix, generate};
//!
//! let count = |pe: &windrow::Pe| {
//!     let vertices = Layout::cyclic(pe.world(), 1000);
//!     let edges = generate::erdos_renyi(vertices, 8.0, 1).map(generate::weigh(1));
//!     Ok(SparseMatrix::build(pe.world(), vertices, 1000, edges)?.entry_count())
//! };
//! assert_eq!(windrow::run_threads(3, count)?[0], windrow::run(count)?);
//! # windrow::Result::Ok(())
//! ```

use fastrand::Rng;

use super::Layout;
use crate::{Error, ErrorKind, Result};

/// Random numbers that depend on the seed and the stream, and on nothing else.
pub(super) fn generator(seed: u64, stream: u64) -> Rng {
    let mix = |value: u64| Rng::with_seed(value).u64(..);
    Rng::with_seed(mix(mix(seed) ^ stream))
}

/// Returns a function that gives an edge a random weight from 0 to 1, the same in both directions.
///
/// ```
/// let weigh = windrow::graph::generate::weigh(1);
/// assert_eq!(weigh((3, 8)).2, weigh((8, 3)).2);
/// ```
pub fn weigh(seed: u64) -> impl Fn((u64, u64)) -> (u64, u64, f64) + Copy {
    move |(from, to)| (from, to, generator(!seed ^ from.min(to), from.max(to)).f64())
}

/// An Erdős–Rényi graph: each directed edge is present with the same probability, chosen so that a
/// vertex has about `degree` edges out.
///
/// ```
/// use windrow::graph::{Layout, generate};
///
/// let counts = windrow::run_threads(2, |pe| {
///     let edges = generate::erdos_renyi(Layout::cyclic(pe.world(), 1000), 8.0, 1);
///     pe.world().sum(edges.count())
/// })?;
/// assert!((7000..9000).contains(&counts[0]));
/// # windrow::Result::Ok(())
/// ```
pub fn erdos_renyi(vertices: Layout, degree: f64, seed: u64) -> impl Iterator<Item = (u64, u64)> {
    let others = vertices.len().saturating_sub(1);
    let scale = (-(degree / others as f64).min(1.0)).ln_1p();
    vertices.local_indices().filter(move |_| degree > 0.0).flat_map(move |from| {
        let (mut random, mut next) = (generator(seed, from), 0_u64);
        // The gaps between a vertex's targets have a geometric distribution.
        std::iter::from_fn(move || {
            let to = next.saturating_add(((1.0 - random.f64()).ln() / scale) as u64);
            next = to.saturating_add(1);
            (to < others).then_some((from, to + u64::from(to >= from)))
        })
    })
}

/// A random geometric graph: the vertices are points in a square, and points within a radius have
/// edges both ways. The radius is chosen so that a vertex has about `degree` neighbours.
///
/// The square is cut into cells that hold equally many points, so nearby points have nearby
/// indices.
///
/// ```
/// use windrow::graph::{Layout, generate};
///
/// let counts = windrow::run_threads(2, |pe| {
///     let edges = generate::geometric(Layout::cyclic(pe.world(), 1000), 8.0, 1);
///     pe.world().sum(edges.count())
/// })?;
/// assert!((6000..9000).contains(&counts[0]));
/// # windrow::Result::Ok(())
/// ```
pub fn geometric(vertices: Layout, degree: f64, seed: u64) -> impl Iterator<Item = (u64, u64)> {
    let len = vertices.len();
    let reach = degree / (std::f64::consts::PI * len as f64);
    let side = (reach.sqrt().recip() as u64).min(len.isqrt()).max(1);
    let scale = move |value: u64, by: u64, over: u64| {
        (u128::from(value) * u128::from(by) / u128::from(over)) as u64
    };
    let first_of =
        move |cell: u64| (u128::from(cell) * u128::from(len)).div_ceil((side * side).into()) as u64;
    let point = move |vertex: u64| {
        let (cell, mut random) = (scale(vertex, side * side, len), generator(seed, vertex));
        [cell % side, cell / side].map(|at| (at, (at as f64 + random.f64()) / side as f64))
    };
    vertices.local_indices().flat_map(move |from| {
        let [(column, x), (row, y)] = point(from);
        let around = move |at: u64| at.saturating_sub(1)..side.min(at + 2);
        let cells = move |row: u64| {
            first_of(row * side + around(column).start)..first_of(row * side + around(column).end)
        };
        let is_near = move |&to: &u64| {
            let [(_, other_x), (_, other_y)] = point(to);
            to != from && (x - other_x).powi(2) + (y - other_y).powi(2) < reach
        };
        around(row).flat_map(cells).filter(is_near).map(move |to| (from, to))
    })
}

/// An R-MAT graph with Graph500's probabilities and scrambled vertices. It has `degree` edges for
/// each vertex, including loops and duplicates. If the number of vertices is not a power of two,
/// edges that fall outside the graph are left out.
///
/// ```
/// use windrow::graph::{Layout, generate};
///
/// let counts = windrow::run_threads(2, |pe| {
///     let edges = generate::rmat(Layout::cyclic(pe.world(), 1024), 16, 1);
///     pe.world().sum(edges.count())
/// })?;
/// assert_eq!(counts[0], 16 * 1024);
/// # windrow::Result::Ok(())
/// ```
pub fn rmat(vertices: Layout, degree: u64, seed: u64) -> impl Iterator<Item = (u64, u64)> {
    let (len, place) = (vertices.len(), scramble(vertices.len(), seed));
    let levels = len.next_power_of_two().ilog2();
    let edges = vertices.local_indices().flat_map(move |stream| {
        let mut random = generator(seed, stream);
        (0..degree).map(move |_| {
            let (mut from, mut to, mut bits) = (0, 0, 0);
            for level in 0..levels {
                bits = if level % 4 == 0 { random.u64(..) } else { bits >> 16 };
                // The four quadrants have probabilities 0.57, 0.19, 0.19 and 0.05.
                let [second, third, fourth] =
                    [37_356, 49_807, 62_259].map(|start| u64::from(bits as u16 >= start));
                (from, to) = (from << 1 | third, to << 1 | second ^ third ^ fourth);
            }
            (from, to)
        })
    });
    edges
        .filter(move |edge| edge.0.max(edge.1) < len)
        .map(move |edge| (place(edge.0), place(edge.1)))
}

/// Which vertex of each star in a [`Kronecker`] product has a self-loop.
///
/// ```
/// use windrow::graph::generate::{Kronecker, Loop};
///
/// assert_eq!(Kronecker::new(&[3, 4], Loop::None)?.triangle_count(), 0);
/// assert_eq!(Kronecker::new(&[3, 4], Loop::Centre)?.triangle_count(), 12);
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loop {
    /// No vertex. The product has no triangles.
    None,
    /// The centre. The product has many triangles.
    Centre,
    /// The last leaf. The product has few triangles.
    Leaf,
}

/// The Kronecker product of star graphs, with the product's one self-loop removed. Its number of
/// triangles is known in closed form.
///
/// ```
/// use windrow::graph::generate::{Kronecker, Loop};
/// use windrow::graph::{Layout, OrientedGraph, SparseMatrix};
///
/// let stars = Kronecker::new(&[3, 4], Loop::Centre)?;
/// let counts = windrow::run_threads(2, |pe| {
///     let (team, vertices) = (pe.world(), Layout::cyclic(pe.world(), stars.vertex_count()));
///     let graph = SparseMatrix::build(team, vertices, vertices.len(), stars.edges(vertices))?;
///     OrientedGraph::new(team, &graph)?.count_triangles(team)
/// })?;
/// assert_eq!(counts, [stars.triangle_count(); 2]);
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Kronecker {
    /// The number of leaves of each star. The list is not empty, and no number is 0.
    leaves: Vec<u64>,
    looped: Loop,
}

impl Kronecker {
    /// The product of stars, where `leaves` gives the number of leaves of each star.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Setting`], if there is no star, if a star has no leaf, or if the product may
    /// have 2^48 entries or more.
    pub fn new(leaves: &[u64], looped: Loop) -> Result<Self> {
        let entries = leaves
            .iter()
            .fold(1_u64, |all, &it| all.saturating_mul(it.saturating_mul(2).saturating_add(1)));
        let cause = if leaves.is_empty() || leaves.contains(&0) {
            "needs at least one star, and a leaf on each"
        } else if entries >= 1 << 48 {
            "is past the limit of 2^48 entries; give fewer stars or smaller ones"
        } else {
            return Ok(Self { leaves: leaves.into(), looped });
        };
        Err(Error::new(ErrorKind::Setting, format!("the product of stars {leaves:?} {cause}")))
    }

    fn product(&self, factor: impl Fn(u64) -> u64) -> u64 {
        self.leaves.iter().map(|&leaves| factor(leaves)).product()
    }

    /// The number of vertices.
    pub fn vertex_count(&self) -> u64 {
        self.product(|leaves| leaves + 1)
    }

    /// The number of entries in the product's matrix: two for each undirected edge.
    pub fn entry_count(&self) -> u64 {
        let loops = u64::from(self.looped != Loop::None);
        self.product(|leaves| 2 * leaves + loops) - loops
    }

    /// The number of triangles: a sixth of the closed walks of three steps that avoid the loop.
    pub fn triangle_count(&self) -> u64 {
        let (walks, degree) = match self.looped {
            Loop::None => return 0,
            Loop::Centre => (self.product(|leaves| 3 * leaves + 1), self.vertex_count()),
            Loop::Leaf => (self.product(|_| 4), self.product(|_| 2)),
        };
        (walks - 3 * (degree - 1) - 1) / 6
    }

    /// The edges out of this PE's vertices. The layout must have [`Kronecker::vertex_count`]
    /// indices.
    ///
    /// # Panics
    ///
    /// If the layout has another length.
    pub fn edges(&self, vertices: Layout) -> impl Iterator<Item = (u64, u64)> {
        assert_eq!(
            vertices.len(),
            self.vertex_count(),
            "the layout must have the product's vertices"
        );
        vertices.local_indices().flat_map(|from| {
            let (mut targets, mut place) = (vec![0], 1);
            for &leaves in &self.leaves {
                let digit = from / place % (leaves + 1);
                let is_looped = (self.looped, digit) == (Loop::Centre, 0)
                    || (self.looped, digit) == (Loop::Leaf, leaves);
                let digits =
                    (if digit == 0 { 1..=leaves } else { 0..=0 }).chain(is_looped.then_some(digit));
                targets = digits
                    .flat_map(|digit| targets.iter().map(move |to| to + digit * place))
                    .collect();
                place *= leaves + 1;
            }
            targets.into_iter().filter(move |&to| to != from).map(move |to| (from, to))
        })
    }
}

/// Returns a pseudo-random permutation of `0..len`, as a function.
///
/// The function needs no table, so any PE can map any index. For a uniformly random permutation,
/// use [`random_permutation`](super::random_permutation).
///
/// ```
/// let mut places = Vec::from_iter((0..5).map(windrow::graph::generate::scramble(5, 1)));
/// places.sort();
/// assert_eq!(places, [0, 1, 2, 3, 4]);
/// ```
///
/// # Panics
///
/// The returned function panics if it is given an index of `len` or more.
pub fn scramble(len: u64, seed: u64) -> impl Fn(u64) -> u64 + Copy {
    let (half_bits, mut random) = (len.max(1).ilog2() / 2 + 1, generator(seed, u64::MAX));
    let half_bits = half_bits - u32::from(len.is_power_of_two() && len.ilog2().is_multiple_of(2));
    let keys: [u64; 4] = std::array::from_fn(|_| random.u64(..));
    // A Feistel network with cycle walking: it is repeated until the result is in range.
    move |mut index| {
        assert!(index < len, "a scramble of {len} has no index {index}");
        let mask = (1 << half_bits) - 1;
        loop {
            for key in keys {
                let (high, low) = (index >> half_bits, index & mask);
                index = low << half_bits | (high ^ Rng::with_seed(key ^ low).u64(..)) & mask;
            }
            if index < len {
                return index;
            }
        }
    }
}
