//! The promises of communication queues.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use proptest::prelude::*;
use rayon::prelude::*;
use windrow::ErrorKind::Misuse;
use windrow::queue::{CommQueue, Limits, Update};
use windrow::{Pe, Result, Settings};

use crate::common::batches::communicate;
use crate::common::{fails, job, seeded};

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn ops_take_effect_in_order(pes in 1..6_usize, ops in 0..8000_usize, seed: u64) {
        job(pes, move |pe| communicate(pe, ops, seed));
    }
}

#[test]
fn updates_from_all_pes_and_their_threads_are_atomic() {
    let tickets = job(4, |pe| {
        let (words, tickets) = (pe.alloc::<u32>(2)?, vec![Cell::new(0); 5000]);
        let mut queue = CommQueue::new(pe);
        for ticket in &tickets {
            queue.fetch(&words, 0, 0, Update::Increment, ticket);
            words.add(pe.rank(), 1, 1);
        }
        queue.share(&words, |pusher| {
            let steps = (0..40_000_usize).into_par_iter();
            steps.for_each_with(pusher, |pusher, step| pusher.push(step % 4, 1, Update::Add(2)));
        });
        queue.quiet();
        pe.world().barrier()?;
        assert_eq!(words.get(pe.rank(), 1), 5000 + 80_000);
        Ok(Vec::from_iter(tickets.iter().map(Cell::get)))
    });
    let mut tickets = tickets.concat();
    tickets.sort_unstable();
    assert!(tickets.into_iter().eq(0..20_000));
}

#[test]
fn a_quiet_returns_and_is_seen_by_all_while_its_target_computes() {
    static QUIETED: AtomicBool = AtomicBool::new(false);
    static SEEN: AtomicBool = AtomicBool::new(false);
    let compute_until = |flag: &AtomicBool| {
        while !flag.load(Ordering::Acquire) {
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    job(3, move |pe| {
        let words = pe.alloc::<u64>(1)?;
        match pe.rank() {
            0 => {
                let mut queue = CommQueue::new(pe);
                (0..100_000).for_each(|_| queue.push(&words, 2, 0, Update::Increment));
                queue.quiet();
                QUIETED.store(true, Ordering::Release);
            }
            1 => {
                compute_until(&QUIETED);
                assert_eq!(words.get(2, 0), 100_000);
                SEEN.store(true, Ordering::Release);
            }
            _ => compute_until(&SEEN),
        }
        Ok(())
    });
}

#[test]
fn progress_alone_brings_results_and_limits_hold() {
    also_across_nodes(4, |pe| {
        let (words, cell) = (pe.alloc::<u64>(2)?, Cell::new(9));
        let (mut queue, far) =
            (CommQueue::with_limits(pe, Limits::new().max_ops(10)), (pe.rank() + 2) % 4);
        queue.get(&words, far, 0, &cell);
        while cell.get() != 0 {
            queue.progress();
        }
        for _ in 0..500 {
            queue.push(&words, far, 1, Update::Increment);
            assert_eq!(queue.size().outstanding + queue.size().available, 10);
        }
        queue.quiet();
        Ok(())
    });
}

#[test]
fn misuse_ends_the_job() {
    fails(2, Misuse, &["index 4", "comm.rs"], |pe| {
        let words = pe.alloc::<u64>(4)?;
        CommQueue::new(pe).push(&words, 1, 4, Update::Increment);
        Ok(())
    });
    fails(2, Misuse, &["PE 2 is out of range", "comm.rs"], |pe| {
        let words = pe.alloc::<u8>(4)?;
        CommQueue::new(pe).put(&words, 2, 0, 1);
        Ok(())
    });
    let outcome = simulated(2, |pe| {
        let words = pe.alloc::<u8>(4)?;
        CommQueue::new(pe).put(&words, 1 - pe.rank(), 0, 1);
        pe.world().barrier()
    });
    crate::common::assert_error(&outcome.unwrap_err(), Misuse, &["dropped a communication queue"]);
}

fn simulated(pes: usize, program: fn(&Pe) -> Result<()>) -> Result<Vec<()>> {
    let settings = Settings::default().with("fabric", "sim")?.with("pes-per-node", 1)?;
    crate::common::in_time(move || windrow::run_threads_with(pes, &settings, program))
}

/// Runs a program on the environment's fabric, and again with each PE on a simulated node of its
/// own. Within a node ops take effect at once, so only the second run is sure to hold any back.
fn also_across_nodes(pes: usize, program: fn(&Pe) -> Result<()>) {
    job(pes, program);
    simulated(pes, program).unwrap();
}

#[test]
fn any_push_looks_at_the_flush_timeout() {
    also_across_nodes(4, |pe| {
        let (words, far) = (pe.alloc::<u64>(2)?, (pe.rank() + 2) % 4);
        let mut queue =
            CommQueue::with_limits(pe, Limits::new().flush_timeout(Duration::from_millis(1)));
        for count in 1..=20 {
            queue.push(&words, far, 0, Update::Increment);
            while words.get(far, 0) < count {
                queue.push(&words, pe.rank(), 1, Update::Increment);
            }
        }
        queue.quiet();
        Ok(())
    });
}
