//! Runs jobs of threads under a deadline.
#![allow(dead_code)]

pub mod batches;
pub mod containers;
pub mod contexts;
pub mod injection;
pub mod op_graph;
pub mod programs;
pub mod rounds;
pub mod teams;

use std::sync::mpsc;
use std::time::Duration;

use windrow::{Error, ErrorKind, Pe, Result, Settings};

/// Far more than any test needs, even on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Runs `body` on another thread, and fails if it hangs.
pub fn in_time<R: Send + 'static>(body: impl FnOnce() -> R + Send + 'static) -> R {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(body()));
    receiver.recv_timeout(DEADLINE).expect("the job hung")
}

/// A job with the environment's settings, changed by these.
pub fn try_job<R: Send + 'static>(
    pes: usize,
    changes: &[(&str, usize)],
    program: impl Fn(&Pe) -> Result<R> + Send + Sync + 'static,
) -> Result<Vec<R>> {
    let change = |settings: Settings, &(name, value): &(&str, usize)| settings.with(name, value);
    let settings = changes.iter().try_fold(Settings::from_env()?, change)?;
    in_time(move || windrow::run_threads_with(pes, &settings, program))
}

pub fn job<R: Send + 'static>(
    pes: usize,
    program: impl Fn(&Pe) -> Result<R> + Send + Sync + 'static,
) -> Vec<R> {
    try_job(pes, &[], program).unwrap()
}

/// Checks that a job fails, in this way and with all these words.
#[track_caller]
pub fn fails(
    pes: usize,
    kind: ErrorKind,
    words: &[&str],
    program: impl Fn(&Pe) -> Result<()> + Send + Sync + 'static,
) {
    assert_error(&try_job(pes, &[], program).unwrap_err(), kind, words);
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, words: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in {error}");
}

/// Settings for property tests: seeded, and with nothing written to disk.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x5eed);
    let (failure_persistence, max_shrink_time) = (None, 20_000);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence,
        max_shrink_time,
        ..Default::default()
    }
}
