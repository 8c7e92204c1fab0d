//! The substrate's promises.

use windrow::rma::{Compare, Strides};
use windrow::{Error, ErrorKind};

use crate::common::{assert_error, fails, job, programs, try_job};

#[test]
fn puts_gets_signals_and_atomics_keep_their_promises() {
    for pes in [1, 2, 3, 7] {
        job(pes, programs::one_sided);
    }
}

#[test]
fn collectives_agree_with_a_serial_model() {
    for pes in [1, 2, 3, 8, 9, 17, 66] {
        job(pes, programs::collectives);
    }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    job(10, |pe| {
        let count = pe.alloc::<usize>(1)?;
        for round in 1..=50 {
            count.add(0, 0, 1);
            pe.world().barrier()?;
            assert!(count.get(0, 0) >= round * 10);
        }
        Ok(())
    });
}

#[test]
fn each_comparison_waits_for_its_condition() {
    use Compare::*;
    job(2, |pe| {
        let word = pe.alloc::<i64>(6)?;
        let cases = [
            (Equal, 4, 4),
            (NotEqual, 0, 9),
            (Less, 0, -1),
            (LessOrEqual, -2, -2),
            (Greater, 0, 1),
            (GreaterOrEqual, 3, 3),
        ];
        for (index, (compare, bound, value)) in cases.into_iter().enumerate() {
            match pe.rank() {
                0 => assert_eq!(word.wait_until(index, compare, bound), value),
                _ => word.put(0, index, value),
            }
            pe.world().barrier()?;
        }
        Ok(())
    });
}

#[test]
fn a_full_heap_refuses_every_pe_and_stays_usable() {
    try_job(3, &[("symmetric-size", 1 << 20)], |pe| {
        for len in [1 << 18, usize::MAX] {
            let refusal = pe.alloc::<u64>(len).err().unwrap();
            assert_error(&refusal, ErrorKind::Memory, &["SHMEM_SYMMETRIC_SIZE", "1.0 MiB is free"]);
        }
        assert_eq!(pe.alloc::<u64>(1 << 17)?.get(0, 5), 0);
        Ok(())
    })
    .unwrap();
}

#[test]
fn memory_is_reused_zeroed_and_only_once_all_have_let_go() {
    try_job(3, &[("symmetric-size", 1 << 20)], |pe| {
        for len in (0..40).map(|round| 600_000 + 777 * round) {
            let mut array = pe.alloc::<u8>(len)?;
            array.with_local(|own| {
                assert!(own.iter().all(|&byte| byte == 0));
                own.fill(9);
            })?;
            if len % 2 == 0 {
                array.free()?;
            }
        }
        let kept = Some(pe.alloc::<u8>(600_000)?).filter(|_| pe.rank() == 1);
        assert!(pe.alloc::<u8>(600_000).is_err());
        drop(kept);
        pe.alloc::<u8>(600_000).map(drop)
    })
    .unwrap();
}

#[test]
fn huge_pages_change_no_contents() {
    job(2, |pe| {
        let array = pe.alloc::<u64>(1 << 20)?;
        array.put(1 - pe.rank(), 500_000, 7);
        array.prefer_huge_pages();
        pe.world().barrier()?;
        assert_eq!([0, 500_000].map(|index| array.get(1 - pe.rank(), index)), [0, 7]);
        Ok(())
    });
}

#[test]
fn agree_gives_every_pe_the_first_error() {
    job(5, |pe| {
        assert_eq!(pe.world().agree(Ok(pe.rank())), Ok(pe.rank()));
        let own = Error::new(ErrorKind::Other, format!("trouble {}", pe.rank()));
        let shared = pe.world().agree(if pe.rank() < 2 { Ok(()) } else { Err(own) }).unwrap_err();
        assert_eq!((shared.to_string().as_str(), shared.pe()), ("PE 2: trouble 2", Some(2)));
        Ok(())
    });
}

#[test]
fn puts_and_gets_of_nothing_return_and_still_signal() {
    job(2, |pe| {
        let (empty, flag, other) = (pe.alloc::<u32>(0)?, pe.alloc::<u64>(1)?, 1 - pe.rank());
        empty.put_slice(other, 0, &[]);
        empty.get_slice(other, 0, &mut []);
        empty.put_strided(other, 0, Strides::elements(0).remote(5), &[]);
        empty.get_strided(other, 0, Strides::blocks(usize::MAX, 0), &mut []);
        empty.put_with_signal(other, 0, &[], flag.signal_add(0, 1));
        pe.scope(|scope| {
            scope.put_slice(&empty, other, 0, &[]);
            scope.get_slice(&empty, other, 0, &mut []);
            scope.put_with_signal(&empty, other, 0, &[], flag.signal_add(0, 1));
        });
        pe.quiet_pes(&[]);
        flag.wait_until(0, Compare::Equal, 2);
        let none = empty.watch(Compare::Equal, []);
        none.wait_all();
        assert_eq!((none.wait_any(), none.wait_some(), none.test_all()), (None, vec![], true));
        assert_eq!((none.test_any(), none.test_some()), (None, vec![]));
        Ok(())
    });
}

