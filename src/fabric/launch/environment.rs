//! Tells from the environment whether a launcher started this process, and which protocol it speaks.

use std::env;

use super::launch_error;
use crate::{Error, Result};

/// With the value `none`, the process ignores every launcher. This is no row of the table of settings,
/// because a process looks for its launcher before it has settings.
const LAUNCHER: &str = "WINDROW_LAUNCHER";
/// The end of a message to a process that cannot use its launcher.
pub(super) const OPT_OUT: &str = "set WINDROW_LAUNCHER=none, to make each task a job of its own";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    /// PMI-1, on the inherited socket `PMI_FD`.
    PmiSocket,
    /// PMI-1, on a connection to `PMI_PORT`.
    PmiPort,
    Pmix,
    /// The launcher names no protocol. Cray's launchers serve only their own `libpmi2`, and so look
    /// like this. So does a launcher that serves nothing.
    Unnamed(&'static Variables),
}

/// The variables in which a launcher gives each process its rank and the job's size.
#[derive(PartialEq)]
pub(super) struct Variables {
    launcher: &'static str,
    rank: &'static str,
    /// `None` for Cray's launchers, which do not give the job's size.
    size: Option<&'static str>,
    /// How to make the launcher serve a protocol.
    advice: &'static str,
}

/// A launcher inherits the variables of the launchers around it, so the innermost come first.
static LAUNCHERS: [Variables; 8] = [
    Variables {
        launcher: "mpirun",
        rank: "OMPI_COMM_WORLD_RANK",
        size: Some("OMPI_COMM_WORLD_SIZE"),
        advice: "use Open MPI 2 or later, and pass its PMIX_ variables on to the program",
    },
    Variables {
        launcher: "mpirun_rsh",
        rank: "MV2_COMM_WORLD_RANK",
        size: Some("MV2_COMM_WORLD_SIZE"),
        advice: "use mpiexec.hydra",
    },
    Variables {
        launcher: "jsrun",
        rank: "JSM_NAMESPACE_RANK",
        size: Some("JSM_NAMESPACE_SIZE"),
        advice: "pass its PMIX_ variables on to the program",
    },
    Variables {
        launcher: "flux run",
        rank: "FLUX_TASK_RANK",
        size: Some("FLUX_JOB_SIZE"),
        advice: "add -o pmi=simple",
    },
    Variables {
        launcher: "srun",
        rank: "SLURM_PROCID",
        size: Some("SLURM_STEP_NUM_TASKS"),
        advice: "add --mpi=pmi2 or --mpi=pmix",
    },
    Variables {
        launcher: "Cray's mpiexec",
        rank: "PALS_RANKID",
        size: None,
        advice: "load the module cray-pmi, or add --pmi=pmix",
    },
    Variables {
        launcher: "aprun",
        rank: "ALPS_APP_PE",
        size: None,
        advice: "put Cray's libpmi2.so.0 on LD_LIBRARY_PATH",
    },
    Variables {
        launcher: "the launcher",
        rank: "PMI_RANK",
        size: Some("PMI_SIZE"),
        advice: "pass its PMI_FD on to the program, or put its libpmi2.so.0 on LD_LIBRARY_PATH",
    },
];

pub(super) fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

pub(super) fn number<T: std::str::FromStr>(variable: &str) -> Result<T> {
    let value = env::var(variable).ok().and_then(|text| text.parse().ok());
    value.ok_or_else(|| launch_error(format!("the launcher did not set {variable} to a number")))
}

impl Variables {
    /// Cray's launchers may set the size of PMI.
    fn size(&self) -> Option<usize> {
        number(self.size.unwrap_or("PMI_SIZE")).ok()
    }

    /// Whether the variables prove that this launcher has started the process as one of several.
    fn has_started_several(&self) -> bool {
        let exceeds = |variable, bound| number(variable).is_ok_and(|it: usize| it > bound);
        // Cray's mpiexec does count the tasks of each machine.
        let has_neighbours = self.size.is_none() && exceeds("PALS_LOCAL_SIZE", 1);
        // srun always sets its size, so a user who has unset that wants a job in each task.
        let is_opted_out = self.launcher == "srun" && self.size().is_none();
        !is_opted_out
            && is_set(self.rank)
            && (exceeds(self.rank, 0) || self.size() > Some(1) || has_neighbours)
    }

    /// Whether this launcher has started the process, and does not say how many others.
    fn hides_size(&self) -> bool {
        self.size.is_none() && is_set(self.rank) && self.size().is_none()
    }

    /// The error for a process that cannot reach its peers. `cause` says why `libpmi2` did not help.
    pub fn refusal(&self, cause: &Error) -> Error {
        let Self { launcher, advice, .. } = self;
        launch_error(format!(
            "{launcher} gave its tasks no way to meet through PMI or PMIx ({cause}); {advice} (or {OPT_OUT})"
        ))
    }
}

/// The launcher that has started this process as one of several, or else may have done so.
fn variables() -> Option<&'static Variables> {
    let certain = LAUNCHERS.iter().find(|launcher| launcher.has_started_several());
    certain.or_else(|| LAUNCHERS.iter().find(|launcher| launcher.hides_size()))
}

/// Whether the variables prove that this process is one of several.
pub(super) fn has_peers() -> bool {
    match number::<usize>("PMI_SIZE") {
        _ if ignores_launcher() => false,
        // The launcher that serves the socket is the innermost.
        Ok(size) if is_set("PMI_FD") => size > 1,
        _ => LAUNCHERS.iter().any(Variables::has_started_several),
    }
}

fn ignores_launcher() -> bool {
    env::var_os(LAUNCHER).is_some_and(|value| value == "none")
}

/// The process's rank and the job's size, as far as the variables tell.
pub(super) fn rank_and_size() -> (Option<usize>, Option<usize>) {
    match (number("PMI_RANK"), number("PMI_SIZE"), variables()) {
        (Ok(rank), Ok(size), _) => (Some(rank), Some(size)),
        (.., Some(launcher)) => (number(launcher.rank).ok(), launcher.size()),
        _ => (None, None),
    }
}

/// `None` if no launcher started this process, or if the process is alone and is offered no protocol.
pub(super) fn protocol() -> Option<Protocol> {
    if ignores_launcher() {
        return None;
    }
    let named = [
        ("PMI_FD", Protocol::PmiSocket),
        ("PMI_PORT", Protocol::PmiPort),
        ("PMIX_RANK", Protocol::Pmix),
    ];
    let named = named.into_iter().find_map(|(variable, it)| is_set(variable).then_some(it));
    named.or_else(|| variables().map(Protocol::Unnamed))
}

/// Whether `windrow run` started this process. That launcher speaks only PMI-1.
pub(super) fn is_windrow_run() -> bool {
    env::var_os("PMI_JOBID").is_some_and(|job| job == "windrow")
}
