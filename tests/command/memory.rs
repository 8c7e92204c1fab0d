//! Under a limit on memory, a kernel either runs within the limit or is refused with its name.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::command::{
    Outcome, Running, WINDROW, command, eventually, has_libfabric, skipped, windrow,
};

const MIB: u64 = 1 << 20;
const SETTING: &str = "WINDROW_MEMORY_LIMIT";

/// The memory that a cgroup would be charged for these processes now: their private pages, their
/// page tables, and the pages of their segment.
fn resident_bytes(pids: &[u32]) -> u64 {
    let private = pids.iter().map(|pid| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let lines =
            status.lines().filter(|it| it.starts_with("RssAnon") || it.starts_with("VmPTE"));
        lines
            .map(|it| it.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10)
            .sum::<u64>()
    });
    // The segment is open in the first process, or in the first PE that it started.
    let files =
        pids.iter().take(2).flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten();
    let segment = files.flatten().find_map(|file| {
        let is_segment = fs::read_link(file.path()).ok()?.to_str()?.starts_with("/memfd:windrow");
        is_segment.then_some(fs::metadata(file.path()).ok()?.blocks() * 512)
    });
    private.sum::<u64>() + segment.unwrap_or(0)
}

/// Runs a kernel under a limit, and fails as soon as the job holds more. Returns the outcome, which
/// is a success or a refusal that names the limit, and the most memory that the job was seen to hold.
#[track_caller]
fn run_within(limit: u64, words: &str) -> (Outcome, u64) {
    let words = format!("{words} --repeat 1 --json --memory-limit {limit}");
    let (mut job, mut peak) = (Running::start(&mut command(&words, &[])), 0);
    eventually(&words, || {
        let pes = job.children().into_iter().map(|pid| pid.as_raw_pid() as u32);
        peak = peak.max(resident_bytes(&Vec::from_iter([job.child.id()].into_iter().chain(pes))));
        assert!(peak <= limit, "{words} took {peak} bytes");
        job.child.try_wait().unwrap()
    });
    let outcome = job.finish();
    if outcome.status != Some(0) {
        outcome.assert_failure(1, &[SETTING]);
    }
    (outcome, peak)
}

/// The bytes on each PE that the check before a kernel's start claims for each unit of `-n`.
fn claimed_bytes(kernel: &str) -> f64 {
    const UNITS: u64 = 100_000_000;
    let outcome = windrow(&format!("{kernel} --pes 2 -n {UNITS} --memory-limit 32M"), &[]);
    outcome.assert_failure(1, &["share of memory is 16.0 MiB", SETTING]);
    let claim = outcome.err.split_once(" needs ").and_then(|it| it.1.split_once(" on each PE"));
    claim.expect(&outcome.err).0.parse::<bytesize::ByteSize>().unwrap().0 as f64 / UNITS as f64
}

/// Every kernel of the command with its default flags, and then with flags that change its footprint.
fn kernels() -> Vec<String> {
    let usage = windrow("sweep --kernel none", &[]).err;
    let names = usage.split_once("[possible values: ").and_then(|it| it.1.split_once(']'));
    let others = [
        "scatter --item-bytes 64",
        "toposort --mode conveyor",
        "transpose --mode conveyor",
        "permute --mode conveyor",
        "randperm --mode conveyor",
        "sssp --undirected",
        "components -z 2",
    ];
    Vec::from_iter(names.expect(&usage).0.split(", ").chain(others).map(String::from))
}

/// The words that run a kernel at the size for which its first check claims so many bytes.
fn sized(kernel: &str, claim: u64) -> String {
    let size = (claim as f64 / 2.0 / claimed_bytes(kernel)) as u64;
    format!("{kernel} --pes 2 -n {size} --memory-budget 256K")
}

#[test]
fn each_kernels_estimate_is_near_its_peak() {
    const CLAIM: u64 = 24 * MIB;
    /// The margin, the processes, and the buffers of a kernel's check.
    const FIXED: u64 = 36 * MIB;
    for kernel in kernels() {
        // A low estimate would let a kernel run for long before the allocator refuses it.
        let (outcome, peak) = run_within(CLAIM * 5 / 4 + FIXED, &sized(&kernel, CLAIM));
        assert_eq!(outcome.status, Some(0), "{kernel}: {outcome:?}");
        assert!(peak >= CLAIM * 3 / 4, "{kernel} claims {CLAIM} bytes, and takes {peak}");
    }
}

#[test]
fn a_kernel_just_within_its_estimate_fits_its_limit_or_is_refused() {
    const LIMIT: u64 = 32 * MIB;
    for kernel in kernels() {
        let (outcome, _) = run_within(LIMIT, &sized(&kernel, LIMIT * 9 / 10));
        assert!(outcome.status == Some(0) || outcome.err.contains("out of memory"), "{outcome:?}");
    }
}

#[test]
fn a_graph_from_a_file_fits_its_limit_or_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let edges = (0..400_000).map(|from| format!("{from} {}\n", from * 7_u64 % 400_009));
    fs::write(&file, String::from_iter(edges)).unwrap();
    let words = format!("bfs --pes 2 -f {}", file.path().display());
    run_within(24 * MIB, &words).0.assert_failure(1, &[]);
}

