//! Jobs that a host program owns, the service example, and builds that cannot unwind.

#[allow(dead_code)]
#[path = "../../examples/service.rs"]
mod service;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Pid;
use windrow::queue::ItemQueue;
use windrow::rma::Compare;
use windrow::{Error, ErrorKind, Job, Pe, Result, Settings};

use crate::command::{Outcome, Running, command, eventually, has_libfabric};
use crate::common::assert_error;

/// The launcher's options for each way in which PEs can be connected.
fn fabrics() -> Vec<&'static str> {
    // A PE runs its test too, and must not say on standard error that libfabric is missing.
    let has_networks = !windrow::launched() && has_libfabric();
    let networks = ["--fabric ofi", "--pes-per-node 2"].into_iter().filter(|_| has_networks);
    ["--fabric shm"].into_iter().chain(networks).collect()
}

/// A command for three PEs, each of which is this test binary running only the calling test.
fn relaunch(options: &str) -> Command {
    let (thread, binary) = (std::thread::current(), std::env::current_exe().unwrap());
    let test = thread.name().unwrap();
    command(
        &format!("run -n 3 {options} {{}} --exact {test} --nocapture --test-threads 1"),
        &[&binary],
    )
}

/// The lines that the PEs' hosts have printed with this prefix.
fn printed<'a>(outcome: &'a Outcome, prefix: &str) -> Vec<&'a str> {
    outcome.out.lines().filter_map(|line| Some(line.split_once(prefix)?.1)).collect()
}

/// Gives `host` a job on each fabric. Checks that every process gets to the end of `host`, and returns
/// what each job has printed on standard error.
fn own(options: &str, host: fn(Job) -> Result<()>) -> Vec<String> {
    if windrow::launched() {
        host(Job::join(&Settings::from_env().unwrap()).unwrap()).unwrap();
        println!("the host has survived");
        std::process::exit(0);
    }
    let run = |fabric| {
        let outcome = Running::start(&mut relaunch(&format!("{fabric}{options}"))).finish();
        assert_eq!(printed(&outcome, "has survived").len(), 3, "{fabric}: {outcome:?}");
        assert_eq!(outcome.status, Some(0), "{fabric}: {outcome:?}");
        outcome.err
    };
    fabrics().into_iter().map(run).collect()
}

fn count(pe: &Pe) -> Result<usize> {
    let mut queue = ItemQueue::new(pe.world())?;
    queue.push_all((0..3000).map(|item| (item % pe.size(), item)));
    queue.finish()?;
    pe.world().sum(queue.arrived())
}

#[test]
fn a_panic_on_any_thread_leaves_an_owned_job_running() {
    own("", |job| {
        assert!(std::thread::spawn(|| panic!("an unrelated thread")).join().is_err());
        let failed = job.query(|pe| {
            assert!(pe.rank() != 2, "no sevens");
            count(pe)
        });
        assert_error(&failed.unwrap_err(), ErrorKind::Panic, &["PE 2: panicked: no sevens"]);
        assert_eq!((job.query(count)?, job.failure()), (9000, None));
        job.finish()
    });
}

#[test]
fn a_job_that_one_host_drops_fails_for_the_others() {
    let messages = own("", |job| {
        let first = job.query(count);
        if job.rank() != 2 {
            // The failure may overtake the end of the first query.
            let error = first.and_then(|_| job.query(count)).unwrap_err();
            assert_error(&error, ErrorKind::Misuse, &["PE 2: dropped its job"]);
            assert_eq!(job.query(count), Err(error.clone()));
            assert_eq!((job.failure(), job.finish()), (Some(error.clone()), Err(error)));
        }
        Ok(())
    });
    assert!(messages.iter().all(String::is_empty), "{messages:?}");
}

#[test]
fn a_failure_that_comes_during_finish_kills_no_host() {
    let messages = own("", |job| {
        if job.rank() == 2 {
            std::thread::sleep(Duration::from_millis(200));
        } else {
            assert_error(&job.finish().unwrap_err(), ErrorKind::Misuse, &["PE 2: dropped its job"]);
        }
        Ok(())
    });
    assert!(messages.iter().all(String::is_empty), "{messages:?}");
}

#[test]
fn a_deadlock_comes_back_to_every_host_which_can_then_drop_what_it_kept() {
    own("", |job| {
        let locks = job.query(|pe| pe.alloc_locks(4))?;
        let _kept = job.query(|pe| {
            let (guard, context) = (locks.lock(pe.rank() + 1), pe.world().contexts().private());
            let mut queue = ItemQueue::new(pe.world())?;
            queue.push(0, 1_u8);
            Result::Ok((guard, context, queue))
        })?;
        let stuck = |pe: &Pe| Result::Ok(pe.alloc::<u64>(1)?.wait_until(0, Compare::Equal, 1));
        assert_error(&job.query(stuck).unwrap_err(), ErrorKind::Deadlock, &["wait_until"]);
        assert_eq!(job.failure().map(|failure| failure.kind()), Some(ErrorKind::Deadlock));
        Ok(())
    });
}

