//! Toposort: finds the orders of rows and of columns that make a matrix upper triangular with a
//! full diagonal.
//!
//! A row with one entry left can take the last free place, and so can that entry's column. Striking
//! the column out leaves other rows with one entry, which form the next level. A row keeps only the
//! count and the sum of its columns: when one is left, the sum names it.

mod check;
mod conveyor;
mod direct;
mod input;
mod queue;

use windrow::conveyor::prefetch;
use windrow::graph::{Labels, Reader, SparseMatrix};
use windrow::rma::Team;
use windrow::{Conveyor, Error, ErrorKind, Pe, Queue, Result};

use self::direct::Direct;
pub use self::input::Options;
use crate::harness::{Answer, Carrier, Input, Kernel, Mode, Verdict, Work, made, make};

const UNPLACED: u64 = u64::MAX;
/// How many items ahead memory is prefetched.
const AHEAD: usize = 16;

/// The new places of one PE's rows and columns.
struct Order {
    rows: Vec<u64>,
    columns: Vec<u64>,
    /// The places below this number are still free. All PEs have the same value.
    free: u64,
    levels: u64,
}

impl Order {
    /// Collective: gives places to the rows of a level. `level` has this PE's rows as `[row offset,
    /// last column]`, and each offset is replaced by the row's place. Returns false if the level is
    /// empty on all PEs.
    fn place(&mut self, team: &Team, level: &mut [[u64; 2]]) -> Result<bool> {
        let (before, total) = team.prefix_sum(level.len() as u64)?;
        self.free -= total;
        self.levels += u64::from(total > 0);
        for ([row, _], place) in level.iter_mut().zip(self.free + before..) {
            self.rows[std::mem::replace(row, place) as usize] = place;
        }
        Ok(total > 0)
    }
}

/// The count and the sum of the columns of each of this PE's rows.
fn tallies(matrix: &SparseMatrix) -> impl Iterator<Item = [u64; 2]> {
    let rows = (0..matrix.rows().local_len()).map(|offset| matrix.row(offset));
    rows.map(|row| [row.len() as u64, row.iter().fold(0_u64, |sum, &it| sum.wrapping_add(it))])
}

/// One PE's rows, as their owner strikes columns out of them.
#[derive(Default)]
struct Rows {
    /// The count and the sum of the columns that each row has left.
    tallies: Vec<[u64; 2]>,
    /// The rows that have come down to one column since the last level.
    ready: Vec<usize>,
}

impl Rows {
    fn new(matrix: &SparseMatrix) -> Self {
        let tallies = Vec::from_iter(tallies(matrix));
        Self { ready: (0..tallies.len()).filter(|&row| tallies[row][0] == 1).collect(), tallies }
    }

    /// This PE's part of the next level, as `[row offset, its last column]`.
    fn take_level(&mut self) -> Vec<[u64; 2]> {
        let still_ready = self.ready.drain(..).filter(|&row| self.tallies[row][0] == 1);
        still_ready.map(|row| [row as u64, self.tallies[row][1]]).collect()
    }

    /// Takes notices of `[row offset, column that is gone]`.
    fn strike(&mut self, notices: &[[u64; 2]]) {
        let tallies = &mut self.tallies[..];
        for (index, &[row, column]) in notices.iter().enumerate() {
            notices.get(index + AHEAD).inspect(|&&[later, _]| prefetch(tallies, later as usize));
            let [count, sum] = &mut tallies[row as usize];
            (*count, *sum) = (*count - 1, sum.wrapping_sub(column));
            if *count == 1 {
                self.ready.push(row as usize);
            }
        }
    }
}

