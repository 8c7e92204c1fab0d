//! Programs and command lines that work with the first release, and must work with every later one.
//!
//! Later changes may add to this folder, but not edit it: if a test here fails, mend the library.
//! It uses only the public API, and nothing from the other tests.

#[cfg(feature = "cli")]
mod commands;
#[cfg(feature = "parquet")]
mod communities;
mod containers;
mod ghosts;
mod kmers;
mod label_propagation;
mod mpi_phase;
mod plain_data;
mod service;
mod sort;
mod tables;
mod word_count;

use std::sync::mpsc;
use std::time::Duration;

use windrow::{Pe, Result};

/// Far more than any test needs, even on a busy machine.
const DEADLINE: Duration = Duration::from_secs(120);

/// Runs a job of threads, and fails if it hangs.
fn job<R: Send + 'static>(
    pes: usize,
    program: impl Fn(&Pe) -> Result<R> + Send + Sync + 'static,
) -> Vec<R> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(windrow::run_threads(pes, program)));
    receiver.recv_timeout(DEADLINE).expect("the job hung").unwrap()
}

#[test]
fn the_owner_of_a_key_never_changes() {
    let keys = ["", "a", "windrow", "12345678", "a key of several words", "\0", "né"];
    let owners = job(7, move |pe| Ok(keys.map(|key| pe.world().owner_of(key))));
    assert_eq!(owners, [[0, 2, 6, 0, 5, 3, 0]; 7]);
}
