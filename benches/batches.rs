//! Times a communication queue against raw operations, between two PEs on the job's fabric. It prints
//! the seconds that a million ops of each PE take.

use std::cell::Cell;
use std::time::Instant;

use windrow::queue::{CommQueue, Update};
use windrow::{Pe, Result};

const WORDS: usize = 10_000;
const RAW_OPS: usize = 20_000;
const QUEUED_OPS: usize = 2_000_000;

fn time(pe: &Pe, name: &str, ops: usize, body: impl FnOnce()) -> Result<()> {
    pe.world().barrier()?;
    let start = Instant::now();
    body();
    pe.world().barrier()?;
    if pe.rank() == 0 {
        println!("{name} {}", start.elapsed().as_secs_f64() * 1e6 / ops as f64);
    }
    Ok(())
}

fn measure(pe: &Pe) -> Result<()> {
    let (words, found) = (pe.alloc::<u64>(WORDS)?, vec![Cell::new(1); QUEUED_OPS]);
    let (mut queue, peer) = (CommQueue::new(pe), 1 - pe.rank());
    let index = |step: usize| step * 7919 % WORDS;
    time(pe, "raw_add", RAW_OPS, || (0..RAW_OPS).for_each(|step| words.add(peer, index(step), 1)))?;
    time(pe, "queued_add", QUEUED_OPS, || {
        (0..QUEUED_OPS).for_each(|step| queue.push(&words, peer, index(step), Update::Increment));
        queue.quiet();
    })?;
    let each = ((RAW_OPS + QUEUED_OPS) / WORDS) as u64;
    time(pe, "raw_get", RAW_OPS, || {
        (0..RAW_OPS).for_each(|step| assert_eq!(words.get(peer, index(step)), each));
    })?;
    time(pe, "queued_get", QUEUED_OPS, || {
        found
            .iter()
            .enumerate()
            .for_each(|(step, into)| queue.get(&words, peer, index(step), into));
        queue.quiet();
    })?;
    assert!(found.iter().all(|value| value.get() == each));
    Ok(())
}

fn main() -> Result<()> {
    windrow::run_threads(2, measure).map(drop)
}
