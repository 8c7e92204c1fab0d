//! Jobs on one machine under the launchers of MPICH and Open MPI, which Windrow detects by itself.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Barrier, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::command::{Outcome, Running, WINDROW, eventually, has_libfabric, skipped};
use crate::sandbox::{LONG_JOB, ROUNDS, Sandbox, assert_one_message, messages};

/// A program and its options.
pub type Launcher = &'static [&'static str];

pub const HYDRA: Launcher = &["mpiexec.hydra"];
/// In a sandbox every user is root, and the machine may have fewer than three cores.
pub const OPEN_MPI: Launcher = &["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"];

/// How long a slow launcher leaves a PE's output unread.
const LATE: Duration = Duration::from_millis(400);

fn start(sandbox: &Sandbox, launcher: Launcher, words: &str) -> Running {
    let mut command = sandbox.command(launcher[0]);
    Running::start(command.args(&launcher[1..]).args(["-n", "3", WINDROW]).args(words.split(' ')))
}

fn verify(launcher: Launcher, options: &str, fabric: &str) {
    verify_behind(launcher, &[], options, fabric);
}

/// Each PE is started through the words of `wrapper`.
fn verify_behind(launcher: Launcher, wrapper: &[&str], options: &str, fabric: &str) {
    let Some(sandbox) = Sandbox::new(&launcher[..1]) else { return };
    let mut command = sandbox.command(launcher[0]);
    command.args(&launcher[1..]).args(["-n", "3"]).args(wrapper).arg(WINDROW);
    let words = format!("histogram -n 1K --repeat 1 --json{options}");
    let rows = Running::start(command.args(words.split(' '))).finish().rows();
    assert_eq!(rows.len(), 4, "{rows:?}");
    for row in rows {
        assert!(row["verified"] == true && row["pes"] == 3 && row["fabric"] == fabric, "{row}");
    }
}

fn kill_a_pe(launcher: Launcher) {
    let Some(sandbox) = Sandbox::new(&launcher[..1]) else { return };
    // Fewer rounds, as Open MPI may take a second over each.
    for victim in [0, 1, 2, 0, 1, 2] {
        let job = start(&sandbox, launcher, LONG_JOB);
        kill_process(sandbox.joined(3)[victim], Signal::KILL).unwrap();
        assert_named(launcher, &sandbox.failure_of(job), victim);
    }
}

/// A field of the `status` file in a folder of `/proc`.
fn status(folder: &Path, label: &str) -> Option<String> {
    let text = std::fs::read_to_string(folder.join("status")).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(label)?.trim().into()))
}

fn folder_of(pid: Pid) -> PathBuf {
    format!("/proc/{}", pid.as_raw_pid()).into()
}

fn stop(pid: Pid) {
    kill_process(pid, Signal::STOP).unwrap();
    eventually("all its threads stop", || {
        let mut threads = std::fs::read_dir(folder_of(pid).join("task")).unwrap().flatten();
        threads.try_for_each(|it| status(&it.path(), "State:")?.starts_with('T').then_some(()))
    });
}

fn unread(pipe: &File) -> usize {
    rustix::io::ioctl_fionread(pipe).unwrap() as usize
}

/// PE 0 watches PE 1, and dies after it without a word. The launcher is held until PE 2 has spoken.
fn kill_a_pe_and_its_watcher(launcher: Launcher) {
    let Some(sandbox) = Sandbox::new(&launcher[..1]) else { return };
    let job = start(&sandbox, launcher, LONG_JOB);
    let pes = sandbox.joined(3);
    let parent = status(&folder_of(pes[1]), "PPid:").and_then(|it| Pid::from_raw(it.parse().ok()?));
    let parent = parent.unwrap();
    stop(parent);
    stop(pes[0]);
    let errors = File::options().write(true).open(folder_of(pes[2]).join("fd/2")).unwrap();
    for pid in [pes[1], pes[0]] {
        kill_process(pid, Signal::KILL).unwrap();
        eventually("a PE ends", || folder_of(pid).join("exe").read_link().err());
    }
    eventually("PE 2 speaks", || (unread(&errors) > 0).then_some(()));
    drop(errors);
    std::thread::sleep(LATE);
    // `nsenter` stops when its child does, and wakes it when it is woken itself.
    kill_process(Pid::from_child(&job.child), Signal::CONT).unwrap();
    let _ = kill_process(parent, Signal::CONT);
    assert_named(launcher, &sandbox.failure_of(job), 1);
}

#[track_caller]
fn assert_named(launcher: Launcher, outcome: &Outcome, victim: usize) {
    // Hydra may kill the other PEs before any can speak, and then gives its own account.
    if launcher[0] == "mpiexec.hydra" && messages(outcome).is_empty() {
        assert!(outcome.out.contains("BAD TERMINATION"), "{outcome:?}");
    } else {
        assert_one_message(outcome, &[&format!("PE {victim}"), "died"]);
    }
}

