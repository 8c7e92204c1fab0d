//! Jobs of processes: how they start, and that they end with one message and nothing left behind.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use windrow::Pe;

use crate::command::{Outcome, Running, WINDROW, command, eventually, windrow};

fn shell(options: &str, script: &str) -> Outcome {
    windrow(&format!("run {options} sh -c {{}}"), &[Path::new(script)])
}

/// Runs `program` on three PEs, each of which is this test binary running only the calling test.
pub fn launch(program: fn(&Pe) -> windrow::Result<()>) -> Outcome {
    launch_with("-n 3", program)
}

pub fn launch_with(options: &str, program: fn(&Pe) -> windrow::Result<()>) -> Outcome {
    if windrow::launched() {
        windrow::run(program).unwrap();
        std::process::exit(0);
    }
    let (thread, binary) = (std::thread::current(), std::env::current_exe().unwrap());
    windrow(
        &format!("run {options} {{}} --exact {} --nocapture", thread.name().unwrap()),
        &[&binary],
    )
}

fn is_alive(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn segment_of(pid: Pid) -> Option<String> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
    maps.lines().find(|line| line.contains("memfd:windrow")).map(String::from)
}

/// Starts a kernel that would run for hours, and returns the launcher and its PEs, by rank.
fn long_job(output: &Path) -> (Running, Pid, Vec<Pid>) {
    let mut command = command("histogram --pes 3 -n 10K --repeat 1G --output {}", &[output]);
    let job = Running::start(command.process_group(0));
    let launcher = Pid::from_child(&job.child);
    let pes = eventually("the PEs have joined", || {
        let pes = job.children().into_iter();
        Some(Vec::from_iter(pes.filter(|&pid| segment_of(pid).is_some())))
            .filter(|pes| pes.len() == 3)
    });
    (job, launcher, pes)
}

/// Ends a long job by `blow`, and checks that no process or file is left.
fn strike(blow: impl FnOnce(Pid, &[Pid])) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let (job, launcher, pes) = long_job(&folder.path().join("out"));
    blow(launcher, &pes);
    eventually("every PE is gone", || (!pes.iter().any(|&pid| is_alive(pid))).then_some(()));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    job.finish()
}

#[test]
fn a_killed_pe_ends_the_job() {
    let outcome = strike(|_, pes| kill_process(pes[1], Signal::KILL).unwrap());
    outcome.assert_failure(1, &["PE 1 was killed", "SIGKILL"]);
}

#[test]
fn ctrl_c_ends_the_job() {
    let outcome = strike(|launcher, _| kill_process_group(launcher, Signal::INT).unwrap());
    outcome.assert_failure(1, &["interrupted", "SIGINT"]);
}

#[test]
fn a_launcher_that_is_told_to_stop_ends_the_job() {
    let outcome = strike(|launcher, _| kill_process(launcher, Signal::TERM).unwrap());
    outcome.assert_failure(1, &["interrupted", "SIGTERM"]);
}

#[test]
fn a_killed_launcher_takes_the_job_with_it() {
    let outcome = strike(|launcher, _| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        kill_process(launcher, Signal::KILL).unwrap();
    });
    assert_eq!(outcome.err, "error: PE 0: the launcher died, so the job ends\n");
}

#[test]
fn shared_memory_has_no_name_and_is_closed_to_other_users() {
    let folder = tempfile::tempdir().unwrap();
    let (_job, _, pes) = long_job(&folder.path().join("out"));
    let segment = segment_of(pes[2]).unwrap();
    assert!(segment.ends_with("(deleted)") && !segment.contains("/dev/shm"), "{segment}");
    // Only root may look this closely.
    let file = format!("/proc/{}/map_files/{}", pes[2], segment.split(' ').next().unwrap());
    assert!(fs::metadata(file).ok().is_none_or(|facts| facts.permissions().mode() & 0o077 == 0));
}

#[test]
fn each_stuck_pe_says_once_what_it_waits_in_and_for_whom() {
    let outcome = launch_with("-n 5 --stall-report 0.3 --hops 1 --buffer-bytes 64", |pe| {
        let options = windrow::queue::Options::new().name("edges");
        let mut queue = windrow::queue::ItemQueue::with_options(pe.world(), options)?;
        match pe.rank() {
            1 => std::thread::sleep(std::time::Duration::from_secs(3)),
            2 => (0..1000).for_each(|item| queue.push(1, item)),
            3 => while queue.pop().is_none() {},
            _ => {}
        }
        if pe.rank() == 1 {
            queue.push(3, 0);
            queue.progress();
            queue.progress();
        }
        queue.finish()
    });
    let mut lines = Vec::from_iter(outcome.err.lines());
    lines.sort_unstable();
    let expected = [
        (0, "waits for the end of queue `edges`, for PEs 1, 2, 3"),
        (2, "waits for room in queue `edges`, for PE 1"),
        (3, "polls queue `edges`"),
        (4, "waits for the end of queue `edges`, for PE 0"),
    ];
    let line = |(pe, what)| format!("warning: PE {pe} has been stuck for 0.3 s: it {what}");
    assert_eq!(lines, expected.map(line));
    assert_eq!(outcome.status, Some(0));
}

