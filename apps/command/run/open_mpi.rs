//! The options that job scripts give to Open MPI's `oshrun`, as far as they have a meaning on one
//! machine.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;

use windrow::Settings;

use crate::failure::Failure;
use crate::job_options::JobOptions;

/// The parts of a machine that `--bind-to` and `--map-by` can name.
const PARTS: [&str; 9] =
    ["hwthread", "core", "l1cache", "l2cache", "l3cache", "socket", "package", "numa", "board"];

const ONE_MACHINE: &str = "across machines, start the program with srun, mpiexec.hydra or mpirun";

#[derive(clap::Args)]
#[command(next_help_heading = "Options of Open MPI's oshrun")]
pub struct OpenMpiOptions {
    /// Set an environment variable for the PEs (they inherit all other variables too)
    #[arg(short = 'x', value_name = "NAME[=VALUE]")]
    exports: Vec<OsString>,
    /// Start K PEs; if -n is larger, start that many and treat each K PEs as a node
    #[arg(short = 'N', long, alias = "ppn", value_name = "K")]
    npernode: Option<NonZeroUsize>,
    /// `none` means --bind none; `core`, `socket` and the like mean --bind share
    #[arg(long, value_name = "PART", value_parser = binding)]
    bind_to: Option<&'static str>,
    /// `ppr:K:node` means -N K; other policies have no effect
    #[arg(long, value_name = "POLICY", value_parser = mapping)]
    map_by: Option<Mapping>,
    /// Ignored: a job may always have more PEs than cores
    #[arg(long)]
    oversubscribe: bool,
    /// Ignored: root may always start a job
    #[arg(long)]
    allow_run_as_root: bool,
    /// Ignored: a parameter of Open MPI
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    mca: Vec<OsString>,
    /// Always refused, with a message that names the launchers for several machines.
    #[arg(short = 'H', long, aliases = ["hosts", "hostfile", "machinefile"], hide = true)]
    host: Option<OsString>,
}

/// What a policy of `--map-by` says about the number of PEs.
#[derive(Clone, Copy)]
enum Mapping {
    AnyCount,
    PerNode(NonZeroUsize),
    /// A number of PEs for each socket, or for another part of a machine.
    PerPart,
}

/// The value of `--bind` for a value of `--bind-to`, such as `core:overload-allowed`.
fn binding(text: &str) -> Result<&'static str, String> {
    match text.to_lowercase().split(':').next().unwrap_or_default() {
        "none" => Ok("none"),
        part if PARTS.contains(&part) => Ok("share"),
        _ => Err(format!("expected none, {}", PARTS.join(", "))),
    }
}

fn mapping(text: &str) -> Result<Mapping, String> {
    match Vec::from_iter(text.to_lowercase().split(':'))[..] {
        ["ppr", count, part, ..] => match count.parse() {
            Ok(count) if part == "node" => Ok(Mapping::PerNode(count)),
            Ok(_) if PARTS.contains(&part) => Ok(Mapping::PerPart),
            _ => Err("expected a count and a part of a machine, such as ppr:4:node".into()),
        },
        // A policy may have only modifiers, as in `:OVERSUBSCRIBE`.
        ["" | "slot" | "node", ..] => Ok(Mapping::AnyCount),
        [part, ..] if PARTS.contains(&part) => Ok(Mapping::AnyCount),
        _ => Err(format!("expected ppr:K:node, slot, node, {}", PARTS.join(", "))),
    }
}

impl OpenMpiOptions {
    /// The variables that `-x` gives a value.
    pub fn variables(&self) -> impl DoubleEndedIterator<Item = (&OsStr, &OsStr)> {
        self.exports.iter().filter_map(|export| {
            let mut parts =
                export.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            parts.next().zip(parts.next())
        })
    }

    /// Adds the job options that these options stand for, unless the user gave those job options
    /// directly.
    pub fn translate(&self, mut job: JobOptions) -> Result<JobOptions, Failure> {
        if self.host.is_some() {
            let refusal =
                "this launcher takes no hosts, because it starts PEs only on this machine";
            return Err(Failure::usage(format!("{refusal}; {ONE_MACHINE}")));
        }
        if let Some(binding) = self.bind_to {
            job.supply("bind", binding);
        }
        // The launcher itself reads some settings. Of two values for one variable, the last counts.
        for (name, value) in self.variables().rev().filter(|(_, value)| !value.is_empty()) {
            if let Some(setting) = Settings::table().iter().find(|it| it.variable == name) {
                job.supply(setting.name, value.display());
            }
        }
        let per_node = match self.map_by {
            Some(Mapping::PerNode(count)) => self.npernode.or(Some(count)),
            Some(Mapping::PerPart) if self.npernode.is_none() && !job.is_set("pes") => {
                return Err(Failure::usage("with this --map-by, give the number of PEs with -n"));
            }
            _ => self.npernode,
        };
        if let Some(per_node) = per_node {
            job.supply("pes", per_node);
            if let Some(pes) = job.settings()?.pes().filter(|&pes| pes > per_node.get()) {
                job.supply("pes-per-node", per_node);
                crate::text::warn(format!("all {pes} PEs run on this machine; {ONE_MACHINE}"));
            }
        }
        Ok(job)
    }
}
