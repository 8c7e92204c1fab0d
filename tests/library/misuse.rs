//! Misuse is an error that names the PE and the cause: never a hang, and never a wrong answer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use windrow::ErrorKind::{Deadlock, Mismatch, Misuse, Other, Panic};
use windrow::conveyor::Options;
use windrow::rma::{Compare, Reduce};
use windrow::{Conveyor, Error, Pe, RequestReply, Result};

use crate::common::{assert_error, fails, job};

#[test]
fn a_destination_out_of_range_is_an_error() {
    for (hops, destination) in [(1, 3), (2, 3), (3, 3), (1, usize::MAX), (3, 1 << 32)] {
        // Among the first items, and in the midst of a whole block of them.
        for (count, bad) in [(100, 50), (1000, 300)] {
            let words = ["PE 1:", "destination", "out of range for 3 PEs", "misuse.rs"];
            fails(3, Misuse, &words, move |pe| {
                let to = |n| if (pe.rank(), n) == (1, bad) { destination } else { n % 3 };
                let mut conveyor = Conveyor::with_options(pe.world(), Options::new().hops(hops))?;
                conveyor.exchange((0..count).map(|n| (to(n), n)), |_| {})
            });
        }
    }
}

#[test]
fn a_call_in_the_wrong_state_is_an_error() {
    type Step = fn(&mut Conveyor<u64>);
    let begin: Step = |it| it.begin().unwrap();
    let fill: Step = |it| assert!(it.push(0, 1));
    let finish: Step = |it| assert!(it.advance(true));
    let complete: Step = |it| it.exchange([(0, 1)], |_| {}).unwrap();
    let pull: Step = |it| {
        while it.advance(true) && it.pull().is_none() {}
    };
    let cases: [(&'static str, Vec<Step>); 10] = [
        ("push on a conveyor before begin", vec![fill]),
        ("pull on a conveyor before begin", vec![|it| _ = it.pull()]),
        ("advance on a conveyor before begin", vec![finish]),
        ("begin on a conveyor in the middle", vec![begin, begin]),
        ("push on a conveyor after advance(true)", vec![begin, fill, finish, fill]),
        ("advance(false)", vec![begin, fill, finish, |it| _ = it.advance(false)]),
        ("push on a conveyor after the session", vec![complete, fill]),
        ("cannot unpull 1", vec![begin, fill, pull, |it| it.unpull(1), |it| it.unpull(1)]),
        (
            "without Options::origin",
            vec![begin, fill, pull, |it| it.unpull(1), |it| _ = it.pull_with_origin()],
        ),
        ("dropped a conveyor in the middle", vec![begin]),
    ];
    for (words, steps) in cases {
        fails(1, Misuse, &["PE 0:", words], move |pe| {
            let mut conveyor = Conveyor::new(pe.world())?;
            steps.iter().for_each(|step| step(&mut conveyor));
            Ok(())
        });
    }
}

#[test]
fn gather_needs_a_place_for_each_request() {
    for (places, words) in [(1, "more requests"), (3, "fewer requests")] {
        fails(1, Misuse, &[words], move |pe| {
            RequestReply::new(pe.world())?.gather([(0, 1_u8); 2], |it| it, &mut vec![0; places])
        });
    }
}

#[test]
fn an_address_out_of_range_is_an_error() {
    type Access = fn(&windrow::rma::Symmetric<u64>);
    let cases: [(&str, Access); 7] = [
        ("PE 2 is out of range", |it| it.put(2, 0, 1)),
        ("PE 18446744073709551615 is", |it| _ = it.get(usize::MAX, 0)),
        ("index 4", |it| it.add(1, 4, 1)),
        ("index 3 with length 2", |it| it.put_slice(0, 3, &[1, 2])),
        ("index 18446744073709551615", |it| it.get_slice(0, usize::MAX, &mut [0; 2])),
        ("index 9", |it| it.put_with_signal(0, 0, &[], it.signal_set(9, 1))),
        ("index 4", |it| _ = it.wait_until(4, Compare::Equal, 0)),
    ];
    for (words, access) in cases {
        fails(2, Misuse, &["PE 1:", words, "misuse.rs"], move |pe| {
            let array = pe.alloc(4)?;
            if pe.rank() == 1 {
                access(&array);
            }
            pe.world().barrier()
        });
    }
}

#[test]
fn pes_that_disagree_all_get_an_error_and_can_go_on() {
    type Call = fn(&Pe, bool) -> Result<()>;
    let cases: [(&str, Call); 9] = [
        ("u32 (4 bytes)", |pe, odd| match odd {
            true => Conveyor::<u32>::new(pe.world()).map(drop),
            false => Conveyor::<u64>::new(pe.world()).map(drop),
        }),
        ("f64 (8 bytes)", |pe, odd| match odd {
            true => Conveyor::<f64>::new(pe.world()).map(drop),
            false => Conveyor::<u64>::new(pe.world()).map(drop),
        }),
        ("2 hops", |pe, odd| {
            Conveyor::<u8>::with_options(pe.world(), Options::new().hops(1 + usize::from(odd)))
                .map(drop)
        }),
        ("session of u16", |pe, odd| {
            let conveyor = Conveyor::<u8>::new(pe.world())?;
            if odd { conveyor.reuse::<u16>()?.begin() } else { { conveyor }.begin() }
        }),
        ("waits in a barrier", |pe, odd| {
            let mut conveyor = Conveyor::<u8>::new(pe.world())?;
            if odd { pe.world().barrier() } else { conveyor.exchange([], |_| {}) }
        }),
        ("11 x u8", |pe, odd| pe.alloc::<u8>(10 + usize::from(odd)).map(drop)),
        ("9000 x u64", |pe, odd| {
            pe.world().reduce(Reduce::Sum, &mut vec![0_u64; if odd { 9000 } else { 1 }])
        }),
        ("(Max)", |pe, odd| {
            pe.world().reduce(if odd { Reduce::Max } else { Reduce::Min }, &mut [0])
        }),
        ("from PE 1", |pe, odd| pe.world().broadcast(odd.into(), &mut [0])),
    ];
    for (pes, odd_one) in [(2, 0), (10, 9)] {
        job(pes, move |pe| {
            for (words, call) in cases {
                let error = call(pe, pe.rank() == odd_one).unwrap_err();
                assert_error(&error, Mismatch, &[words, &format!("PE {odd_one} ")]);
            }
            pe.world().barrier()
        });
    }
}

#[test]
fn an_array_that_a_peer_may_still_borrow_is_out_of_reach() {
    let lengths = job(2, |pe| {
        let mut array = pe.alloc::<u8>(8)?;
        let unwound = catch_unwind(AssertUnwindSafe(|| {
            array.with_local(|_| std::panic::resume_unwind(Box::new(())))
        }));
        assert!(unwound.is_err());
        let mut left = pe.alloc::<u8>(8)?;
        assert!(left.with_local(|_| (pe.rank() == 1).then(|| pe.world().barrier())).is_err());
        if pe.rank() == 0 {
            assert!(pe.world().barrier().is_err());
        }
        // No PE has borrowed either of these.
        let mut pair = [pe.alloc::<u8>(8)?, pe.alloc::<u8>(8)?];
        assert!(pair[pe.rank()].with_local(|_| panic!("these are different arrays")).is_err());
        Ok([array.len(), left.len(), pair[pe.rank()].len()])
    });
    assert_eq!(lengths, [[0, 0, 8]; 2]);
}

#[test]
fn a_panic_or_an_error_ends_the_job_with_its_own_cause() {
    fails(4, Panic, &["PE 2: panicked", "no sevens"], |pe| {
        let items = (0..100_000).map(|item| (item % 4, item));
        Conveyor::new(pe.world())?.exchange(items, |_| assert!(pe.rank() != 2, "no sevens"))
    });
    fails(3, Other, &["PE 1: disk full"], |pe| {
        let mut conveyor = Conveyor::<u8>::new(pe.world())?;
        conveyor.begin()?;
        while pe.rank() != 1 && conveyor.advance(true) {}
        Err(Error::new(Other, "disk full"))
    });
}

#[test]
fn a_pe_that_returns_while_others_wait_is_an_error() {
    fails(3, Mismatch, &["PE 1 has returned", "barrier"], |pe| {
        if pe.rank() == 1 { Ok(()) } else { pe.world().barrier() }
    });
    fails(3, Deadlock, &["PE 1 has returned", "PE 0 (and 1 more) waits in wait_until"], |pe| {
        let word = pe.alloc::<u32>(1)?;
        if pe.rank() != 1 {
            word.wait_until(0, Compare::Equal, 1);
        }
        Ok(())
    });
    fails(3, Misuse, &["PE 1: ended in the middle"], |pe| {
        let mut conveyor = Conveyor::<u8>::new(pe.world())?;
        conveyor.begin()?;
        while pe.rank() != 1 && conveyor.advance(true) {}
        std::mem::forget(conveyor);
        Ok(())
    });
}

#[test]
fn a_pe_that_leaves_its_loop_early_is_a_deadlock() {
    fails(3, Deadlock, &["PE 2 waits in a barrier", "end of a conveyor's session"], |pe| {
        let mut conveyor = Conveyor::<u8>::new(pe.world())?;
        conveyor.begin()?;
        while pe.rank() != 2 && conveyor.advance(true) {}
        pe.world().barrier()
    });
}

#[test]
fn a_loop_that_does_small_work_of_its_own_is_no_deadlock() {
    job(2, |pe| {
        let (mut conveyor, word) = (Conveyor::<u8>::new(pe.world())?, pe.alloc::<u64>(1)?);
        conveyor.begin()?;
        match pe.rank() {
            0 => (0..2000).for_each(|_| word.add(1, 0, conveyor.advance(true).into())),
            _ => _ = word.wait_until(0, Compare::Equal, 2000),
        }
        while conveyor.advance(true) {}
        Ok(())
    });
}

#[test]
fn a_slow_pe_is_no_deadlock() {
    job(3, |pe| {
        let mut conveyor = Conveyor::<u8>::new(pe.world())?;
        conveyor.exchange([(pe.rank(), 0)], |_| {
            std::thread::sleep(Duration::from_millis(if pe.rank() == 1 { 1500 } else { 0 }));
        })?;
        // This one is done pushing, but has work of its own between its polls.
        conveyor.begin()?;
        for _ in 0..if pe.rank() == 1 { 3000 } else { 0 } {
            assert!(conveyor.advance(true));
            std::thread::sleep(Duration::from_millis(1));
        }
        pe.world().barrier()?;
        while conveyor.advance(true) {}
        Ok(())
    });
}
