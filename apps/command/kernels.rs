//! The table of kernels: the modes of each, and what sets the size of its input.

use clap::Command;
use itertools::Itertools;

use crate::harness::Mode::{self, Combine, Conveyor, Direct, DirectNbi, Queue};
use crate::harness::name;

/// What a kernel's generated input is made of.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// Takes `--item-bytes` and `--skew`.
    Items,
    /// Takes `-T` and `--skew`.
    Cells,
    Rows,
}

pub struct Profile {
    pub name: &'static str,
    /// The kernel's modes, in the order that they run. `--once` runs the first.
    pub modes: &'static [Mode],
    pub family: Family,
}

const fn row(name: &'static str, modes: &'static [Mode], family: Family) -> Profile {
    Profile { name, modes, family }
}

pub const KERNELS: &[Profile] = &[
    row("histogram", &[Conveyor, Direct, Queue, Combine], Family::Cells),
    row("index-gather", &[Conveyor, Direct, Queue], Family::Cells),
    row("scatter", &[Conveyor, Direct, DirectNbi, Queue], Family::Items),
    row("toposort", &[Conveyor, Direct, Queue], Family::Rows),
    row("transpose", &[Conveyor, Direct], Family::Rows),
    row("permute", &[Conveyor, Direct], Family::Rows),
    row("randperm", &[Conveyor, Direct], Family::Rows),
    row("triangles", &[Conveyor, Direct], Family::Rows),
    row("sssp", &[Conveyor, Direct], Family::Rows),
    row("bfs", &[Conveyor], Family::Rows),
    row("components", &[Conveyor], Family::Rows),
    row("pagerank", &[Conveyor], Family::Rows),
    row("cdlp", &[Conveyor], Family::Rows),
    row("lcc", &[Conveyor], Family::Rows),
    row("kcore", &[Conveyor], Family::Rows),
];

impl Profile {
    pub fn of(name: &str) -> Option<&'static Self> {
        KERNELS.iter().find(|kernel| kernel.name == name)
    }
}

/// Makes the help of each kernel's `--mode` list only that kernel's modes.
pub fn name_modes(command: Command) -> Command {
    command.mut_subcommands(|command| {
        let Some(kernel) = Profile::of(command.get_name()) else { return command };
        let modes = kernel.modes.iter().map(|&mode| name(mode)).join(",");
        let help = format!("Modes to run; by default, all that this kernel has [default: {modes}]");
        command.mut_args(|arg| match arg.get_id() == "mode" {
            true => arg.help(&help).hide_possible_values(true),
            false => arg,
        })
    })
}
