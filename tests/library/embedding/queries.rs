//! One PE's error ends a query on all PEs, and the next query is right.

use std::fmt;

use windrow::ErrorKind::{Deadlock, Memory, Mismatch, Misuse, Other, Panic};
use windrow::conveyor::Options;
use windrow::queue::{self, ItemQueue, Limits, Op, Outbox};
use windrow::rma::Compare;
use windrow::{Conveyor, Error, Pe, Queue, RequestReply, Result};

use super::collectives::Callback;
use crate::common::contexts::contend;
use crate::common::injection::fail_and_recover;
use crate::common::programs::{collectives, one_sided};
use crate::common::rounds::sparse_rounds;
use crate::common::teams::nest;
use crate::common::{assert_error, fails, job, try_job};

type Program = fn(&Pe) -> Result<()>;

pub(super) fn refusal() -> Error {
    Error::new(Other, "out of coffee")
}

/// PE 1 fails here.
pub(super) fn refuse(pe: &Pe) -> Result<()> {
    if pe.rank() == 1 { Err(refusal()) } else { Ok(()) }
}

#[track_caller]
pub(super) fn assert_refused<R: fmt::Debug>(outcome: Result<R>) {
    assert_eq!(outcome.unwrap_err().to_string(), "PE 1: out of coffee");
}

fn small() -> Options {
    Options::new().buffer_bytes(64)
}

fn small_queue() -> queue::Options {
    queue::Options::new().conveyor(small())
}

/// Items for PE 1, without end.
fn endless() -> impl Iterator<Item = (usize, u64)> {
    (0..).map(|item| (1, item))
}

/// Checks that a session delivers its own items, and no others.
pub(super) fn check_conveyor(pe: &Pe, conveyor: &mut Conveyor<u64>) -> Result<()> {
    let mut got = Vec::<u64>::new();
    conveyor
        .exchange((0..50 * pe.size()).map(|n| (n % pe.size(), 7)), |batch| got.extend(batch))?;
    assert_eq!(got, vec![7_u64; 50 * pe.size()]);
    Ok(())
}

pub(super) fn check_queue(pe: &Pe, queue: &mut ItemQueue<u64>) -> Result<()> {
    queue.push_all((0..50 * pe.size()).map(|n| (n % pe.size(), 7)));
    queue.finish()?;
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| queue.pop())), vec![7; 50 * pe.size()]);
    Ok(())
}

