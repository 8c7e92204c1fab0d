//! Times barriers and reductions over all PEs.

use std::time::Instant;

use windrow::rma::Reduce;
use windrow::{Pe, Result};

use super::{Op, Point, Run};

pub(super) fn run(pe: &Pe, point: Point, rounds: u64) -> Result<Run> {
    pe.check_memory("this reduction", 2 * point.bytes as u64)?;
    let (world, pes, arrived) = (pe.world(), pe.size() as u64, pe.alloc::<u64>(1)?);
    let own = Vec::from_iter((0..point.bytes as u64 / 8).map(|index| index + pe.rank() as u64));
    let mut sums = own.clone();
    arrived.add(0, 0, 1);
    world.barrier()?;
    let (have_all_come, start) = (arrived.get(0, 0) == pes, Instant::now());
    for _ in 0..rounds {
        if point.op == Op::Barrier {
            world.barrier()?;
        } else {
            sums.copy_from_slice(&own);
            world.reduce(Reduce::Sum, &mut sums)?;
        }
    }
    let seconds = world.max(start.elapsed().as_secs_f64())?;
    let are_right =
        sums.iter().zip(0..).all(|(&sum, index)| sum == pes * index + pes * (pes - 1) / 2);
    Ok(Run {
        seconds,
        ops: rounds,
        is_right: world.min(u8::from(have_all_come && are_right))? == 1,
    })
}