#[test]
fn waits_and_tests_on_several_words_find_just_those_that_hold() {
    job(2, |pe| {
        let words = pe.alloc::<i32>(4)?;
        let watch = words.watch(Compare::Less, [(0, -1), (1, -2), (3, -4)]);
        assert_eq!((watch.test_all(), watch.test_any(), watch.test_some()), (false, None, vec![]));
        pe.world().barrier()?;
        pe.start_batch();
        words.put_slice(1 - pe.rank(), 1, &[-3, -9, -4]);
        assert_eq!((watch.wait_any(), watch.wait_some()), (Some(1), vec![1]));
        pe.world().barrier()?;
        words.put_strided(1 - pe.rank(), 0, Strides::elements(2).remote(3), &[-5; 2]);
        while !words.test(0, Compare::Equal, -5) {}
        watch.wait_all();
        let found =
            std::collections::BTreeSet::from_iter((0..100).filter_map(|_| watch.test_any()));
        assert_eq!((Vec::from_iter(found), watch.test_all()), (watch.test_some(), true));
        Ok(())
    });
}

#[test]
fn racing_long_puts_and_gets_mix_only_whole_elements() {
    job(3, |pe| {
        let words = pe.alloc::<u64>(5000)?;
        let (own, mut found) = ([u64::from_ne_bytes([pe.rank() as u8; 8]); 4990], [0; 4990]);
        for (round, length) in [9, 33, 500, 4990].into_iter().cycle().take(200).enumerate() {
            words.put_slice(0, round % 7, &own[..length]);
            words.get_slice(0, round % 5, &mut found[..length]);
            let is_whole = |word: &u64| word.to_ne_bytes() == [*word as u8; 8] && (*word as u8) < 3;
            assert!(found.iter().all(is_whole), "round {round}");
        }
        pe.world().barrier()
    });
}

#[test]
fn floats_are_swapped_whole() {
    job(2, |pe| {
        let (narrow, wide, mut old) = (pe.alloc::<f32>(2)?, pe.alloc::<f64>(1)?, [9.0; 2]);
        narrow.set(1 - pe.rank(), 0, -1.5);
        pe.fence();
        pe.scope(|scope| scope.swap(&narrow, 1 - pe.rank(), 0, 2.0, &mut old[0]));
        assert_eq!(
            (old, wide.swap(1 - pe.rank(), 0, 0.1), wide.get(1 - pe.rank(), 0)),
            ([-1.5, 9.0], 0.0, 0.1)
        );
        Ok(())
    });
}

#[test]
fn one_pe_holds_a_lock_at_a_time() {
    for pes in [1, 2, 5] {
        job(pes, |pe| crate::common::contexts::contend(pe, 40));
    }
}

#[test]
fn a_lock_that_is_never_let_go_or_is_taken_twice_ends_the_job() {
    fails(2, ErrorKind::Deadlock, &["waits for a lock"], |pe| {
        pe.alloc_locks(1).map(|locks| std::mem::forget(locks.lock(0)))
    });
    fails(2, ErrorKind::Misuse, &["lock 1, which it holds"], |pe| {
        pe.alloc_locks(2).map(|locks| drop((locks.lock(1), locks.lock(1))))
    });
}

#[test]
fn strides_that_overlap_or_leave_either_side_end_the_job() {
    for (strides, words) in [
        (Strides::blocks(2, 2).remote(1), "overlap"),
        (Strides::elements(2).remote(usize::MAX), "in a symmetric array of 8"),
        (Strides::elements(3).local(2), "in a slice of 4"),
    ] {
        fails(2, ErrorKind::Misuse, &[words, "rma.rs"], move |pe| {
            pe.alloc::<u8>(8).map(|array| array.get_strided(1, 0, strides, &mut [0; 4]))
        });
    }
}