#[test]
fn every_wait_ends_with_the_error() {
    // In each program the other PEs wait for PE 1, which has failed.
    let programs: [Program; 16] = [
        |pe| refuse(pe),
        |pe| refuse(pe).and_then(|()| pe.world().min(500_usize).map(drop)),
        |pe| refuse(pe).and_then(|()| pe.world().all_to_all(&mut vec![0_u64; 900 * pe.size()])),
        |pe| refuse(pe).and_then(|()| pe.alloc::<u8>(9).map(drop)),
        |pe| {
            let teams = pe.world().split_2d(2, Default::default())?;
            refuse(pe)?;
            teams.iter().chain([pe.shared()]).try_for_each(|team| team.barrier())
        },
        |pe| {
            let mut conveyor = Conveyor::with_options(pe.world(), small().hops(2))?;
            conveyor.begin()?;
            refuse(pe)?;
            for (destination, item) in endless().take(10_000) {
                while !conveyor.push(destination, item) {
                    conveyor.advance(false);
                }
            }
            while conveyor.advance(true) {}
            Ok(())
        },
        |pe| {
            let mut requests = RequestReply::<u64, u64>::with_options(pe.world(), small())?;
            if pe.rank() == 1 {
                return requests.begin().and_then(|()| refuse(pe));
            }
            requests.gather(endless(), |it| it, &mut [0; 3])
        },
        |pe| {
            let mut queue = ItemQueue::with_options(pe.world(), small_queue())?;
            queue.push(0, 0);
            refuse(pe)?;
            queue.push_all(endless());
            queue.flush();
            queue.finish()
        },
        |pe| {
            let options = small_queue().limits(Limits::new().max_ops(2));
            let mut queue = ItemQueue::with_options(pe.world(), options)?;
            refuse(pe)?;
            endless().take(10_000).for_each(|(destination, item)| queue.push(destination, item));
            Ok(())
        },
        |pe| {
            let mut queue = ItemQueue::with_options(pe.world(), small_queue())?;
            refuse(pe)?;
            for (destination, item) in endless().take(10_000) {
                while !queue.try_push(destination, item) {
                    queue.progress();
                }
            }
            queue.finish()
        },
        |pe| {
            let mut queue = ItemQueue::with_options(pe.world(), small_queue())?;
            refuse(pe)?;
            queue.share(|_| {}, |mut it| endless().take(10_000).for_each(|(to, n)| it.push(to, n)));
            queue.finish()
        },
        |pe| {
            let mut queue = ItemQueue::<u8>::new(pe.world())?;
            refuse(pe)?;
            while queue.pop().is_none() {}
            Ok(())
        },
        |pe| {
            let word = pe.alloc::<u64>(1)?;
            refuse(pe)?;
            assert_eq!(word.wait_until(0, Compare::Equal, 1), 0);
            pe.check_query()
        },
        |pe| {
            let locks = pe.alloc_locks(1)?;
            let _held = (pe.rank() == 1).then(|| locks.lock(0));
            pe.world().barrier()?;
            refuse(pe)?;
            std::mem::forget(locks.lock(0));
            Ok(())
        },
        |pe| {
            refuse(pe)?;
            loop {
                pe.check_query()?;
            }
        },
        |pe| {
            let mut conveyor = Conveyor::with_options(pe.world(), small())?;
            pe.alloc::<u8>(1)?
                .with_local(|_| conveyor.exchange(endless(), |_| pe.fail_query(&refusal())))?
        },
    ];
    for pes in [2, 5] {
        job(pes, move |pe| {
            for program in programs {
                assert_refused(pe.query(program));
                pe.query(|pe| check_conveyor(pe, &mut Conveyor::new(pe.world())?))?;
            }
            Ok(())
        });
    }
}

#[test]
fn a_loop_of_pushes_without_end_is_unwound_to_its_failed_query() {
    job(2, |pe| {
        let mut conveyor = Conveyor::with_options(pe.world(), small())?;
        assert_refused(pe.query(|pe| {
            conveyor.begin()?;
            refuse(pe)?;
            while conveyor.push_some(&mut endless()).is_some() {
                conveyor.advance(false);
            }
            Ok(())
        }));
        let options = small_queue().limits(Limits::new().max_ops(2));
        let mut queue = ItemQueue::with_options(pe.world(), options)?;
        assert_refused(pe.query(|pe| {
            refuse(pe)?;
            queue.push_all(endless());
            endless().for_each(|(destination, item)| queue.push(destination, item));
            Ok(())
        }));
        queue.reset()?;
        check_queue(pe, &mut queue).and(check_conveyor(pe, &mut conveyor))
    });
}

#[test]
fn errors_at_random_points_leave_the_next_query_right() {
    for (pes, seed) in [(2, 1), (3, 2), (5, 3)] {
        let programs: [Program; 5] = [
            collectives,
            one_sided,
            |pe| contend(pe, 3),
            |pe| nest(pe, 5, 300),
            |pe| sparse_rounds(pe, 2, 5),
        ];
        job(pes, move |pe| {
            programs.iter().try_for_each(|it| fail_and_recover(pe, seed, it).map(drop))
        });
    }
}