#[test]
fn many_pes_and_large_buffers_fit_their_limit_or_are_refused() {
    let fits = |limit, words: &str| run_within(limit * MIB, words).0.status == Some(0);
    assert!(!fits(64, "histogram --pes 4000 -n 10"));
    assert!(!fits(64, "histogram --pes 24 -n 10K"));
    // With their usual buffers, these PEs would not fit.
    assert!(fits(128, "histogram --pes 12 -n 10K"));
    assert!(!fits(64, "histogram --pes 2 -n 1M --mode conveyor --buffer-bytes 64M"));
    assert!(!fits(64, "rma --pes 2 --op put --item-bytes 15M"));
    if has_libfabric() {
        assert!(fits(96, "histogram --pes 2 -n 10K --fabric ofi"));
        assert!(!fits(
            96,
            "histogram --pes 2 -n 1M --mode conveyor --buffer-bytes 64M --fabric ofi"
        ));
    }
}

#[test]
fn the_buffers_of_rxm_are_counted_before_it_fills_them() {
    const PROVIDER: &str = "tcp;ofi_rxm";
    let providers = windrow::describe_network(&windrow::Settings::default()).unwrap_or_default();
    if !(providers.contains(PROVIDER) || skipped(PROVIDER)) {
        return;
    }
    let words =
        format!("histogram --pes 2 -n 10K --mode conveyor --fabric ofi --provider {PROVIDER}");
    let fits = [64, 170, 220, 320].map(|limit| run_within(limit * MIB, &words).0.status == Some(0));
    assert!(!fits[0] && fits[3], "{fits:?}");
}

#[test]
fn a_simulation_counts_only_the_buffers_that_it_touches() {
    let run = |words| run_within(80 * MIB, &format!("{words} --fabric sim --mode conveyor")).0;
    // These PEs reserve more than three times the limit.
    assert_eq!(run("histogram --pes 32 -n 100").status, Some(0));
    run("histogram --pes 32 -n 50K --hops 3").assert_failure(1, &["out of memory"]);
    run("histogram --pes 16384 -n 1").assert_failure(1, &["16384 PEs"]);
    // The links are refused first, although the input would not fit either.
    run("histogram --pes 256 -n 1G").assert_failure(1, &["a conveyor with 256 links"]);
}

/// Runs the command under a limit that the shell's `ulimit` sets.
fn with_ulimit(limit: &str, words: &str) -> Outcome {
    let script = format!("ulimit {limit} && exec \"$0\" {words} --repeat 1 --json");
    Running::start(Command::new("sh").args(["-c", &script, WINDROW])).finish()
}

#[test]
fn the_default_sizes_fit_every_limit_of_the_process() {
    for limit in ["-v 8000000", "-v 400000", "-d 100000", "-f 400000"] {
        for job in ["--pes 1", "--pes 4", "--pes 4 --fabric sim"] {
            let rows = with_ulimit(limit, &format!("histogram -n 10K {job}")).rows();
            assert_eq!(rows.len(), 4, "ulimit {limit}, {job}");
        }
    }
    assert!(
        !with_ulimit("-v 2000000", "histogram -n 10K --pes 2 --symmetric-size 500M")
            .rows()
            .is_empty()
    );
}

#[test]
fn symmetric_arrays_do_not_count_against_the_room_for_private_memory() {
    for (limit, words) in [
        ("-d 60000", "index-gather -T 8M"),
        ("-d 60000", "index-gather -T 16M --symmetric-size 130MiB --arena-size 10MiB"),
        ("-d 60000", "histogram -T 4M"),
        // This limit has room for the code of a debug build.
        ("-v 975000", "histogram -T 12M --symmetric-size 200MiB --arena-size 40MiB"),
    ] {
        let outcome = with_ulimit(limit, &format!("{words} -n 1K --pes 2 --mode conveyor"));
        assert_eq!(outcome.status, Some(0), "ulimit {limit}, {words}: {outcome:?}");
    }
}

#[test]
fn a_refusal_names_the_limit_of_the_process() {
    for (limit, words, cause) in [
        ("-v 400000", "histogram --pes 2 -n 1G", "share of memory"),
        ("-v 400000", "histogram --pes 2 --symmetric-size 1G", "heap of 1.0 GiB"),
        ("-v 400000", "histogram --pes 100 --fabric sim", "100 PEs"),
        ("-d 24000", "histogram --pes 2 -n 1G --symmetric-size 1M", "share of memory"),
        ("-d 24000", "histogram --pes 2 -n 10M", "out of memory"),
        ("-d 24000", "bfs --pes 2 -n 80K --graph geometric --undirected", "out of memory"),
        ("-f 100000", "histogram --pes 2 -T 3M", "SHMEM_SYMMETRIC_SIZE"),
        ("-f 1000", "histogram --pes 2", "cannot map"),
    ] {
        let name = format!("(ulimit {})", &limit[..2]);
        with_ulimit(limit, words).assert_failure(1, &[cause, &name]);
    }
}

#[test]
fn a_program_that_keeps_its_own_allocator_is_not_counted() {
    let sizes = [("memory-limit", 16 << 20), ("symmetric-size", 64 << 20)];
    let lengths = crate::common::try_job(2, &sizes, |pe| {
        let private = std::hint::black_box(Vec::<u8>::with_capacity(32 << 20));
        Ok(private.capacity() + pe.alloc::<u8>(32 << 20)?.len())
    });
    assert_eq!(lengths.unwrap(), [64 << 20; 2]);
}
