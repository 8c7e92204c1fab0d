//! Toposort with a queue: a claim's handler sends the notices, so a level takes one `finish`.

use bytemuck::{Pod, Zeroable};
use windrow::conveyor::prefetch;
use windrow::graph::SparseMatrix;
use windrow::queue::{Op, Outbox};
use windrow::rma::Team;
use windrow::{Queue, Result};

use super::{Order, Rows, UNPLACED};

pub type Ops = (Claim, Notice);

pub struct Sorting<'a> {
    transpose: &'a SparseMatrix,
    rows: &'a mut Rows,
    order: &'a mut Order,
}

/// A row tells its last column the place that they share.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Claim {
    offset: usize,
    place: u64,
}

impl Op for Claim {
    type State<'a> = Sorting<'a>;
    type Sends = Notice;

    fn apply(self, Sorting { transpose, order, .. }: &mut Sorting, out: &mut Outbox<Notice>) {
        if std::mem::replace(&mut order.columns[self.offset], self.place) == UNPLACED {
            let layout = transpose.rows();
            for &row in transpose.row(self.offset) {
                let (rank, offset) = layout.locate(row);
                out.push(rank, Notice([offset as u64, layout.index(self.offset)]));
            }
        }
    }

    fn apply_all(claims: &[Self], sorting: &mut Sorting, out: &mut Outbox<Notice>) {
        for claim in claims {
            prefetch(&sorting.order.columns, claim.offset);
            prefetch(sorting.transpose.row(claim.offset), 0);
        }
        claims.iter().for_each(|claim| claim.apply(sorting, out));
    }
}

/// A column tells one of its rows that it is gone.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Notice([u64; 2]);

impl Op for Notice {
    type State<'a> = Sorting<'a>;
    type Sends = ();

    fn apply(self, sorting: &mut Sorting, _: &mut Outbox<()>) {
        sorting.rows.strike(&[self.0]);
    }

    fn apply_all(notices: &[Self], sorting: &mut Sorting, _: &mut Outbox<()>) {
        sorting.rows.strike(bytemuck::cast_slice(notices));
    }
}

pub fn run(
    team: &Team,
    queue: &mut Queue<Ops>,
    transpose: &SparseMatrix,
    rows: &mut Rows,
    order: &mut Order,
) -> Result<()> {
    let mut sorting = Sorting { transpose, rows, order };
    loop {
        let mut level = sorting.rows.take_level();
        if !sorting.order.place(team, &mut level)? {
            return Ok(());
        }
        // In this order, the columns' owners walk through their memory.
        level.sort_unstable_by_key(|&[_, column]| column);
        let claims = level.into_iter().map(|[place, column]| {
            let (rank, offset) = transpose.rows().locate(column);
            (rank, Claim { offset, place })
        });
        queue.push_all(&mut sorting, claims);
        queue.finish(&mut sorting)?;
    }
}