#[test]
fn what_outlives_a_failed_query_can_be_used_again() {
    job(4, |pe| {
        let world = pe.world();
        let mut conveyor = Conveyor::with_options(world, small().hops(2))?;
        let mut queue = ItemQueue::with_options(world, small_queue())?;
        let (mut array, locks) = (pe.alloc::<usize>(1)?, pe.alloc_locks(2)?);
        let [row, _] = world.split_2d(2, Default::default())?;
        let held = (pe.rank() == 2).then(|| locks.lock(1));
        for round in 0..10 {
            assert_refused(pe.query(|pe| {
                let fails_at = |step| if step == round % 5 { refuse(pe) } else { Ok(()) };
                fails_at(0)?;
                row.barrier()?;
                array.with_local(|_| {
                    fails_at(1).inspect_err(|error| pe.fail_query(error))?;
                    row.barrier()
                })??;
                conveyor.begin()?;
                _ = conveyor.push(0, 1);
                queue.push(0, 1);
                fails_at(2)?;
                drop(locks.lock(0));
                queue.push_all((0..500).map(|item| (item % 4, 1)));
                fails_at(3)?;
                queue.finish()?;
                fails_at(4)?;
                array.resize(2)
            }));
            pe.query(|pe| {
                check_conveyor(pe, &mut conveyor)?;
                queue.reset()?;
                check_queue(pe, &mut queue)?;
                assert_eq!((row.sum(1)?, array.len()), (2, 1));
                assert!(locks.try_lock(1).is_none());
                let guard = locks.lock(0);
                array.put(0, 0, array.get(0, 0) + 1);
                drop(guard);
                world.barrier()?;
                assert_eq!(array.get(0, 0), 4 * (round + 1));
                Result::Ok(())
            })?;
        }
        drop(held);
        Ok(())
    });
}

#[test]
fn a_session_or_a_queue_that_a_failure_has_cut_off_cannot_go_on() {
    job(2, |pe| {
        let (mut conveyor, mut queue) = (Conveyor::new(pe.world())?, ItemQueue::new(pe.world())?);
        conveyor.begin()?;
        assert!(conveyor.push(0, 1_u8));
        queue.push(0, 1_u8);
        assert_refused(pe.query(refuse));
        let error = pe.query(|_| Result::Ok(conveyor.advance(true))).unwrap_err();
        assert_error(&error, Misuse, &["call begin first", "queries.rs"]);
        let error = pe.query(|_| queue.finish()).unwrap_err();
        assert_error(&error, Misuse, &["call reset first", "queries.rs"]);
        Ok(())
    });
}

#[test]
fn a_queue_can_be_given_up_outside_a_query() {
    for hops in 1..=3 {
        job(5, move |pe| {
            let options = queue::Options::new().conveyor(small().hops(hops));
            let mut queue = ItemQueue::with_options(pe.world(), options)?;
            for pushes in [0, 3, 2000, 0] {
                // PE 1 gives up at once, while the others still need it to take their items.
                queue.push_all(endless().take(if pe.rank() == 1 { 0 } else { pushes }));
                queue.reset()?;
                check_queue(pe, &mut queue)?;
            }
            queue.push(0, 1);
            queue.reset()
        });
    }
}

#[test]
fn pes_that_all_fail_between_push_and_finish_get_their_own_error() {
    job(3, |pe| {
        let outcome = pe.query(|pe| {
            let mut queue = ItemQueue::new(pe.world())?;
            queue.push(0, 1_u8);
            Err(refusal())?;
            queue.finish()
        });
        assert_error(&outcome.unwrap_err(), Other, &["out of coffee"]);
        pe.query(|pe| check_queue(pe, &mut ItemQueue::new(pe.world())?))
    });
}

windrow::plain_data! {
    /// Pushes itself twice, without end.
    struct Swarm(u64);
}

impl Op for Swarm {
    type State<'a> = ();
    type Sends = Self;

    fn apply(self, (): &mut (), out: &mut Outbox<Self>) {
        (0..2).for_each(|_| out.push(1, self));
    }
}

