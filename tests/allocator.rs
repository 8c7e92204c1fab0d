//! What `CheckedAllocator` does for a program at a limit on memory. Each test starts this binary as
//! the PEs of a job.

#[path = "common/command.rs"]
mod command;

use std::error::Error;
use std::hint::black_box;

use windrow::conveyor::Options;
use windrow::{CheckedAllocator, Conveyor, ErrorKind, Job, Pe, Result, Settings};

use crate::command::{Outcome, has_libfabric, windrow};

#[global_allocator]
static ALLOCATOR: CheckedAllocator = CheckedAllocator::new();

const MIB: usize = 1 << 20;
const LIMIT: &str = "the WINDROW_MEMORY_LIMIT of 256.0 MiB";

/// Runs `program` as three PEs, whose heaps are larger than the limit, on each fabric.
fn launch(program: fn() -> Result<()>) -> Vec<Outcome> {
    if windrow::launched() {
        program().unwrap();
        std::process::exit(0);
    }
    let (thread, binary) = (std::thread::current(), std::env::current_exe().unwrap());
    let test = thread.name().unwrap();
    let run = |fabric| {
        let job = format!("-n 3 --fabric {fabric} --memory-limit 256M --symmetric-size 1G");
        windrow(&format!("run {job} {{}} --exact {test} --nocapture"), &[&binary])
    };
    ["shm"].into_iter().chain(has_libfabric().then_some("ofi")).map(run).collect()
}

/// Takes more than half of the limit, and gives it back.
fn fits(pe: &Pe) -> Result<()> {
    pe.alloc::<u8>(48 * MIB)?.free()
}

#[test]
fn symmetric_memory_past_the_limit_is_one_error_on_all_pes() {
    let outcomes = launch(|| {
        windrow::run(|pe| {
            let mut array = pe.alloc::<u8>(1)?;
            array.put(pe.rank(), 0, 7);
            let buffers = Options::new().buffer_bytes(32 * MIB);
            // Each of these fits one PE or two, and only the sum is past the limit.
            for error in [
                pe.alloc::<u8>(100 * MIB).unwrap_err(),
                array.resize(100 * MIB).unwrap_err(),
                Conveyor::<u64>::with_options(pe.world(), buffers).unwrap_err(),
                pe.query(|pe| pe.alloc::<u8>(100 * MIB)).unwrap_err(),
            ] {
                let text = error.to_string();
                assert!(error.kind() == ErrorKind::Memory && text.contains(LIMIT), "{text}");
                assert_eq!(pe.world().collect(text.as_bytes())?, text.repeat(3).as_bytes());
            }
            assert_eq!((array.len(), array.get(pe.rank(), 0)), (1, 7));
            (0..3).try_for_each(|_| fits(pe))?;
            array.resize(48 * MIB)
        })
    });
    for Outcome { status, err, .. } in outcomes {
        assert_eq!((status, err.as_str()), (Some(0), ""));
    }
}

#[test]
fn a_query_that_reserves_too_much_fails_and_an_owned_job_goes_on() {
    let outcomes = launch(|| {
        let job = Job::join(&Settings::from_env()?)?;
        for (first, more) in [(0, 300 * MIB), (MIB, 300 * MIB), (40 * MIB, 220 * MIB), (0, 1 << 60)]
        {
            let failed = job.query(|pe| -> std::result::Result<_, Box<dyn Error>> {
                if pe.rank() == 1 {
                    let mut bytes = vec![1_u8; first];
                    bytes.try_reserve_exact(more)?;
                    black_box(bytes);
                }
                Ok(pe.world().barrier()?)
            });
            assert!(failed.unwrap_err().to_string().contains("memory allocation failed"));
            job.query(fits)?;
        }
        job.finish()
    });
    for Outcome { status, err, .. } in outcomes {
        let is_named = |line: &&str| line.starts_with("warning: PE 1: ") && line.contains(LIMIT);
        let counts = (err.lines().count(), err.lines().filter(is_named).count());
        assert_eq!((status, counts), (Some(0), (4, 4)), "{err}");
    }
}

/// PE 1 keeps twice the limit, in blocks of this size.
fn hoard(pe: &Pe, bytes: usize) -> Result<()> {
    let count = if pe.rank() == 1 { 512 * MIB / bytes } else { 0 };
    black_box(Vec::from_iter((0..count).map(|_| Vec::<u8>::with_capacity(bytes))));
    pe.world().barrier()
}

#[test]
fn an_allocation_past_the_limit_ends_a_job_with_one_message() {
    for outcome in launch(|| windrow::run(|pe| hoard(pe, 512 * MIB))) {
        outcome.assert_failure(1, &["PE 1: out of memory", LIMIT]);
    }
}

#[test]
fn small_allocations_past_the_limit_end_an_owned_job() {
    let outcomes = launch(|| {
        let job = Job::join(&Settings::from_env()?)?;
        let failure = job.query(|pe| hoard(pe, 32 << 10)).unwrap_err();
        assert!(job.failure().is_some(), "{failure}");
        Ok(())
    });
    for Outcome { status, err, .. } in outcomes {
        assert!(status == Some(1) && err.starts_with("error: PE 1: out of memory"), "{err}");
        assert!(err.contains(LIMIT), "{err}");
    }
}
