//! The fixed costs that a program with thousands of short phases pays, on two PEs.
#![allow(missing_docs)]

use std::time::{Duration, Instant};

use criterion::{Criterion, criterion_group, criterion_main};
use windrow::{Conveyor, Pe, Result};

/// The time that PE 0 takes for `rounds` calls of `step`.
fn time(rounds: u64, step: fn(&Pe, &mut Conveyor<u64>) -> Result<()>) -> Duration {
    let times = windrow::run_threads(2, |pe| {
        let mut conveyor = Conveyor::new(pe.world())?;
        let start = Instant::now();
        (0..rounds).try_for_each(|_| step(pe, &mut conveyor))?;
        Ok(start.elapsed())
    });
    times.unwrap()[0]
}

fn fixed_costs(criterion: &mut Criterion) {
    criterion.bench_function("barrier", |bencher| {
        bencher.iter_custom(|rounds| time(rounds, |pe, _| pe.world().barrier()));
    });
    criterion.bench_function("session", |bencher| {
        bencher.iter_custom(|rounds| {
            time(rounds, |pe, conveyor| conveyor.exchange([(1 - pe.rank(), 7)], |_| {}))
        });
    });
}

criterion_group!(benches, fixed_costs);
criterion_main!(benches);