#[test]
fn a_panic_or_a_misuse_ends_only_its_query() {
    fn in_handler(pe: &Pe, mut handler: impl FnMut()) -> Result<()> {
        let mut queue = Queue::<Callback>::new(pe.world())?;
        queue.push(&mut handler, 1, Callback(0));
        queue.finish(&mut handler)
    }
    let cases: [(_, _, Program); 8] = [
        (Panic, "no sevens", |pe| in_handler(pe, || panic!("no sevens"))),
        (Panic, "no sevens", |pe| {
            pe.alloc::<u8>(1)?.with_local(|_| assert!(pe.rank() != 1, "no sevens"))
        }),
        (Misuse, "in a handler", |pe| in_handler(pe, || _ = pe.world().barrier())),
        (Misuse, "index 1", |pe| {
            let (array, context) = (pe.alloc::<u8>(1)?, pe.world().contexts().private());
            let (mut first, mut second) = ([0], [0]);
            context.scope(|scope| {
                scope.get_slice(array.view(), 0, 0, &mut first);
                scope.get_slice(array.view(), 0, pe.rank() % 2, &mut second);
            });
            pe.world().barrier()
        }),
        (Misuse, "destination 3", |pe| {
            Conveyor::new(pe.world())?.exchange([(pe.rank() % 2 * 3, 0)], |_| {})
        }),
        (Misuse, "without finishing it", |pe| {
            let mut queue = ItemQueue::new(pe.world())?;
            queue.push(0, 1_u8);
            if pe.rank() == 1 { Ok(()) } else { queue.finish() }
        }),
        (Misuse, "inside another", |pe| if pe.rank() == 1 { pe.query(|_| Ok(())) } else { Ok(()) }),
        (Memory, "holds more than", |pe| {
            let mut queue =
                Queue::<Swarm>::with_options(pe.world(), small_queue().spill_limit(4096))?;
            queue.push(&mut (), 1, Swarm(0));
            queue.finish(&mut ())
        }),
    ];
    job(3, move |pe| {
        for (kind, words, program) in cases {
            assert_error(&pe.query(program).unwrap_err(), kind, &["PE 1: ", words]);
            pe.query(collectives)?;
        }
        Ok(())
    });
}

#[test]
fn pes_that_leave_with_local_out_of_step_keep_their_array() {
    job(3, |pe| {
        let mut array = pe.alloc::<u8>(8)?;
        let body = |_: &mut [u8]| refuse(pe).and_then(|()| pe.world().barrier());
        let error = pe.query(|_| array.with_local(body)?).unwrap_err();
        assert_error(&error, Mismatch, &["PE 1 leaves with_local"]);
        pe.query(|_| array.with_local(|own| assert_eq!(own.len(), 8)))
    });
}

#[test]
fn a_deadlock_in_a_query_ends_the_job() {
    fails(2, Deadlock, &["waits in wait_until"], |pe| {
        let word = pe.alloc::<u64>(1)?;
        let _ = pe.query(|_| Result::Ok(word.wait_until(0, Compare::Equal, 1)));
        Ok(())
    });
}

#[derive(Debug, PartialEq)]
enum Mistake {
    NoVertex(u64),
    Windrow(Error),
}

impl From<Error> for Mistake {
    fn from(error: Error) -> Self {
        Self::Windrow(error)
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoVertex(vertex) => write!(out, "no vertex {vertex}"),
            Self::Windrow(error) => error.fmt(out),
        }
    }
}

#[test]
fn the_failing_pe_gets_its_own_error_and_the_others_its_text() {
    let errors = job(3, |pe| {
        let body = |pe: &Pe| match pe.rank() {
            1 => Err(Mistake::NoVertex(9)),
            _ => Ok(pe.world().barrier()?),
        };
        Ok(pe.query(body).unwrap_err())
    });
    assert_eq!(errors[1], Mistake::NoVertex(9));
    assert_eq!(errors[0], errors[2]);
    assert_eq!(errors[0].to_string(), "PE 1: no vertex 9");
}

#[test]
fn failed_queries_give_their_buffers_back() {
    // The arena has room for only a few of these queues and conveyors.
    try_job(3, &[("arena-size", 4 << 20)], |pe| {
        let options = Options::new().buffer_bytes(16 << 10);
        let mut kept = Conveyor::<u64>::with_options(pe.world(), options)?;
        for _ in 0..100 {
            assert_refused(pe.query(|pe| {
                let options = queue::Options::new().conveyor(options);
                let mut queue = ItemQueue::with_options(pe.world(), options)?;
                kept.begin()?;
                queue.push(0, 1_u8);
                refuse(pe)?;
                queue.finish()
            }));
        }
        Ok(())
    })
    .unwrap();
}
