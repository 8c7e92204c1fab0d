//! Namespaces in which a launcher and its job can reach nothing outside, and leave nothing behind.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::Pid;

use crate::command::{Outcome, Running, WINDROW, eventually, skipped};

/// The words of a job that would run for hours.
pub const LONG_JOB: &str = "histogram -n 10K --repeat 1G";
/// A message races with the launcher's ending of the job, so one run proves little.
pub const ROUNDS: usize = 10;

const UNSHARE: &str = "--user --map-root-user --net --mount --pid --fork --kill-child --mount-proc";
const PREPARE: &str =
    "mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /dev/shm; ip link set lo up; echo ready";

/// User, network, mount and process namespaces, with only loopback up.
pub struct Sandbox {
    /// Its child is process 1 inside, and ends when its input closes, even if the test was killed.
    /// The kernel then ends all that is left inside.
    keeper: Child,
    /// One at a time: PEs poll, so jobs side by side starve each other, and could seem silent.
    _turn: MutexGuard<'static, ()>,
}

/// `ip` and `nft` may be in folders that only root has on its path.
fn search_path() -> String {
    format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default())
}

fn tool(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", search_path());
    command
}

fn unshare(script: &str) -> Command {
    let mut command = tool("unshare");
    command.args(UNSHARE.split(' ')).args(["sh", "-ec", script]);
    command
}

/// What is missing for a sandbox with these tools in it.
fn obstacle(tools: &[&str]) -> Option<String> {
    let path = search_path();
    let has = |name| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
    if let Some(name) = ["unshare", "nsenter", "ip"].iter().chain(tools).find(|&name| !has(name)) {
        return Some(name.to_string());
    }
    let trial = Running::start(&mut unshare(PREPARE)).finish();
    (trial.status != Some(0)).then(|| format!("support for namespaces ({})", trial.err.trim()))
}

/// The processor time of a process, in user mode and in the kernel, in clock ticks.
fn ticks(pid: Pid) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum()
}

impl Sandbox {
    /// Without these tools or without user namespaces a test is skipped, except under CI.
    pub fn new(tools: &[&str]) -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(obstacle) = obstacle(tools) {
            skipped(&obstacle);
            return None;
        }
        let mut keeper = unshare(&format!("{PREPARE}; exec cat"));
        let keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut sandbox = Self { keeper, _turn: turn };
        let mut lines = BufReader::new(sandbox.keeper.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "ready");
        Some(sandbox)
    }

    fn process_namespace(&self) -> String {
        format!("/proc/{}/ns/pid_for_children", self.keeper.id())
    }

    /// A command that runs inside.
    pub fn command(&self, program: &str) -> Command {
        let mut command = tool("nsenter");
        command.args(["--target", &self.keeper.id().to_string()]);
        command.args(["--user", "--preserve-credentials", "--net", "--mount"]);
        command.arg(format!("--pid={}", self.process_namespace())).arg(program);
        command.env("TMPDIR", "/run");
        command
    }

    /// The processes inside that run `windrow`, each with its folder in /proc. The dead run
    /// nothing.
    fn pes(&self) -> Vec<(Pid, PathBuf)> {
        let inside = fs::read_link(self.process_namespace()).unwrap();
        let windrow = fs::canonicalize(WINDROW).unwrap();
        let pe = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let link = |name| fs::read_link(entry.path().join(name)).ok();
            (link("ns/pid")? == inside && link("exe")? == windrow).then(|| (pid, entry.path()))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(pe).collect()
    }

    /// Waits until `count` PEs are at work in a job, and returns them by rank.
    pub fn joined(&self, count: usize) -> Vec<Pid> {
        let joined = |(pid, folder): (Pid, PathBuf)| {
            // One thread watches the launcher. The second starts once a PE knows its neighbours.
            let threads = fs::read_dir(folder.join("task")).ok()?.flatten();
            let names = threads.filter_map(|it| fs::read_to_string(it.path().join("comm")).ok());
            names.filter(|name| name.starts_with("windrow ")).nth(1)?;
            let variables = fs::read(folder.join("environ")).ok()?;
            let rank = String::from_utf8_lossy(&variables).split('\0').find_map(|variable| {
                let rank = variable.strip_prefix("PMI_RANK=");
                rank.or(variable.strip_prefix("PMIX_RANK="))?.parse::<usize>().ok()
            })?;
            Some((rank, pid))
        };
        let mut pes = eventually("the PEs have joined", || {
            Some(Vec::from_iter(self.pes().into_iter().filter_map(joined)))
                .filter(|pes| pes.len() == count)
        });
        pes.sort_by_key(|&(rank, _)| rank);
        // A PE that still waits for the launcher is asleep, so one that uses time is past that.
        let start = ticks(pes[0].1);
        eventually("the PEs are at work", || (ticks(pes[0].1) >= start + 5).then_some(()));
        pes.into_iter().map(|(_, pid)| pid).collect()
    }

    /// Waits for a job to fail and for all its PEs to go. Returns what it printed.
    #[track_caller]
    pub fn failure_of(&self, job: Running) -> Outcome {
        let outcome = job.finish();
        assert!(outcome.status.is_some_and(|status| status != 0), "{outcome:?}");
        eventually("every PE is gone", || self.pes().is_empty().then_some(()));
        outcome
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.keeper.wait();
    }
}

/// What Windrow printed to standard error, without what the launcher added.
pub fn messages(outcome: &Outcome) -> Vec<&str> {
    outcome.err.lines().filter(|line| line.starts_with("error: ")).collect()
}

/// Checks that Windrow printed one message, with all these words.
#[track_caller]
pub fn assert_one_message(outcome: &Outcome, words: &[&str]) {
    let [message] = messages(outcome)[..] else { panic!("not one message in {outcome:?}") };
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} in {outcome:?}");
}