#[test]
fn a_global_exit_comes_back_to_every_host() {
    own("", |job| {
        let outcome = job.query(|pe| if pe.rank() == 1 { pe.global_exit(7) } else { count(pe) });
        assert_eq!(outcome.unwrap_err().exit_status(), Some(7));
        Ok(())
    });
}

#[test]
fn a_pe_that_waits_for_its_next_query_is_not_stuck() {
    let messages = own(" --stall-report 1", |job| {
        assert!(
            job.query(|_| Err::<(), _>(Error::new(ErrorKind::Other, "no such vertex"))).is_err()
        );
        if job.rank() == 0 {
            std::thread::sleep(Duration::from_secs(2));
        }
        job.query(|_| Ok::<_, Error>(()))?;
        job.finish()
    });
    assert!(messages.iter().all(String::is_empty), "{messages:?}");
}

/// A host that starts its own processes, as one built on MPI does. Its all-gather goes through files.
fn join_through(folder: &Path, rank: usize) -> Result<Job> {
    let (folder, mut round) = (folder.to_owned(), 0);
    let all_gather = move |own: &[u8], all: &mut [u8]| {
        round += 1;
        let file = |rank: usize| folder.join(format!("{round}-{rank}"));
        fs::write(file(rank), own)?;
        for (peer, part) in all.chunks_mut(own.len()).enumerate() {
            let whole = || fs::read(file(peer)).ok().filter(|bytes| bytes.len() == own.len());
            part.copy_from_slice(&eventually("a peer's record", whole));
        }
        Ok(())
    };
    Job::join_hosted(rank, 3, all_gather, &Settings::from_env()?)
}

#[test]
fn a_dead_pe_comes_back_to_the_other_hosts() {
    if let (Ok(folder), Ok(rank)) = (std::env::var("TEST_FOLDER"), std::env::var("TEST_RANK")) {
        let job = join_through(folder.as_ref(), rank.parse().unwrap()).unwrap();
        assert_eq!(job.query(count), Ok(9000));
        let error = job.query(|pe| if pe.rank() == 1 { std::process::exit(9) } else { count(pe) });
        return assert_error(&error.unwrap_err(), ErrorKind::Launch, &["PE 1: died"]);
    }
    for fabric in ["shm", "ofi"].into_iter().filter(|&it| it == "shm" || has_libfabric()) {
        let (folder, thread) = (tempfile::tempdir().unwrap(), std::thread::current());
        let hosts = ["0", "1", "2"].map(|rank| {
            let mut host = Command::new(std::env::current_exe().unwrap());
            host.args(["--exact", thread.name().unwrap()]).env("WINDROW_FABRIC", fabric);
            Running::start(host.env("TEST_FOLDER", folder.path()).env("TEST_RANK", rank))
        });
        let outcomes = hosts.map(Running::finish);
        assert_eq!(outcomes.each_ref().map(|it| it.status), [0, 9, 0].map(Some), "{outcomes:?}");
    }
}

/// The service example, which answers queries about a small graph on three PEs.
struct Service {
    running: Running,
    replies: usize,
    _folder: tempfile::TempDir,
}

impl Service {
    /// In a PE's process, this runs the service and exits.
    fn start(fabric: &str) -> Self {
        if windrow::launched() {
            // End the line that the test harness has begun. No PE replies before all have joined.
            println!();
            let job = Job::join(&Settings::from_env().unwrap()).unwrap();
            if job.rank() == 0 {
                println!("ready");
            }
            service::serve(job, std::env::var("TEST_GRAPH").unwrap().as_ref()).unwrap();
            std::process::exit(0);
        }
        let folder = tempfile::tempdir().unwrap();
        let graph = folder.path().join("friends.csv");
        fs::write(&graph, "from,to\nAda,Bo\nAda,Cy\nBo,Di\n").unwrap();
        let mut command = relaunch(fabric);
        command.env("TEST_GRAPH", &graph).env("RAYON_NUM_THREADS", "2");
        Self {
            running: Running::start_reading(&mut command, Stdio::piped()),
            replies: 0,
            _folder: folder,
        }
    }

    /// Sends these queries, and checks how each reply ends. The queries must fit in a pipe.
    fn ask(&mut self, dialogue: &[(&[u8], &str)]) {
        let lines = Vec::from_iter(dialogue.iter().flat_map(|(query, _)| [query, &b"\n"[..]]));
        self.running.child.stdin.as_mut().unwrap().write_all(&lines.concat()).unwrap();
        let replies = eventually("the replies", || {
            assert!(self.running.child.try_wait().unwrap().is_none(), "the service has ended");
            let output = self.running.output();
            let lines = output.split_once("ready\n")?.1.lines().skip(self.replies);
            Some(Vec::from_iter(lines.map(String::from)))
                .filter(|lines| lines.len() == dialogue.len() && output.ends_with('\n'))
        });
        self.replies += replies.len();
        for (reply, (_, expected)) in replies.iter().zip(dialogue) {
            assert!(reply.ends_with(expected), "{reply:?} is not {expected:?}");
            assert_eq!(reply.starts_with("error: "), BAD.iter().any(|bad| bad.1 == *expected));
        }
    }

