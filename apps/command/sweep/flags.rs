//! The command line of a sweep's job.

use clap::Command;
use clap::parser::ValueSource;
use itertools::Itertools;

use crate::failure::Failure;
use crate::harness::{USUAL_BYTES, name};
use crate::job_options::SWEEPS_OWN;
use crate::kernels::{Family, Profile};
use crate::results::{Asked, Point};

/// Without `-n`, a run takes at most about this many seconds.
pub const SPELL: f64 = 0.03;
/// Without `-n`, histogram and index-gather get at most this many items for each PE.
const MOST_CELLS: u64 = 8_000_000;
/// The items for each PE on the simulator, which times nothing and runs one PE at a time.
const SIMULATED_ITEMS: u64 = 1000;
/// The kernels' flags that the sweep sets, besides those of the job.
const SET_HERE: &str = "mode item_bytes table_words skew items rows file seed repeat output output_format output_parts once json pace";

/// The point whose setting the job runs with.
pub fn leader(points: &[Point]) -> &Point {
    points.iter().find(|point| !point.mode.is_raw()).unwrap_or(&points[0])
}

/// The flags of one job. All settings go as flags, because a launcher need not pass variables on.
/// With `spell`, a run takes at most about that many seconds, whatever size was asked for.
pub fn flags(asked: &Asked, points: &[Point], spell: Option<f64>) -> Vec<String> {
    let point = leader(points);
    let family = Profile::of(&point.kernel).map_or(Family::Rows, |kernel| kernel.family);
    let is_simulated = point.fabric == "sim";
    let most = match family {
        Family::Rows => None,
        _ if asked.file.is_some() => None,
        _ if is_simulated => Some(SIMULATED_ITEMS),
        Family::Items => Some(USUAL_BYTES / point.item_bytes.unwrap_or(8).max(1)),
        Family::Cells => Some(MOST_CELLS),
    };
    let pace = if point.items.is_none() && most.is_some() {
        SPELL
    } else {
        spell.unwrap_or(f64::INFINITY)
    };
    let text = |value: Option<u64>| value.map(|value| value.to_string());
    let valued = [
        ("--mode", Some(points.iter().map(|point| name(point.mode)).join(","))),
        ("--fabric", Some(point.fabric.clone())),
        ("--pes", text(Some(point.pes))),
        ("--hops", text(point.hops)),
        ("--buffer-bytes", text(point.buffer_bytes)),
        ("--packing", (!point.packing.is_off()).then(|| point.packing.name().into())),
        ("--item-bytes", text(point.item_bytes)),
        ("-T", text(point.table_words)),
        ("--skew", point.skew.map(|skew| skew.to_string())),
        ("-n", text(point.items.or(most))),
        ("--file", asked.file.clone()),
        ("--seed", text(Some(asked.seed))),
        ("--repeat", text(Some(asked.repeat).filter(|_| !is_simulated))),
        ("--pace", Some(pace.to_string())),
    ];
    let mut words = vec![point.kernel.clone(), "--json".into()];
    words.extend(valued.into_iter().filter_map(|(flag, value)| Some(format!("{flag}={}", value?))));
    words.extend(asked.more_files.iter().map(|path| format!("--file={path}")));
    words.extend(asked.settings.iter().map(|(name, value)| format!("--{name}={value}")));
    words.extend(asked.arguments.iter().cloned());
    words
}

/// Refuses options after `--` that a kernel does not take, or that would override a point's
/// setting.
///
/// `cli` is the parser of the whole `windrow` command.
pub fn check_flags(cli: &Command, asked: &Asked, plan: &[Point]) -> Result<(), Failure> {
    for point in plan.iter().unique_by(|point| &point.kernel) {
        let kernel = &point.kernel;
        let own = ["windrow", kernel].into_iter().chain(asked.arguments.iter().map(|it| &**it));
        let matches = cli.clone().ignore_errors(true).try_get_matches_from(own).ok();
        if let Some((_, matches)) = matches.as_ref().and_then(|it| it.subcommand()) {
            let is_given = |id: &&str| matches.value_source(id) == Some(ValueSource::CommandLine);
            let is_ours = |id: &&str| SET_HERE.split(' ').chain(SWEEPS_OWN).contains(id);
            if let Some(id) = matches.ids().map(|id| id.as_str()).filter(is_ours).find(is_given) {
                let flag = id.replace('_', "-");
                return Err(Failure::usage(format!(
                    "--{flag} cannot follow `--`: the sweep sets it"
                )));
            }
        }
        let words = flags(asked, std::slice::from_ref(point), None);
        let all = std::iter::once("windrow".into()).chain(words);
        cli.clone().try_get_matches_from(all).map_err(|refusal| {
            let text = refusal.to_string();
            let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            Failure::usage(format!("{kernel} does not take these options: {cause}"))
        })?;
    }
    Ok(())
}
