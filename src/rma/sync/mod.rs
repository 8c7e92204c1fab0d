//! Point-to-point synchronisation on symmetric words: locks, waits and tests. The typed arrays and
//! the C library both use these.

mod lock;
mod wait;

pub use lock::QueueLock;
pub use wait::{Conditions, Goal, TESTS_WORDS, finish_test};
