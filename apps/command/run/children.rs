//! Starts, binds, reaps and kills the processes of a job.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::io::FdFlags;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use rustix::thread::{CpuSet, sched_setaffinity};
use windrow::tools::AtomicFile;

/// How long the processes that remove a dead PE's unfinished files may run before they are killed.
const REMOVAL_TIME: Duration = Duration::from_secs(2);

/// The PEs' processes. Dropping this kills those that are left, and all that they started.
pub struct Children {
    /// By rank; `None` once reaped.
    pids: Vec<Option<Pid>>,
    pes: usize,
    /// By rank, each PE's hardware threads; empty if PEs are not bound.
    shares: Vec<Vec<usize>>,
    /// Whether the job succeeded. If so, processes that the PEs left running are not killed.
    pub finished: bool,
}

impl Children {
    pub fn new(pes: usize, bind: bool) -> io::Result<Self> {
        // A PE's orphans become children of this process, which can then find and kill them.
        process::set_child_subreaper(Some(process::getpid()))?;
        let shares = if bind { windrow::core_shares(pes) } else { Vec::new() };
        Ok(Self { pids: Vec::new(), pes, shares, finished: false })
    }

    /// Starts the next PE, and returns this end of its connection.
    pub fn spawn(&mut self, command: &mut Command) -> io::Result<UnixStream> {
        let (rank, (ours, theirs)) = (self.pids.len(), UnixStream::pair()?);
        let (is_bound, mut share) = (!self.shares.is_empty(), CpuSet::new());
        self.shares.get(rank).into_iter().flatten().for_each(|&thread| share.set(thread));
        command
            .env("PMI_FD", theirs.as_raw_fd().to_string())
            // The variable was meant for a launcher around this one.
            .env_remove("WINDROW_LAUNCHER")
            .env("PMI_JOBID", "windrow")
            .env("PMI_RANK", rank.to_string())
            .env("PMI_SIZE", self.pes.to_string())
            .stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() });
        let launcher = process::getpid();
        let prepare = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(launcher) {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            if is_bound {
                sched_setaffinity(None, &share)?;
            }
            Ok(rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?)
        };
        #[allow(unsafe_code)]
        // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        self.pids.push(Some(Pid::from_child(&child)));
        Ok(ours)
    }

    /// Reaps one PE that has ended, and returns its rank and status.
    pub fn reap(&mut self) -> Option<(usize, WaitStatus)> {
        loop {
            let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
            if let Some(rank) = self.pids.iter().position(|&own| own == Some(pid)) {
                self.pids[rank] = None;
                return Some((rank, status));
            }
        }
    }

    pub fn all_reaped(&self) -> bool {
        self.pids.iter().all(Option::is_none)
    }
}

fn is_remover(pid: Pid) -> bool {
    let words = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    words.split(|&byte| byte == 0).next() == Some(AtomicFile::REMOVER.as_bytes())
}

impl Drop for Children {
    fn drop(&mut self) {
        let mut doomed: Vec<Pid> = self.pids.iter().flatten().copied().collect();
        let mut first_spared = None;
        while !self.finished {
            let spare = |pid: &mut Pid| {
                is_remover(*pid)
                    && first_spared.get_or_insert_with(Instant::now).elapsed() < REMOVAL_TIME
            };
            if doomed.extract_if(.., spare).count() > 0 {
                std::thread::sleep(Duration::from_millis(1));
            }
            // A child cannot be mistaken for another process: its id is its own until it is reaped.
            doomed.retain(|&pid| process::kill_process(pid, Signal::KILL).is_ok());
            for &pid in &doomed {
                let _ =
                    rustix::io::retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty()));
            }
            let orphans = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
            doomed =
                orphans.split(' ').filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect();
            doomed.retain(|&pid| process::test_kill_process(pid).is_ok());
            self.finished = doomed.is_empty();
        }
    }
}