fn miss_a_file(launcher: Launcher) {
    let Some(sandbox) = Sandbox::new(&launcher[..1]) else { return };
    for _ in 0..ROUNDS {
        let job = start(&sandbox, launcher, "histogram -f /no/such.mtx");
        assert_one_message(&sandbox.failure_of(job), &["/no/such.mtx", "No such file"]);
    }
}

/// The PEs are this test binary, running only the calling test.
fn exit_globally(launcher: Launcher) {
    if windrow::launched() {
        let status = std::env::var("STATUS").unwrap().parse().unwrap();
        windrow::run(
            |pe| if pe.rank() == 1 { pe.global_exit(status) } else { pe.world().barrier() },
        )
        .unwrap();
        unreachable!("every PE has ended");
    }
    let Some(sandbox) = Sandbox::new(&launcher[..1]) else { return };
    for status in [0, 7] {
        let mut command = sandbox.command(launcher[0]);
        command.args(&launcher[1..]).args(["-n", "3"]).arg(std::env::current_exe().unwrap());
        command
            .args(["--exact", std::thread::current().name().unwrap()])
            .env("STATUS", status.to_string());
        let outcome = Running::start(&mut command).finish();
        assert!(outcome.status == Some(status) && messages(&outcome).is_empty(), "{outcome:?}");
    }
}

/// Serves PMI to one PE of two, and tells PE 1 late of each barrier. It fails if the PE goes while
/// it waits for an answer.
fn serve_late(
    rank: usize,
    socket: UnixStream,
    store: &Mutex<HashMap<String, String>>,
    all: &Barrier,
) {
    for line in BufReader::new(&socket).lines().map_while(Result::ok) {
        let fields: HashMap<_, _> = line.split(' ').filter_map(|it| it.split_once('=')).collect();
        let mut value = String::new();
        match fields["cmd"] {
            "abort" => return,
            "put" => _ = store.lock().unwrap().insert(fields["key"].into(), fields["value"].into()),
            "get" => value = store.lock().unwrap()[fields["key"]].clone(),
            "barrier_in" => {
                all.wait();
                std::thread::sleep(Duration::from_millis(200) * rank as u32);
            }
            _ => {}
        }
        let answer = format!("cmd=answer rc=0 kvsname=late value={value}\n");
        (&socket).write_all(answer.as_bytes()).expect("the PE awaits its answer");
    }
}

/// Starts two PEs, each with its server. A command ends in this binary, to run the calling test.
fn start_served(command: impl Fn(usize) -> Command) -> [(Running, JoinHandle<()>); 2] {
    let common = Arc::new((Mutex::default(), Barrier::new(2)));
    [0, 1].map(|rank| {
        let ((own, theirs), common) = (UnixStream::pair().unwrap(), common.clone());
        let mut command = command(rank);
        command.args(["--exact", std::thread::current().name().unwrap()]);
        command.envs([("PMI_FD", "0"), ("PMI_SIZE", "2"), ("PMI_RANK", &rank.to_string())]);
        let pe = Running::start_reading(&mut command, OwnedFd::from(theirs));
        (pe, std::thread::spawn(move || serve_late(rank, own, &common.0, &common.1)))
    })
}

/// Hydra gives up, with a status of its own, if it cannot answer a PE.
#[test]
fn a_global_exit_waits_until_the_launcher_has_answered_every_pe() {
    if windrow::launched() {
        windrow::run(|pe| if pe.rank() == 0 { pe.global_exit(7) } else { pe.world().barrier() })
            .unwrap();
        unreachable!("every PE has ended");
    }
    for fabric in ["shm", "ofi"].into_iter().filter(|&it| it == "shm" || has_libfabric()) {
        let command = |_| {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.env("WINDROW_FABRIC", fabric);
            command
        };
        for (pe, server) in start_served(command) {
            let outcome = pe.finish();
            assert!(outcome.status == Some(7) && messages(&outcome).is_empty(), "{outcome:?}");
            server.join().unwrap();
        }
    }
}

