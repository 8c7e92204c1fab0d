//! Helpers for the checks of several kernels. No helper uses a conveyor.

mod deliver;
mod parents;

use windrow::graph::{Layout, SparseMatrix};
use windrow::{Pe, Result};

pub use self::deliver::deliver;
pub use self::parents::{rootless, wrong_parents};

/// Counts the values of `right` that `answer` lacks or has wrong.
pub fn differences<T: PartialEq>(right: &[T], answer: &[T]) -> usize {
    (0..right.len()).filter(|&at| answer.get(at) != Some(&right[at])).count()
}

/// Keeps the first answer that passed its check, so that later runs are only compared with that
/// answer.
pub struct Confirmed<T> {
    answer: Option<Vec<T>>,
    is_checked: bool,
}

impl<T: Clone + PartialEq> Confirmed<T> {
    /// If `is_checked` is false, every answer passes.
    pub fn new(is_checked: bool) -> Self {
        Self { answer: None, is_checked }
    }

    /// Collective: counts the wrong values on all PEs. `check` counts this PE's wrong values, and
    /// is called only until an answer has passed.
    pub fn faults(
        &mut self,
        pe: &Pe,
        answer: &[T],
        check: impl FnOnce() -> Result<usize>,
    ) -> Result<u64> {
        if !self.is_checked {
            return Ok(0);
        }
        let confirmed = self.answer.as_ref().map(|right| differences(right, answer));
        let faults = pe.world().sum(confirmed.map_or_else(check, Ok)? as u64)?;
        if faults == 0 {
            self.answer.get_or_insert_with(|| answer.to_vec());
        }
        Ok(faults)
    }
}

/// Collective: how many of this PE's places are not taken exactly once.
pub fn misplaced(pe: &Pe, layout: Layout, places: &[u64]) -> Result<usize> {
    let mut takers = vec![0_u8; layout.local_len()];
    let valid = places.iter().filter(|&&place| place < layout.len());
    deliver(pe, valid.map(|&place| layout.locate(place)), |offset| {
        takers[offset] = takers[offset].saturating_add(1);
    })?;
    Ok(takers.iter().filter(|&&count| count != 1).count())
}

/// Collective: a checksum of all entries of a matrix, after `place` has mapped each entry's row and
/// column.
pub fn fingerprint(
    pe: &Pe,
    matrix: &SparseMatrix,
    place: impl Fn(u64, u64) -> (u64, u64),
) -> Result<u64> {
    let mix = |sum: u64, word: u64| fastrand::Rng::with_seed(sum ^ word).u64(..);
    let noises = entries(matrix).map(|(row, column, weight)| {
        let (row, column) = place(row, column);
        [row, column, weight.to_bits()].into_iter().fold(0, mix)
    });
    pe.world().sum(noises.fold(0, u64::wrapping_add))
}

/// This PE's entries, as row, column and weight.
pub fn entries(matrix: &SparseMatrix) -> impl Iterator<Item = (u64, u64, f64)> + Clone {
    let rows = matrix.rows().local_indices().enumerate();
    rows.flat_map(|(offset, row)| {
        matrix.weighted_row(offset).map(move |(column, weight)| (row, column, weight))
    })
}

/// Collective: counts this PE's distances that an edge would shorten, or that are the length of no
/// path.
pub fn wrong_distances(
    pe: &Pe,
    graph: &SparseMatrix,
    source: u64,
    distances: &[f64],
) -> Result<usize> {
    let (vertices, mut faults) = (graph.rows(), 0);
    // A distance is *vouched for* if an edge from a vertex with a shorter distance accounts for it.
    // A cycle of zero weight could vouch for itself, so such an edge counts only once its start is
    // vouched for.
    let mut is_vouched = Vec::from_iter(vertices.local_indices().map(|vertex| vertex == source));
    faults += vertices.offset_of(source).map_or(0, |offset| usize::from(distances[offset] != 0.0));
    let offers = |offset: usize| {
        graph.weighted_row(offset).map(move |(to, weight)| {
            let ((rank, to), offer) = (vertices.locate(to), distances[offset] + weight);
            (rank, [to as u64, offer.to_bits(), u64::from(offer > distances[offset])])
        })
    };
    let reached = (0..distances.len()).filter(|&offset| distances[offset] < f64::INFINITY);
    deliver(pe, reached.clone().flat_map(offers), |[to, offer, is_longer]| {
        let (to, offer) = (to as usize, f64::from_bits(offer));
        faults += usize::from(offer < distances[to]);
        is_vouched[to] |= offer == distances[to] && is_longer == 1;
    })?;
    let mut fresh = Vec::from_iter(reached.clone().filter(|&offset| is_vouched[offset]));
    let mut doubtful = reached.count() - fresh.len();
    while pe.world().sum(doubtful)? > 0 && pe.world().sum(fresh.len())? > 0 {
        let level =
            std::mem::take(&mut fresh).into_iter().flat_map(offers).filter(|offer| offer.1[2] == 0);
        deliver(pe, level, |[to, offer, _]| {
            if f64::from_bits(offer) == distances[to as usize]
                && !std::mem::replace(&mut is_vouched[to as usize], true)
            {
                fresh.push(to as usize);
            }
        })?;
        doubtful -= fresh.len();
    }
    Ok(faults + doubtful + distances.iter().filter(|distance| distance.is_nan()).count())
}

#[test]
fn only_the_least_distances_pass() {
    let faults = |distances: [f64; 5]| {
        let edges = [(0, 1, 2.0), (1, 2, 0.0), (0, 2, 5.0), (3, 4, 0.0), (4, 3, 0.0)];
        windrow::run(|pe| {
            wrong_distances(
                pe,
                &SparseMatrix::from_entries(pe.world(), 5, 5, edges)?,
                0,
                &distances,
            )
        })
        .unwrap()
    };
    let far = f64::INFINITY;
    assert_eq!(faults([0.0, 2.0, 2.0, far, far]), 0);
    for wrong in
        [[0.0, 2.0, 5.0, far, far], [0.0, 1.0, 1.0, far, far], [0.0, 2.0, 2.0, 1.0, 1.0], [far; 5]]
    {
        assert_ne!(faults(wrong), 0, "{wrong:?}");
    }
}
