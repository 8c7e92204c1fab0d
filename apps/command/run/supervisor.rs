//! Watches a job from start to end, and chooses the one message to print if the job fails.

use std::io;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, WaitStatus, getrlimit, setrlimit};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGXCPU, SIGXFSZ};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use signal_hook::low_level::signal_name;
use windrow::ulimit;

use super::children::Children;
use super::server::{Server, Stage};
use crate::failure::Failure;

type Signals = SignalDelivery<UnixStream, SignalOnly>;

/// Runs `command` once for each PE, and fails with the status of the first PE that fails.
pub fn supervise(pes: usize, bind: bool, command: impl Fn() -> Command) -> Result<(), Failure> {
    let broken = |cause: io::Error| {
        Failure::new(1, format!("cannot supervise the job: {}", ulimit::describe(&cause)))
    };
    let mut signals = listen().map_err(broken)?;
    make_room_for_sockets(pes);
    let (mut server, mut children) = (Server::default(), Children::new(pes, bind).map_err(broken)?);
    for rank in 0..pes {
        check(&mut signals, pes)?;
        let mut command = command();
        children.spawn(&mut command).and_then(|socket| server.add(socket)).map_err(|cause| {
            let (program, cause) = (command.get_program().display(), ulimit::spawn_error(cause));
            Failure::new(1, format!("cannot start {program} as PE {rank}: {cause}"))
        })?;
    }

    // `absent` is a PE that exited without joining. `late_failure` is a failure that is reported
    // only after the other PEs have ended.
    let (mut absent, mut late_failure) = (None, None);
    loop {
        while let Some((rank, status)) = children.reap() {
            // Check signals first, since Ctrl-C kills the PEs too. A dead PE's error message may
            // still be in its socket.
            check(&mut signals, pes)?;
            server.serve(rank)?;
            match (server.stage(rank), status.exit_status()) {
                (Stage::Silent, Some(0)) => absent = absent.or(Some(rank)),
                (Stage::Finalized, Some(0)) => {}
                (Stage::Finalized, Some(_)) => {
                    late_failure = late_failure.or(Some(death(rank, status)))
                }
                _ => return Err(death(rank, status)),
            }
        }
        if let (Some(absent), Some(waiter)) = (absent, server.waiter()) {
            let message =
                format!("PE {absent} exited without joining the job, and PE {waiter} waits for it");
            return Err(Failure::new(1, message));
        }
        if children.all_reaped() {
            children.finished = late_failure.is_none();
            return late_failure.map_or(Ok(()), Err);
        }
        for rank in wait(&signals, &server).map_err(broken)? {
            server.serve(rank)?;
        }
        check(&mut signals, pes)?;
    }
}

fn listen() -> io::Result<Signals> {
    // Under nohup a hang-up is ignored, and a handler would undo that for the PEs too.
    let status = std::fs::read_to_string("/proc/self/status")?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    let hang_up = (ignored >> (SIGHUP - 1) & 1 == 0).then_some(SIGHUP);
    let (read, write) = UnixStream::pair()?;
    Signals::with_pipe(
        read,
        write,
        SignalOnly,
        [SIGCHLD, SIGINT, SIGTERM].into_iter().chain(hang_up),
    )
}

fn make_room_for_sockets(pes: usize) {
    let (limit, wanted) = (getrlimit(Resource::Nofile), pes as u64 + 64);
    let wanted = limit.maximum.map_or(wanted, |most| wanted.min(most));
    if limit.current.is_some_and(|current| current < wanted) {
        // If this is not enough, starting a PE names the limit.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

/// Sleeps until there is a signal or a request, and returns the PEs that have sent something.
fn wait(signals: &Signals, server: &Server) -> io::Result<Vec<usize>> {
    let sockets = server.sockets().map(|(_, socket)| socket).chain([signals.get_read()]);
    let mut sockets: Vec<_> = sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| poll(&mut sockets, None))?;
    let ready = server.sockets().zip(&sockets).filter(|(_, socket)| !socket.revents().is_empty());
    Ok(ready.map(|((rank, _), _)| rank).collect())
}

/// Fails if the launcher has been told to stop.
fn check(signals: &mut Signals, pes: usize) -> Result<(), Failure> {
    let Some(signal) = signals.pending().find(|&signal| signal != SIGCHLD) else { return Ok(()) };
    let stopped = if pes == 1 { "PE 0".into() } else { format!("PE 0 to PE {}", pes - 1) };
    Err(Failure::new(
        128 + signal as u8,
        format!("interrupted by {}; stopped {stopped}", describe_signal(signal)),
    ))
}

fn death(rank: usize, status: WaitStatus) -> Failure {
    match (status.terminating_signal(), status.exit_status().unwrap_or(1)) {
        (Some(signal), _) => {
            let hint = match signal {
                // At the hard limit the kernel sends SIGKILL, and `ulimit -t` sets both limits.
                SIGKILL if getrlimit(Resource::Cpu).maximum.is_some() => {
                    ", perhaps for lack of memory, or at the limit on processor time (`ulimit -t`)"
                }
                SIGKILL => ", perhaps for lack of memory",
                SIGXCPU => ", at the limit on processor time (`ulimit -t`)",
                SIGXFSZ => ", at the limit on file size (`ulimit -f`)",
                _ => "",
            };
            Failure::new(
                128 + signal as u8,
                format!("PE {rank} was killed by {}{hint}", describe_signal(signal)),
            )
        }
        (None, 0) => {
            Failure::new(1, format!("PE {rank} exited with status 0 before the job was over"))
        }
        (None, code) => Failure::new(code as u8, format!("PE {rank} exited with status {code}")),
    }
}

pub fn describe_signal(signal: i32) -> String {
    signal_name(signal)
        .map_or(format!("signal {signal}"), |name| format!("signal {signal} ({name})"))
}
