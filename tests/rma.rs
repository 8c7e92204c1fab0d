//! The substrate's promises.

mod common;

use common::{assert_error, job, programs, try_job};
use windrow::rma::Compare;
use windrow::{Error, ErrorKind};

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