#[test]
fn arrays_are_aligned_as_asked_and_direct_pointers_reach_the_node() {
    job(4, |pe| {
        for align in [1, 4096, 2 << 20] {
            let mut array = pe.alloc_aligned::<u8>(3, align)?;
            let _neighbour = pe.alloc::<u8>(5000)?;
            array.resize(3 << 20)?;
            let own = array.with_local(|own| own.as_ptr().addr())?;
            assert!(
                own.is_multiple_of(align) && array.as_ptr(pe.rank()).unwrap().addr().get() == own
            );
            for other in 0..4 {
                assert_eq!(
                    array.as_ptr(other).is_some(),
                    pe.world().translate(other, pe.shared()).is_some()
                );
            }
        }
        for align in [0, 48, 4 << 20] {
            assert_error(
                &pe.alloc_aligned::<u8>(1, align).err().unwrap(),
                ErrorKind::Misuse,
                &["power of two"],
            );
        }
        Ok(())
    });
}

#[test]
fn resizing_keeps_what_fits_and_needs_no_room_to_spare() {
    try_job(2, &[("symmetric-size", 1 << 20)], |pe| {
        let (mut array, mut model, mut others) = (pe.alloc::<u8>(0)?, Vec::new(), Vec::new());
        for (round, len) in (1..).zip([900_000, 1 << 20, 70, 100, 0, 300_000, 1000, 400_000]) {
            array.resize(len)?;
            model.resize(len, 0);
            array.with_local(|own| assert!(own == model))?;
            model.fill(round);
            array.put_slice(1 - pe.rank(), 0, &model);
            others.extend((len == 1000).then(|| pe.alloc::<u8>(1)).transpose()?);
        }
        assert_error(
            &array.resize(1 << 20).unwrap_err(),
            ErrorKind::Memory,
            &["SHMEM_SYMMETRIC_SIZE"],
        );
        array.with_local(|own| assert!(own == model))
    })
    .unwrap();
}

#[test]
fn a_global_exit_gives_a_job_of_threads_its_status() {
    let exit =
        try_job(3, &[], |pe| if pe.rank() == 1 { pe.global_exit(0) } else { pe.world().barrier() });
    assert_eq!(
        exit.map_err(|it| (it.kind(), it.pe(), it.exit_status())),
        Err((ErrorKind::Exit, Some(1), Some(0)))
    );
}

#[test]
#[ignore = "only an RDMA card pins memory; .ci/verbs runs this"]
fn sixty_four_connections_pin_under_32_mib() {
    let pinned_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmPin:")).unwrap();
        line.trim().strip_suffix(" kB").unwrap().parse::<usize>().unwrap()
    };
    // At rxm's defaults, a ninth connection makes a PE pin a second pool of buffers.
    let pes = windrow::Settings::from_env().unwrap().pes().unwrap_or(10);
    let readings = job(pes, move |pe| {
        let word = pe.alloc::<u64>(1)?;
        assert!(pe.network().is_some_and(|network| network.writes_carry_data));
        let before = pinned_kib();
        pe.world().barrier()?;
        if pe.rank() + 1 == pes {
            (0..pes).for_each(|peer| word.add(peer, 0, 1));
        }
        pe.world().barrier()?;
        Ok((before, pinned_kib()))
    });
    // The last PE had one connection, to its parent in the tree.
    let ((before, after), added) = (readings[pes - 1], pes - 2);
    println!(
        "{} KiB for each PE, and {} KiB for {added} connections",
        before / pes,
        after - before
    );
    assert!(before > 0 && (after - before) * 64 / added < 32 << 10);
}

#[test]
#[ignore = "only an RDMA provider hooks munmap; .ci/verbs runs this"]
fn later_jobs_start_and_end_while_another_thread_maps_memory() {
    let sum = || job(2, |pe| pe.world().sum(1_u64));
    sum();
    let (stop, stopped) = std::sync::mpsc::channel::<()>();
    // The allocator maps and unmaps a block of this size each time.
    let mapper = std::thread::spawn(move || {
        while stopped.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            drop(std::hint::black_box(Vec::<u8>::with_capacity(64 << 20)));
        }
    });
    (0..3).for_each(|_| assert_eq!(sum(), [2, 2]));
    drop(stop);
    mapper.join().unwrap();
}

#[test]
fn a_pe_that_fails_with_messages_unread_closes_its_endpoint_safely() {
    let settings = windrow::Settings::from_env().unwrap().with("progress", "off").unwrap();
    let program = |pe: &windrow::Pe| {
        let word = pe.alloc::<u64>(1)?;
        if pe.rank() == 0 {
            std::thread::sleep(std::time::Duration::from_millis(200));
            return Err(Error::new(ErrorKind::Misuse, "gives up"));
        }
        (0..1000).for_each(|_| word.add(0, 0, 1));
        pe.world().barrier()
    };
    let outcome = crate::common::in_time(move || windrow::run_threads_with(3, &settings, program));
    assert_error(&outcome.unwrap_err(), ErrorKind::Misuse, &["gives up"]);
}
