//! `windrow info`: what this machine offers, and the settings and conveyors that a job would get.

use std::io::Write;

use windrow::conveyor::Options;
use windrow::tools::Variable;
use windrow::{Conveyor, Settings};

use crate::failure::Failure;
use crate::job_options::JobOptions;

pub fn show(job: &JobOptions) -> Result<(), Failure> {
    let settings = job.settings()?;
    let network = network(&settings);
    let mut text = format!("windrow {}\n\n{network}\n", env!("CARGO_PKG_VERSION"));
    for setting in Settings::table() {
        let value = job.value(setting).map_or("not set".into(), |(value, _)| value);
        let writable = if setting.is_writable() { " (writable while a job runs)" } else { "" };
        text += &format!(
            "--{}, {}: {value}{writable}\n    {}\n",
            setting.name, setting.variable, setting.help
        );
    }
    text += "\nPerformance variables: name | unit | class | category | bound to | meaning\n";
    text.extend(Variable::table().iter().map(|variable| format!("{variable}\n")));
    if let Some(pes) = settings.pes() {
        let per_node = Settings::table()
            .iter()
            .find(|it| it.name == "pes-per-node")
            .and_then(|it| job.value(it));
        let nodes = per_node.map_or(
            if settings.simulates() {
                "1 to a node".into()
            } else {
                "all on one node (see --pes-per-node)".into()
            },
            |(count, _)| format!("{count} to a node"),
        );
        text += &format!(
            "\nA conveyor of 8-byte items on each of {pes} PEs, {nodes}:\n{}",
            shapes(&settings)
        );
    }
    std::io::stdout().write_all(text.as_bytes()).map_err(|cause| Failure::new(1, cause))
}

/// What libfabric offers on this machine, or why libfabric cannot be loaded.
pub fn network(settings: &Settings) -> String {
    windrow::describe_network(settings).unwrap_or_else(|cause| {
        format!("Only jobs of one machine can run. For jobs across machines, {cause}\n")
    })
}

/// A table of the conveyor that a job would get with each hop count.
fn shapes(settings: &Settings) -> String {
    let shape = |options: Options| Conveyor::<u64>::shape_in(settings, options);
    let unforced = settings.clone().with("hops", "auto");
    let auto = unforced.and_then(|job| Conveyor::<u64>::shape_in(&job, Options::new())).ok();
    let mut text = String::from("hops    group   links     buffers a link     memory\n");
    for hops in 1..=3 {
        text += &match shape(Options::new().hops(hops)) {
            Ok(it) => {
                let [buffer, memory] = [it.buffer_bytes, it.memory_bytes]
                    .map(|bytes| bytesize::ByteSize(bytes as u64).to_string());
                let (buffers, choice) = (
                    format!("{} x {buffer}", it.slots),
                    if auto == Some(it) { "  auto" } else { "" },
                );
                format!(
                    "{hops:4}  {:7}  {:6}  {buffers:>17}  {memory:>9}{choice}\n",
                    it.group, it.links
                )
            }
            Err(refusal) => format!("{hops:4}  {refusal}\n"),
        };
    }
    text + "(auto takes the fewest hops that fit the memory budget with buffers of at least 4 KiB, and prefers\n routes whose groups are nodes. With --hops, a conveyor may exceed the default budget.)\n"
}