#[test]
fn a_pe_that_is_busy_within_its_node_is_not_stuck() {
    let outcome = launch_with("-n 1 --stall-report 0.1", |pe| {
        let (words, start) = (pe.alloc::<u64>(1)?, std::time::Instant::now());
        let mut queue = windrow::queue::CommQueue::new(pe);
        while start.elapsed().as_millis() < 400 {
            queue.push(&words, 0, 0, windrow::queue::Update::Increment);
            queue.progress();
        }
        Ok(())
    });
    assert_eq!((outcome.status, &*outcome.err), (Some(0), ""));
}

#[test]
fn threads_that_a_handler_keeps_waiting_say_so() {
    let outcome = launch_with("-n 1 --stall-report 0.1", |pe| {
        let (mut queue, mut seconds) = (windrow::queue::ItemQueue::new(pe.world())?, 1);
        let receive = |_: &[u64]| {
            std::thread::sleep(std::time::Duration::from_secs(std::mem::take(&mut seconds)))
        };
        queue.share(receive, |mut pusher| (0..1 << 20).for_each(|item| pusher.push(0, item)));
        queue.finish_with(|_| {})
    });
    outcome.assert_failure(0, &["PE 0 has been stuck", "no handler may wait"]);
}

#[test]
fn a_panic_in_a_handler_ends_the_job() {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Fail(u8);

    impl windrow::queue::Op for Fail {
        type State<'a> = ();
        type Sends = ();

        fn apply(self, (): &mut (), _: &mut windrow::queue::Outbox<()>) {
            panic!("out of sheep");
        }
    }

    let outcome = launch(|pe| {
        let mut queue = windrow::Queue::<Fail>::new(pe.world())?;
        queue.push(&mut (), 1, Fail(0));
        queue.finish(&mut ())
    });
    outcome.assert_failure(1, &["PE 1: panicked at tests/command/processes.rs", "out of sheep"]);
}

#[test]
fn a_panic_on_any_thread_ends_the_job() {
    let outcome = launch(|pe| {
        if pe.rank() == 2 {
            let _ = std::thread::spawn(|| panic!("out of sheep")).join();
        }
        pe.world().barrier()
    });
    outcome.assert_failure(1, &["PE 2: panicked at tests/command/processes.rs", "out of sheep"]);
}

#[test]
fn a_fault_on_every_pe_is_reported_once() {
    launch(|pe| pe.alloc::<u8>(1).map(|it| it.put(9, 0, 0)))
        .assert_failure(1, &["PE 9 is out of range"]);
}

#[test]
fn a_pe_that_returns_while_others_wait_ends_the_job() {
    let outcome = launch(|pe| if pe.rank() == 1 { Ok(()) } else { pe.world().barrier() });
    outcome.assert_failure(1, &["PE 1 has returned"]);
}

#[test]
fn a_pe_that_exits_while_others_wait_ends_the_job() {
    let outcome =
        launch(|pe| if pe.rank() == 1 { std::process::exit(0) } else { pe.world().barrier() });
    outcome.assert_failure(1, &["PE 1 exited with status 0 before the job was over"]);
}

#[test]
fn a_pe_that_never_joins_ends_the_job() {
    let outcome = shell("-n 3", &format!("[ $PMI_RANK = 2 ] || exec '{WINDROW}' histogram"));
    outcome.assert_failure(1, &["PE 2 exited without joining"]);
}

#[test]
fn run_starts_any_program_and_exits_with_its_status() {
    let outcome = shell("-n 3 --hops 2", "echo $PMI_RANK/$PMI_SIZE/$WINDROW_HOPS");
    let mut lines = Vec::from_iter(outcome.out.lines());
    lines.sort();
    assert_eq!((outcome.status, lines), (Some(0), vec!["0/3/2", "1/3/2", "2/3/2"]));
    shell("-n 2", "[ $PMI_RANK = 0 ] || exit 7").assert_failure(7, &["PE 1 exited with status 7"]);
    windrow("run -n 2 /no/such", &[]).assert_failure(1, &["cannot start /no/such"]);
}

#[test]
fn a_failed_job_leaves_not_even_its_grandchildren() {
    let folder = tempfile::tempdir().unwrap();
    let note = folder.path().join("pid").display().to_string();
    let script = format!(
        "if [ $PMI_RANK = 0 ]; then sleep 1000 & echo $! > '{note}'; wait; fi; \
         until [ -s '{note}' ]; do sleep 0.01; done; exit 3"
    );
    shell("-n 2", &script).assert_failure(3, &["PE 1"]);
    assert!(!is_alive(
        Pid::from_raw(fs::read_to_string(note).unwrap().trim().parse().unwrap()).unwrap()
    ));
}

