//! The fixed costs that a program with thousands of short phases pays, on two PEs and on 64.
#![allow(missing_docs)]

use std::time::{Duration, Instant};

use criterion::{Criterion, criterion_group, criterion_main};
use windrow::{Conveyor, Pe, Result};

type Step = fn(&Pe, &mut Conveyor<u64>) -> Result<()>;

/// The time that PE 0 takes for `rounds` calls of `step`.
fn time(pes: usize, rounds: u64, step: Step) -> Duration {
    let times = windrow::run_threads(pes, |pe| {
        let mut conveyor = Conveyor::new(pe.world())?;
        pe.world().barrier()?;
        let start = Instant::now();
        (0..rounds).try_for_each(|_| step(pe, &mut conveyor))?;
        Ok(start.elapsed())
    });
    times.unwrap()[0]
}

fn fixed_costs(criterion: &mut Criterion) {
    let steps: [(&str, Step); 3] = [
        ("barrier", |pe, _| pe.world().barrier()),
        ("empty session", |_, conveyor| conveyor.exchange([], |_| {})),
        ("session", |pe, conveyor| conveyor.exchange([(pe.rank() ^ 1, 7)], |_| {})),
    ];
    for pes in [2, 64] {
        for (name, step) in steps {
            criterion.bench_function(&format!("{name}, {pes} PEs"), |bencher| {
                bencher.iter_custom(|rounds| time(pes, rounds, step));
            });
        }
    }
}

criterion_group!(benches, fixed_costs);
criterion_main!(benches);
