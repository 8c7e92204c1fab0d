//! A job that meets a limit of its processes either runs, or ends with one message that names the limit.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::command::{Outcome, Running, WINDROW, has_libfabric, has_program};

const KERNEL: &str = "histogram --mode conveyor -n 100 -T 10 --repeat 1";

fn limited(limit: &str, program: &Path, words: &str) -> Command {
    let mut command = Command::new("prlimit");
    command.arg(limit).arg(program).args(words.split(' '));
    command
}

/// Returns whether the job ran.
#[track_caller]
fn runs_or_names(outcome: &Outcome, limit: &str) -> bool {
    if outcome.status != Some(0) {
        outcome.assert_failure(1, &[limit]);
    }
    outcome.status == Some(0)
}

#[test]
fn the_limit_on_open_files_is_named_at_whichever_step_it_is_met() {
    if !has_libfabric() || !has_program("prlimit") {
        return;
    }
    // Only the PEs have the limit, or their launcher would be the first to meet it.
    let runs = |most: usize, provider: &str| {
        let options = format!("--fabric ofi --provider {provider} --tools trace");
        let words = format!("run -n 4 prlimit --nofile={most} {{}} {KERNEL} {options}");
        let folder = tempfile::tempdir().unwrap();
        let mut job = crate::command::command(&words, &[Path::new(WINDROW)]);
        let outcome = Running::start(job.current_dir(&folder)).finish();
        runs_or_names(&outcome, &format!("`ulimit -n` is {most}"))
    };
    for (provider, least) in [("net", 5), ("sockets", 16)] {
        assert!((least..64).find(|&most| runs(most, provider)) > Some(least + 2), "{provider}");
    }
}

#[test]
fn a_job_whose_connections_pass_the_limit_on_open_files_names_the_limit() {
    if has_libfabric() && has_program("prlimit") {
        let words = format!("{KERNEL} --pes 8 --fabric ofi --hops 1");
        let outcome = Running::start(&mut limited("--nofile=24", Path::new(WINDROW), &words));
        outcome.finish().assert_failure(1, &["`ulimit -n` is 24"]);
    }
}

#[test]
fn a_pe_that_cannot_accept_a_connection_says_so_and_is_not_taken_for_dead() {
    if !has_libfabric() {
        return;
    }
    for options in ["-n 3 --fabric ofi", "-n 3 --fabric ofi --progress off"] {
        let outcome = crate::processes::launch_with(options, |pe| {
            use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
            let word = pe.alloc::<u64>(1)?;
            if pe.rank() == 2 {
                let limit = Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) };
                setrlimit(Resource::Nofile, limit).unwrap();
                std::iter::from_fn(|| fs::File::open("/dev/null").ok()).for_each(std::mem::forget);
            }
            pe.world().barrier()?;
            // So far PE 1 and PE 2 have spoken only with PE 0.
            if pe.rank() == 1 {
                word.get(2, 0);
            }
            pe.world().barrier()
        });
        outcome.assert_failure(1, &["PE 2: cannot accept a connection", "`ulimit -n` is 64"]);
    }
}

#[test]
fn a_launcher_names_its_own_limit_on_open_files() {
    if has_program("prlimit") {
        let mut job = limited("--nofile=12", Path::new(WINDROW), &format!("{KERNEL} --pes 16"));
        Running::start(&mut job).finish().assert_failure(1, &["cannot start", "`ulimit -n` is 12"]);
    }
}

#[test]
fn the_limit_on_processes_and_threads_is_named_at_whichever_step_it_is_met() {
    if !has_libfabric() || !has_program("prlimit") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("windrow");
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    // `cp` keeps the copy's descriptor out of the children that other tests start meanwhile.
    assert!(Command::new("cp").arg(WINDROW).arg(&program).status().unwrap().success());
    let runs = |most: usize| {
        // This provider starts threads of its own.
        let words = format!("{KERNEL} --pes 2 --fabric ofi --provider sockets --tools sample");
        let mut job = limited(&format!("--nproc={most}"), &program, &words);
        // The limit does not bind root. Another user's own processes count, and may leave no room.
        if rustix::process::getuid().is_root() {
            job.uid(2_000_000 + std::process::id());
        }
        let outcome = Running::start(job.current_dir(&folder)).finish();
        runs_or_names(&outcome, &format!("`ulimit -u` is {most}"))
    };
    assert!((1..16).find(|&most| runs(most)).is_none_or(|enough| enough > 3));
}

#[test]
fn a_signal_that_a_limit_sends_is_explained() {
    for (signal, status, limit) in [("XFSZ", 153, "`ulimit -f`"), ("XCPU", 152, "`ulimit -t`")] {
        let script = format!("ulimit -c 0; kill -{signal} $$");
        crate::command::windrow("run -n 1 sh -c {}", &[Path::new(&script)])
            .assert_failure(status, &["PE 0 was killed", limit]);
    }
}