#[test]
fn a_kernel_joins_the_launcher_that_started_it() {
    let rows =
        windrow("run -n 3 --hops 3 {} histogram -n 100 --json", &[Path::new(WINDROW)]).rows();
    assert_eq!((rows.len(), &rows[0]["pes"], &rows[0]["hops"]), (4, &3.into(), &3.into()));
}

#[test]
fn pes_get_a_share_of_the_cores_when_there_are_enough() {
    let cores = rustix::thread::sched_getaffinity(None).unwrap().count() as usize;
    let distinct = |options: String| {
        let lists = shell(&options, "grep Cpus_allowed_list /proc/self/status").out;
        std::collections::BTreeSet::from_iter(lists.lines()).len()
    };
    assert_eq!(distinct(format!("-n {cores}")), cores);
    assert_eq!(distinct(format!("-n {cores} --bind none")), 1);
    assert_eq!(distinct(format!("-n {}", cores + 1)), 1);
}

#[test]
fn a_file_may_be_standard_input_that_only_one_pe_sees() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 3\n")
        .unwrap();
    let (path, kernel) =
        (file.path().display(), format!("'{WINDROW}' histogram --pes 3 --json -f /dev/stdin"));
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    std::io::copy(&mut &file, &mut ours).unwrap();
    drop(ours);
    let socket = std::os::fd::OwnedFd::from(theirs);
    for script in [format!("cat '{path}' | {kernel}"), format!("{kernel} < '{path}'"), kernel] {
        let input = socket.try_clone().unwrap();
        let rows =
            Running::start_reading(Command::new("sh").args(["-c", &script]), input).finish().rows();
        assert_eq!(rows[0]["result"]["total"], 3);
    }
}

#[test]
fn a_global_exit_ends_the_job_with_its_status_and_no_message() {
    for status in [0, 7] {
        let outcome = launch_with(&format!("-n 3 --sim-seed {status}"), |pe| {
            if pe.rank() == 2 {
                print!("last words");
                pe.global_exit(std::env::var("WINDROW_SIM_SEED").unwrap().parse().unwrap());
            }
            pe.world().barrier()
        });
        assert_eq!(
            (outcome.status, &*outcome.err, outcome.out.contains("last words")),
            (Some(status), "", true)
        );
    }
}

#[test]
fn sharing_resources_is_reported_once_and_the_pool_opens_when_it_is_told_to() {
    if !crate::command::has_libfabric() {
        return;
    }
    for (pool, opened) in [("demand", [2, 1]), ("start", [2, 2])] {
        let options =
            format!("-n 2 --fabric ofi --context-resources 2 --context-pool {pool} --debug 1");
        let outcome = launch_with(&options, |pe| {
            let config = windrow::rma::TeamConfig::new();
            let _teams = pe.world().split_2d(1, [config, config.with_contexts(1)])?;
            drop(Vec::from_iter(
                (0..9).filter(|_| pe.rank() == 0).map(|_| pe.world().contexts().private()),
            ));
            Ok(())
        });
        let count = |text: &str| outcome.err.matches(text).count();
        assert_eq!(
            [0, 1].map(|pe| count(&format!("PE {pe} opened resource"))),
            opened,
            "{outcome:?}"
        );
        assert_eq!(
            (count("warning"), count("raise WINDROW_CONTEXT_RESOURCES"), outcome.status),
            (1, 1, Some(0))
        );
    }
}

#[test]
fn the_variables_of_openshmem_are_read_as_it_says() {
    let start = |variables: &[(&str, &str)]| {
        let mut command = command("histogram --pes 2 -n 1 -T 1 --mode direct --json", &[]);
        Running::start(command.envs(variables.iter().copied())).finish()
    };
    for (size, heap) in
        [("3.1M", "3.1 MiB"), (".5m", "512.0 KiB"), ("20kk", "20.0 KiB"), ("1GB", "1.0 GiB")]
    {
        let outcome = start(&[
            ("SMA_DEBUG", "0"),
            ("SHMEM_SYMMETRIC_SIZE", size),
            ("SMA_SYMMETRIC_SIZE", "x"),
        ]);
        assert_eq!(outcome.err.matches(&format!("heap {heap},")).count(), 2, "{outcome:?}");
    }
    start(&[("SMA_SYMMETRIC_SIZE", "-1k")]).assert_failure(2, &["SMA_SYMMETRIC_SIZE", "a size"]);
    let outcome = start(&[("SHMEM_VERSION", "1"), ("SHMEM_INFO", "yes")]);
    assert_eq!(
        ["OpenSHMEM 1.6", "SHMEM_DEBUG="].map(|text| outcome.err.matches(text).count()),
        [1, 1]
    );
    assert!(outcome.status == Some(0) && outcome.out.lines().count() == 1, "{outcome:?}");
}