/// Hydra drops what it has not read when a PE asks it to end the job. A launcher that never
/// reads only delays that.
#[test]
fn the_launcher_is_given_time_to_read_a_pes_last_words() {
    let words = "x".repeat(1000);
    if windrow::launched() {
        windrow::run(|pe| match (std::env::var("END").unwrap().as_str(), pe.rank()) {
            ("panic", _) => panic!("{words}"),
            ("exit", 0) => {
                std::io::stdout().write_all(words.as_bytes()).map(|()| pe.global_exit(1))?
            }
            _ => pe.world().barrier(),
        })
        .unwrap();
        unreachable!("every PE has ended");
    }
    for (end, stream, reads) in [("panic", 2, true), ("exit", 1, true), ("panic", 2, false)] {
        let folder = tempfile::tempdir().unwrap();
        let path = |rank: usize| folder.path().join(rank.to_string());
        let pipes = [0, 1].map(|rank| {
            rustix::fs::mkfifoat(rustix::fs::CWD, path(rank), rustix::fs::Mode::RWXU).unwrap();
            File::options().read(true).write(true).open(path(rank)).unwrap()
        });
        let pes = start_served(|rank| {
            let mut command = Command::new("sh");
            command.args(["-c", &format!(r#"exec "$@" {stream}>"$0""#)]).arg(path(rank));
            command.arg(std::env::current_exe().unwrap()).env("END", end);
            command
        });
        let mut pipe =
            eventually("a PE speaks", || pipes.iter().find(|it| unread(it) >= words.len()));
        std::thread::sleep(LATE);
        assert!(pes.iter().all(|(_, server)| !server.is_finished()), "{end}: the job has ended");
        if reads {
            pipe.read_exact(&mut vec![0; unread(pipe)]).unwrap();
        }
        for (pe, _) in pes {
            assert_eq!(pe.finish().status, Some(1));
        }
    }
}

const HYDRA_ON_A_PORT: Launcher = &["mpiexec.hydra", "-pmi-port", "-hosts", "127.0.0.1"];

#[test]
fn pes_join_through_a_port() {
    exit_globally(HYDRA_ON_A_PORT);
    verify(HYDRA_ON_A_PORT, "", "shm");
}

/// The path of Slurm's library, which hydra can serve.
fn libpmi2() -> Option<String> {
    let output = Command::new("cc").arg("-print-file-name=libpmi2.so.0").output();
    let path =
        output.map_or(String::new(), |it| String::from_utf8(it.stdout).unwrap().trim().into());
    (path.starts_with('/') || skipped("libpmi2")).then_some(path)
}

#[test]
fn pes_join_through_libpmi2_under_crays_variables() {
    let Some(real) = libpmi2() else { return };
    let (folder, mut compile) = (tempfile::tempdir().unwrap(), Command::new("cc"));
    compile.args(["-shared", "-fPIC", &format!("-DREAL={real:?}")]);
    compile.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/cray_pmi2.c"));
    assert!(compile.arg("-o").arg(folder.path().join("libpmi2.so.0")).status().unwrap().success());
    let script =
        r#"exec env -u PMI_FD PALS_FD=$PMI_FD PALS_RANKID=$PMI_RANK LD_LIBRARY_PATH="$0" "$@""#;
    let wrapper = ["sh", "-c", script, folder.path().to_str().unwrap()];
    verify_behind(HYDRA, &wrapper, "", "shm");
    verify_behind(HYDRA, &[&["env", "MPI_IS_FIRST=1"], &wrapper[..]].concat(), "", "shm");
    // Rank 0 learns of its peers only from the library.
    let sizeless = [&wrapper[..], &["env", "-u", "PMI_SIZE"]].concat();
    verify_behind(HYDRA, &sizeless, "", "shm");
    if has_libfabric() {
        verify_behind(HYDRA, &wrapper, " --fabric ofi", "ofi");
    }
}

#[test]
fn a_program_that_has_libpmi2_runs_and_fails_as_any_other() {
    if libpmi2().is_some() {
        const PRELOADING: Launcher = &["mpiexec.hydra", "-genv", "LD_PRELOAD", "libpmi2.so.0"];
        verify(PRELOADING, "", "shm");
        miss_a_file(PRELOADING);
        verify_behind(&[WINDROW, "run"], &["env", "LD_PRELOAD=libpmi2.so.0"], "", "shm");
    }
}

#[test]
fn one_of_several_processes_never_runs_alone() {
    let run = |variables: &str| {
        let mut command = crate::command::command("histogram -n 1K --repeat 1 --pes 2 --json", &[]);
        Running::start(command.envs(variables.split(' ').filter_map(|it| it.split_once('='))))
            .finish()
    };
    // Without a launcher, Slurm's library offers a job of one process.
    let cause = if libpmi2().is_some() { "libpmi2 finds no launcher" } else { "libpmi2.so.0" };
    for (variables, advice) in [
        ("PALS_RANKID=0 PMI_RANK=0 PMI_SIZE=2", "--pmi=pmix"),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=2", "--pmi=pmix"),
        ("PALS_RANKID=1 SLURM_STEP_NUM_TASKS=1", "--pmi=pmix"),
        ("PALS_RANKID=1 PMI_SIZE=1", "--pmi=pmix"),
        ("PMI_RANK=1", "PMI_FD"),
        ("ALPS_APP_PE=1", "libpmi2.so.0"),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2", "--mpi=pmi2"),
        ("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2", "-o pmi=simple"),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2", "PMIX_"),
        ("JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=2", "PMIX_"),
        ("MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=2", "mpiexec.hydra"),
        ("PMI_RANK=1 PMI_SIZE=2", "PMI_FD"),
    ] {
        run(variables).assert_failure(1, &["no way to meet", cause, advice, OPT_OUT]);
    }
    // A batch script, and the only task of a launcher, start PEs of their own.
    for variables in [
        "SLURM_PROCID=0 SLURM_NTASKS=8",
        "SLURM_PROCID=1",
        "FLUX_JOB_SIZE=4",
        "PALS_RANKID=0 PMI_RANK=0 PMI_SIZE=1",
        "PALS_RANKID=0 PALS_LOCAL_SIZE=1",
        "ALPS_APP_PE=0",
    ] {
        assert_eq!(run(variables).rows()[0]["pes"], 2, "{variables}");
    }
}

const OPT_OUT: &str = "WINDROW_LAUNCHER=none";

#[test]
fn a_process_that_ignores_its_launcher_runs_a_job_of_its_own() {
    for launcher in [HYDRA, OPEN_MPI, &[WINDROW, "run"]] {
        let Some(sandbox) = Sandbox::new(&launcher[..1]) else { continue };
        let mut command = sandbox.command(launcher[0]);
        command.args(&launcher[1..]).args(["-n", "2", "env", OPT_OUT, WINDROW]);
        command.args("histogram -n 1K --repeat 1 --mode conveyor --pes 3 --json".split(' '));
        let outcome = Running::start(&mut command).finish();
        let jobs = outcome.out.matches(r#""pes":3"#).count();
        assert_eq!((outcome.status, jobs), (Some(0), 2), "{outcome:?}");
    }
}

#[test]
fn pes_of_windrow_run_in_network_namespaces_of_their_own_share_memory() {
    verify_behind(&[WINDROW, "run"], &["unshare", "--net"], "", "shm");
}

/// Only root can start a process as another user, and a sandbox has only one user.
#[test]
fn a_pe_of_root_shares_the_memory_of_another_users_pe() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: the test needs root");
    }
    let script = r#"[ $PMI_RANK != 0 ] || exec setpriv --reuid 65534 "$@"; exec "$@""#;
    let mut command = Command::new(WINDROW);
    command.args(["run", "-n", "2", "sh", "-c", script, "sh", WINDROW]);
    command.args("histogram -n 1K --repeat 1 --mode conveyor --json".split(' '));
    let row = Running::start(&mut command).finish().rows().remove(0);
    assert!(row["verified"] == true && row["pes"] == 2 && row["fabric"] == "shm", "{row}");
}

#[test]
fn pes_in_user_namespaces_of_their_own_share_memory() {
    for launcher in [HYDRA, &[WINDROW, "run"]] {
        verify_behind(launcher, &["unshare", "--user", "--map-root-user"], "", "shm");
    }
}

#[test]
fn pes_in_process_namespaces_of_their_own_use_the_network() {
    if has_libfabric() {
        let wrapper = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"];
        verify_behind(HYDRA, &wrapper, " --interface lo", "shm+ofi");
    }
}

#[test]
fn a_wait_for_a_rank_that_never_joins_is_reported() {
    let Some(sandbox) = Sandbox::new(HYDRA) else { return };
    let (mut command, script) =
        (sandbox.command(HYDRA[0]), r#"[ $PMI_RANK = 1 ] || exec "$@" 2>&1"#);
    command.args(["-n", "2", "sh", "-c", script, "sh", WINDROW, "histogram"]);
    let job = Running::start(command.env("WINDROW_STALL_REPORT", "1"));
    let report = "PE 0 has been stuck for 1 s: it waits for all PEs to join";
    eventually("PE 0 reports the stall", || job.output().contains(report).then_some(()));
}

macro_rules! under {
    ($name:ident, $launcher:expr) => {
        mod $name {
            use super::*;

            #[test]
            fn a_kernel_verifies_on_shared_memory() {
                verify($launcher, "", "shm");
            }

            #[test]
            fn a_kernel_verifies_on_libfabric() {
                if has_libfabric() {
                    verify($launcher, " --fabric ofi", "ofi");
                }
            }

            #[test]
            fn a_killed_pe_ends_the_job_and_is_named() {
                kill_a_pe($launcher);
            }

            #[test]
            fn a_killed_pe_is_named_though_its_watcher_dies_too() {
                kill_a_pe_and_its_watcher($launcher);
            }

            #[test]
            fn a_global_exit_ends_the_job_with_its_status() {
                exit_globally($launcher);
            }

            #[test]
            fn an_error_on_every_pe_is_reported_once() {
                miss_a_file($launcher);
            }
        }
    };
}

under!(hydra, HYDRA);
under!(open_mpi, OPEN_MPI);