    /// The resident bytes of all PEs, without the pages of files.
    fn memory(&self) -> usize {
        let of_pe = |pid: Pid| {
            let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap();
            let field = |name| status.split_once(name).unwrap().1.split_whitespace().next();
            let bytes = |name| field(name).unwrap().parse::<usize>().unwrap() << 10;
            bytes("RssAnon:") + bytes("RssShmem:")
        };
        let pes = self.running.children();
        assert_eq!(pes.len(), 3);
        pes.into_iter().map(of_pe).sum()
    }

    fn stop(mut self) {
        self.running.child.stdin.take();
        let outcome = self.running.finish();
        assert_eq!((outcome.status, outcome.err.as_str()), (Some(0), ""));
    }
}

const GOOD: [(&[u8], &str); 5] = [
    (b"reach Ada", "4 vertices within 2 edges"),
    (b"hubs 1", "2 vertices"),
    (b"neighbour Ada 1", "Cy"),
    (b"label 3", "Di"),
    (b"reach Bo", "2 vertices within 1 edges"),
];
const BAD: [(&[u8], &str); 6] = [
    (b"reach Eve", "there is no vertex \"Eve\""),
    (b"hubs many", "cannot understand \"many\""),
    (b"neighbour Bo 1", "the vertex has 1 neighbours"),
    (b"label 4", "a layout of 4 has no index 4"),
    (b"", "cannot understand \"\""),
    (b"\xff", "cannot understand \"\u{fffd}\""),
];

#[test]
fn the_service_survives_bad_queries_and_its_memory_stays_flat() {
    let query = |n: usize| if n % 10 == 9 { BAD[n / 10 % 6] } else { GOOD[n % 7 % 5] };
    let dialogue = Vec::from_iter((0..250).map(query));
    for fabric in fabrics() {
        // A query over the network takes far longer.
        let (mut service, rounds) =
            (Service::start(fabric), if fabric.ends_with("shm") { 8 } else { 2 });
        service.ask(&dialogue);
        let early = service.memory();
        (1..rounds).for_each(|_| service.ask(&dialogue));
        let late = service.memory();
        assert!(late < early + (512 << 10), "{fabric}: {early} bytes grew to {late}");
        service.stop();
    }
}

const ABORTING_PROGRAM: &str = r#"
fn misuse(pe: &windrow::Pe) -> windrow::Result<()> {
    pe.alloc::<u8>(1).map(|array| array.put(0, 5, 0))
}

fn main() -> windrow::Result<()> {
    let refusal = windrow::Error::new(windrow::ErrorKind::Other, "out of coffee");
    match std::env::args().nth(1).unwrap().as_str() {
        "run" => windrow::run(misuse),
        "threads" => windrow::run_threads(3, misuse).map(drop),
        _ => {
            let job = windrow::Job::join(&Default::default())?;
            assert!(job.query(|_| Err::<(), _>(refusal)).is_err());
            // A build that can unwind would cut this loop short. This build must let the loop end.
            let polled = job.query(|pe| {
                let mut queue = windrow::queue::ItemQueue::<u8>::new(pe.world())?;
                let mut conveyor = windrow::Conveyor::<u8>::new(pe.world())?;
                conveyor.begin()?;
                pe.fail_query(&"out of tea");
                for _ in 0..150 {
                    queue.progress();
                    conveyor.advance(false);
                    std::thread::sleep(std::time::Duration::from_millis(8));
                }
                queue.finish()
            });
            assert!(polled.unwrap_err().to_string().ends_with("out of tea"));
            job.query(misuse)
        }
    }
}
"#;

#[test]
fn a_misuse_has_its_message_in_a_build_that_cannot_unwind() {
    let (root, folder) =
        (env!("CARGO_MANIFEST_DIR"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("aborting"));
    let manifest = format!(
        "package = {{ name = 'aborting', edition = '2024' }}\n\
         workspace = {{}}\n\
         dependencies.windrow = {{ path = '{root}', default-features = false }}\n\
         profile.dev = {{ panic = 'abort', debug = false }}\n"
    );
    fs::create_dir_all(folder.join("src")).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.join("src/main.rs"), ABORTING_PROGRAM).unwrap();
    fs::copy(Path::new(root).join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let mut build = Command::new(env!("CARGO"));
    let built = build
        .args(["build", "--offline", "--target-dir=target"])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    for entry in ["run", "threads", "job"] {
        let outcome = Running::start(Command::new(folder.join("target/debug/aborting")).arg(entry));
        outcome.finish().assert_failure(1, &["error: PE ", "index 5", "src/main.rs:3"]);
    }
}