struct Toposort<'pe> {
    pe: &'pe Pe,
    matrix: SparseMatrix,
    transpose: SparseMatrix,
    order: Order,
    rows: Rows,
    conveyor: Option<Conveyor<'pe, [u64; 2]>>,
    queue: Option<Queue<'pe, queue::Ops>>,
    direct: Option<Direct<'pe>>,
    file: Option<String>,
    is_checked: bool,
    labels: Labels,
    first_index: u64,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &Options,
) -> Result<Box<dyn Kernel + 'pe>> {
    let (matrix, labels) = match input.has_files() {
        true => input.read(pe, Reader::new()).map(|it| (it.matrix, it.labels))?,
        false => (input::generate(pe, input, options)?, Labels::counted_from(0)),
    };
    let (rows, columns, entries) = (matrix.rows(), matrix.columns().len(), matrix.entry_count());
    if rows.len() != columns {
        return Err(refusal(
            &input.name(),
            format!("it is {} x {columns}, not square", rows.len()),
        ));
    } else if entries < columns {
        return Err(refusal(
            &input.name(),
            format!("{entries} entries cannot fill {columns} rows"),
        ));
    }
    let places = vec![UNPLACED; rows.local_len()];
    Ok(Box::new(Toposort {
        pe,
        transpose: matrix.transpose(pe.world())?,
        matrix,
        order: Order { rows: places.clone(), columns: places, free: 0, levels: 0 },
        rows: Rows::default(),
        conveyor: None,
        queue: None,
        direct: None,
        file: input.name(),
        is_checked: input.is_checked,
        labels,
        first_index: input.first_index(),
    }))
}

fn refusal(file: &Option<String>, cause: String) -> Error {
    let file = file.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let message = format!("{file}the matrix has no triangular form with a full diagonal: {cause}");
    Error::new(ErrorKind::Input, message)
}

impl Kernel for Toposort<'_> {
    fn work(&self) -> Work {
        Work { items: self.matrix.entry_count(), item_bytes: 16 }
    }

    fn carrier(&self, mode: Mode) -> Option<Carrier> {
        match mode {
            Mode::Conveyor => self.conveyor.as_ref().map(|it| (it.shape(), it.statistics())),
            Mode::Queue => self.queue.as_ref().map(|it| (it.shape(), it.statistics())),
            _ => None,
        }
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        self.order.rows.fill(UNPLACED);
        self.order.columns.fill(UNPLACED);
        (self.order.free, self.order.levels) = (self.matrix.rows().len(), 0);
        self.rows = Rows::new(&self.matrix);
        match mode {
            Mode::Conveyor => make(&mut self.conveyor, || Conveyor::new(self.pe.world())).map(drop),
            Mode::Queue => make(&mut self.queue, || Queue::new(self.pe.world())).map(drop),
            _ => make(&mut self.direct, || Direct::new(self.pe, &self.transpose))?
                .reset(&self.matrix),
        }
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        let (world, transpose) = (self.pe.world(), &self.transpose);
        let (rows, order) = (&mut self.rows, &mut self.order);
        match mode {
            Mode::Conveyor => {
                conveyor::run(world, made(&mut self.conveyor), transpose, rows, order)
            }
            Mode::Queue => queue::run(world, made(&mut self.queue), transpose, rows, order),
            _ => made(&mut self.direct).run(order),
        }
    }

    fn check(&mut self) -> Result<Verdict> {
        let (rows, Order { columns, levels, .. }) = (self.matrix.rows().len(), &self.order);
        let left =
            self.pe.world().sum(columns.iter().filter(|&&place| place == UNPLACED).count())?;
        if left > 0 {
            let cause = format!("{left} of {rows} columns are left when no row has just one entry");
            return Err(refusal(&self.file, cause));
        }
        let wrong =
            if self.is_checked { check::faults(self.pe, &self.matrix, &self.order)? } else { 0 };
        Ok(Verdict { wrong, result: vec![("rows", rows), ("levels", *levels)] })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        let (first, Order { rows, columns, .. }) = (self.first_index, &self.order);
        let places = move |at: usize| [rows[at], columns[at]].map(|place| (place + first).into());
        Ok(Answer::table(
            &["index", "new_row", "new_column"],
            self.matrix.rows(),
            &self.labels,
            places,
        ))
    }
}
