//! Points at which the test programs can be made to fail, as a user's program would.

use std::cell::Cell;

use windrow::{Error, ErrorKind, Pe, Result};

const MESSAGE: &str = "the injected error";

thread_local! {
    /// The PE that is to fail, and how many points it passes first. Simulated PEs share this.
    static PLAN: Cell<Option<(usize, u64)>> = const { Cell::new(None) };
}

/// Makes this PE fail after it has passed so many points.
fn arm(pe: &Pe, points: u64) {
    PLAN.set(Some((pe.rank(), points)));
}

fn strikes(rank: usize) -> bool {
    let Some((_, left)) = PLAN.get().filter(|&(victim, _)| victim == rank) else { return false };
    PLAN.set(left.checked_sub(1).map(|left| (rank, left)));
    left == 0
}

/// A point where the program can return an error. It also returns another PE's error, so that the
/// program does not go on to check results that a failed query has cut short.
pub fn point(pe: &Pe) -> Result<()> {
    if strikes(pe.rank()) { Err(Error::new(ErrorKind::Other, MESSAGE)) } else { pe.check_query() }
}

/// A point in a handler, which cannot return an error. Odd PEs panic, and the others run on.
pub fn handler_point(pe: &Pe) {
    match strikes(pe.rank()) {
        true if pe.rank() % 2 == 1 => std::panic::resume_unwind(Box::new(MESSAGE)),
        true => pe.fail_query(&MESSAGE),
        false => {}
    }
}

/// Runs `program` as a query that succeeds, as queries in which one PE fails at a random point, and as
/// one that must succeed again. Returns whether this PE has failed before the program's end.
pub fn fail_and_recover(pe: &Pe, seed: u64, program: impl Fn(&Pe) -> Result<()>) -> Result<bool> {
    let mut random = fastrand::Rng::with_seed(seed);
    let victim = random.usize(..pe.size());
    let is_victim = pe.rank() == victim;
    let points = pe.query(|pe| {
        is_victim.then(|| arm(pe, u64::MAX));
        program(pe)?;
        Result::Ok(is_victim.then(|| u64::MAX - PLAN.take().unwrap().1))
    })?;
    let mut has_struck = false;
    for _ in 0..random.usize(1..=2) {
        let fraction = random.f64();
        let outcome = pe.query(|pe| {
            points.inspect(|&points| arm(pe, (fraction * points as f64) as u64));
            program(pe)?;
            // Polling loops may pass fewer points than they did before.
            if is_victim { Err(Error::new(ErrorKind::Other, MESSAGE)) } else { Ok(()) }
        });
        has_struck |= is_victim && PLAN.take().is_none();
        let error = outcome.unwrap_err();
        assert!(error.pe() == Some(victim) && error.to_string().ends_with(MESSAGE), "{error}");
    }
    pe.query(&program).map(|()| has_struck)
}
