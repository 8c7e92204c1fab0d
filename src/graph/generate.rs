//! Graphs that a seed fixes, whatever the number of PEs and the layout.
//!
//! Each function gives this PE's share of the edges, for [`SparseMatrix::build`](super::SparseMatrix::build).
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

/// Random numbers that depend on the seed and the stream, and on nothing else.
pub(super) fn generator(seed: u64, stream: u64) -> Rng {
    let mix = |value: u64| Rng::with_seed(value).u64(..);
    Rng::with_seed(mix(mix(seed) ^ stream))
}

/// Gives an edge a weight from 0 to 1, which is the same both ways.
pub fn weigh(seed: u64) -> impl Fn((u64, u64)) -> (u64, u64, f64) + Copy {
    move |(from, to)| (from, to, generator(!seed ^ from.min(to), from.max(to)).f64())
}

/// Each vertex has an edge to each other with the same chance, so as to have `mean` in all.
pub fn erdos_renyi(vertices: Layout, mean: f64, seed: u64) -> impl Iterator<Item = (u64, u64)> {
    let others = vertices.len().saturating_sub(1);
    let scale = (-(mean / others as f64).min(1.0)).ln_1p();
    vertices.own().filter(move |_| mean > 0.0).flat_map(move |from| {
        let (mut random, mut next) = (generator(seed, from), 0_u64);
        // The gaps between edges are geometric.
        std::iter::from_fn(move || {
            let to = next.saturating_add(((1.0 - random.f64()).ln() / scale) as u64);
            next = to.saturating_add(1);
            (to < others).then_some((from, to + u64::from(to >= from)))
        })
    })
}

/// Points in a square, with edges both ways between those so close that each has about `mean`.
///
/// The square is cut into cells with equally many points, so near points have near indices.
pub fn geometric(vertices: Layout, mean: f64, seed: u64) -> impl Iterator<Item = (u64, u64)> {
    let len = vertices.len();
    let reach = mean / (std::f64::consts::PI * len as f64);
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
    vertices.own().flat_map(move |from| {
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

/// R-MAT with Graph500's chances: `each` edges for each vertex, some of them loops or repeats, and
/// the vertices shuffled. If those are no power of two, edges past them are left out.
pub fn rmat(vertices: Layout, each: u64, seed: u64) -> impl Iterator<Item = (u64, u64)> {
    let (len, shuffle) = (vertices.len(), Shuffle::new(vertices.len(), seed));
    let levels = len.next_power_of_two().ilog2();
    let edges = vertices.own().flat_map(move |stream| {
        let mut random = generator(seed, stream);
        (0..each).map(move |_| {
            let (mut from, mut to, mut bits) = (0, 0, 0);
            for level in 0..levels {
                bits = if level % 4 == 0 { random.u64(..) } else { bits >> 16 };
                // The quarters have 57, 19, 19 and 5 hundredths.
                let [second, third, fourth] =
                    [37_356, 49_807, 62_259].map(|start| u64::from(bits as u16 >= start));
                (from, to) = (from << 1 | third, to << 1 | second ^ third ^ fourth);
            }
            (from, to)
        })
    });
    edges
        .filter(move |edge| edge.0.max(edge.1) < len)
        .map(move |edge| (shuffle.apply(edge.0), shuffle.apply(edge.1)))
}

/// Where each star of a [`Kronecker`] product has a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loop {
    /// Nowhere: there are no triangles.
    None,
    /// On its centre: there are many.
    Centre,
    /// On its last leaf: there are few.
    Leaf,
}

/// The Kronecker product of stars, without its one loop. Its triangles are known.
///
/// ```
/// use windrow::graph::generate::{Kronecker, Loop};
/// use windrow::graph::{Layout, Oriented, SparseMatrix};
///
/// let stars = Kronecker::new(&[3, 4], Loop::Centre).unwrap();
/// let counts = windrow::run_threads(2, |pe| {
///     let (team, vertices) = (pe.world(), Layout::cyclic(pe.world(), stars.vertices()));
///     let graph = SparseMatrix::build(team, vertices, vertices.len(), stars.edges(vertices))?;
///     Oriented::new(team, &graph)?.triangles(team)
/// })?;
/// assert_eq!(counts, [stars.triangles(); 2]);
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Kronecker {
    leaves: Vec<u64>,
    looped: Loop,
}

impl Kronecker {
    /// Stars with so many leaves. `None` if there is no star, one has no leaf, or the product has
    /// 2^48 entries or more.
    pub fn new(leaves: &[u64], looped: Loop) -> Option<Self> {
        let entries = leaves
            .iter()
            .try_fold(1_u64, |all, &it| all.checked_mul(it.checked_mul(2)?.checked_add(1)?))?;
        (!leaves.is_empty() && !leaves.contains(&0) && entries < 1 << 48)
            .then(|| Self { leaves: leaves.into(), looped })
    }

    fn product(&self, factor: impl Fn(u64) -> u64) -> u64 {
        self.leaves.iter().map(|&leaves| factor(leaves)).product()
    }

    /// The number of vertices.
    pub fn vertices(&self) -> u64 {
        self.product(|leaves| leaves + 1)
    }

    /// The number of edges, counting both ways.
    pub fn entries(&self) -> u64 {
        let loops = u64::from(self.looped != Loop::None);
        self.product(|leaves| 2 * leaves + loops) - loops
    }

    /// The number of triangles: a sixth of the closed walks of three steps that avoid the loop.
    pub fn triangles(&self) -> u64 {
        let (walks, degree) = match self.looped {
            Loop::None => return 0,
            Loop::Centre => (self.product(|leaves| 3 * leaves + 1), self.vertices()),
            Loop::Leaf => (self.product(|_| 4), self.product(|_| 2)),
        };
        (walks - 3 * (degree - 1) - 1) / 6
    }

    /// The edges from this PE's vertices, of a layout of [`Kronecker::vertices`].
    ///
    /// # Panics
    ///
    /// If the layout has another length.
    pub fn edges(&self, vertices: Layout) -> impl Iterator<Item = (u64, u64)> {
        assert_eq!(vertices.len(), self.vertices(), "the layout must have the product's vertices");
        vertices.own().flat_map(|from| {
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

/// A random permutation of `0..len` that needs no table: a Feistel network, repeated until it lands
/// in range.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle {
    len: u64,
    half_bits: u32,
    keys: [u64; 4],
}

impl Shuffle {
    /// The permutation that a seed fixes.
    pub fn new(len: u64, seed: u64) -> Self {
        let (half_bits, mut random) = (len.max(1).ilog2() / 2 + 1, generator(seed, u64::MAX));
        let half_bits =
            half_bits - u32::from(len.is_power_of_two() && len.ilog2().is_multiple_of(2));
        Self { len, half_bits, keys: std::array::from_fn(|_| random.u64(..)) }
    }

    /// Where an index goes.
    ///
    /// # Panics
    ///
    /// If it is out of range.
    #[inline]
    pub fn apply(&self, mut index: u64) -> u64 {
        assert!(index < self.len);
        let mask = (1 << self.half_bits) - 1;
        loop {
            for key in self.keys {
                let (high, low) = (index >> self.half_bits, index & mask);
                index = low << self.half_bits | (high ^ Rng::with_seed(key ^ low).u64(..)) & mask;
            }
            if index < self.len {
                return index;
            }
        }
    }
}
