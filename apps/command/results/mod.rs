//! A sweep's results as they are stored: `windrow sweep` adds to them, and `windrow report` reads them.

mod about;
mod asked;
mod point;
mod row;
mod spreadsheet;
mod store;

pub use self::about::About;
pub use self::asked::{Asked, Choice};
pub use self::point::{Axis, Packing, Point};
pub use self::row::{LEAST_MARGIN, LEAST_RUNS, Row, Spread, Status, Verdict};
pub use self::spreadsheet::{CSV, is_our_csv, write_csv};
pub use self::store::{Store, Sweep, holds_sweep};
