//! What a failed query leaves behind, and the loops that a failure must end.

use std::cell::Cell;

use windrow::ErrorKind::Memory;
use windrow::conveyor::Options;
use windrow::queue::{self, CommQueue, ItemQueue, Op, Outbox, Update};
use windrow::rma::Compare;
use windrow::{Conveyor, Queue, Result};

use super::collectives::Callback;
use super::queries::{assert_refused, check_conveyor, check_queue, refusal, refuse};
use crate::common::{job, try_job};
use crate::sim::simulate;

#[test]
fn an_array_keeps_its_elements_if_a_peer_never_comes_to_with_local_or_resize() {
    job(3, |pe| {
        let mut array = pe.alloc::<u8>(8)?;
        array.with_local(|own| own.fill(1))?;
        for resizes in [false, true] {
            let mut call = |peer: &dyn Fn() -> Result<()>| match pe.rank() {
                1 => peer(),
                _ if resizes => array.resize(9),
                _ => array.with_local(|_| ()),
            };
            let agree = || pe.world().agree(Err(refusal()));
            assert_refused(call(&agree));
            assert_refused(pe.query(|_| call(&agree)));
            assert!(pe.query(|_| call(&|| Ok(()))).is_err());
            let in_handler = pe.query(|pe| {
                let mut queue = Queue::<Callback>::new(pe.world())?;
                let mut handler = || _ = call(&|| Ok(()));
                queue.push(&mut handler, 0, Callback(0));
                queue.finish(&mut handler)
            });
            assert!(in_handler.is_err());
            assert_eq!(array.len(), 8);
            assert_eq!(array.with_local(|own| own.to_vec())?, [1; 8]);
        }
        Ok(())
    });
}

#[test]
fn no_batched_op_of_a_failed_query_takes_effect_in_the_next() {
    for seed in 0..10 {
        simulate(3, seed, &[], |pe| {
            let (array, cell) = (pe.alloc::<u64>(2)?, Cell::new(99));
            let (mut queue, next) = (CommQueue::new(pe), (pe.rank() + 1) % 3);
            let context = pe.world().contexts().private();
            assert_refused(pe.query(|pe| {
                // The first of these batches are sent, and the last is not.
                for _ in 0..3000 {
                    queue.fetch(&array, next, 0, Update::Increment, &cell);
                }
                pe.start_batch();
                context.start_batch();
                array.add(next, 1, 1);
                context.access(&array).add(next, 1, 1);
                refuse(pe)
            }));
            pe.query(|pe| {
                assert_eq!((queue.size().outstanding, array.get(pe.rank(), 1)), (0, 2));
                array.put(pe.rank(), 0, 0);
                cell.set(99);
                pe.world().barrier()?;
                queue.push(&array, next, 0, Update::Add(5));
                queue.quiet();
                context.quiet();
                pe.world().barrier()?;
                assert_eq!([cell.get(), array.get(next, 0), array.get(next, 1)], [99, 5, 2]);
                Result::Ok(())
            })
        })
        .unwrap();
    }
}

#[test]
fn a_loop_that_takes_a_free_lock_ends_with_its_failed_query() {
    job(2, |pe| {
        let locks = pe.alloc_locks(1)?;
        for tries in [false, true] {
            assert_refused(pe.query(|pe| -> Result<()> {
                refuse(pe)?;
                loop {
                    drop(if tries { locks.try_lock(0) } else { Some(locks.lock(0)) });
                }
            }));
        }
        Ok(())
    });
}

#[test]
fn other_threads_can_see_that_their_query_has_failed() {
    job(2, |pe| {
        // No other simulated PE runs while this PE waits for a thread.
        if pe.fabric() == "sim" {
            return Ok(());
        }
        let (word, has_failed) = (pe.alloc::<u64>(1)?, pe.query_checker());
        let (contexts, view) = (pe.world().contexts(), word.view());
        assert_refused(pe.query(|pe| {
            refuse(pe)?;
            let poll = || {
                let context = contexts.private();
                while !context.access(view).test(0, Compare::Equal, 1) && !has_failed() {}
            };
            std::thread::scope(|threads| _ = threads.spawn(poll));
            Ok(())
        }));
        assert_refused(pe.query(|pe| {
            let mut queue = ItemQueue::new(pe.world())?;
            refuse(pe)?;
            queue.share(
                |_| {},
                |mut pusher| {
                    while !has_failed() {
                        pusher.push(1, 7_u64);
                    }
                },
            );
            queue.finish()
        }));
        assert!(!has_failed());
        pe.query(|_| Result::Ok(has_failed())).map(|has_failed| assert!(!has_failed))
    });
}

windrow::plain_data! {
    /// Goes on to the next PE so many times.
    struct Walk(u64);
}

impl Op for Walk {
    type State<'a> = u64;
    type Sends = Self;

    fn apply(self, steps: &mut u64, out: &mut Outbox<Self>) {
        *steps += 1;
        if self.0 > 0 {
            out.push(self.0 as usize % 3, Self(self.0 - 1));
        }
    }
}

#[test]
fn a_conveyor_and_a_queue_recover_in_a_full_arena() {
    try_job(3, &[("arena-size", 4 << 20)], |pe| {
        let (world, options) = (pe.world(), Options::new().buffer_bytes(4 << 10));
        let for_queue = queue::Options::new().conveyor(options);
        let mut conveyor = Conveyor::with_options(world, options)?;
        let mut queue = ItemQueue::with_options(world, for_queue)?;
        let mut walks = Queue::<Walk>::with_options(world, for_queue.spill_limit(4 << 20))?;
        pe.query(|_| Result::Ok(()))?;
        let mut others = Vec::new();
        for bytes in [256 << 10, 16 << 10, 1 << 10] {
            let other = || Conveyor::<u64>::with_options(world, options.buffer_bytes(bytes));
            others.extend(std::iter::from_fn(|| other().ok()));
            assert_eq!(other().unwrap_err().kind(), Memory);
        }
        for is_query in [true, false, true] {
            let mut push = || {
                queue.push_all((0..5000).map(|item| (pe.rank(), item)));
                walks.push_all(&mut 0, (0..100).map(|item| (item % 3, Walk(50))));
            };
            match is_query {
                true => assert_refused(pe.query(|pe| {
                    conveyor.begin()?;
                    _ = conveyor.push(0, 1);
                    push();
                    refuse(pe)
                })),
                false => push(),
            }
            check_conveyor(pe, &mut conveyor)?;
            queue.reset()?;
            walks.reset(&mut 0)?;
            check_queue(pe, &mut queue)?;
            let mut steps = 0;
            walks.push(&mut steps, 0, Walk(9));
            walks.finish(&mut steps)?;
            assert_eq!(world.sum(steps)?, 30);
        }
        Ok(())
    })
    .unwrap();
}
