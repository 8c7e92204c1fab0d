//! The report as text. PEs and machines that are alike share a row, so a large job's report stays short.

use std::fmt::Write;
use std::hash::Hash;

use bytesize::ByteSize;
use itertools::Itertools;

use super::nodes::Path;
use super::report::{Finding, Level, Report, Status};
use super::setup::PeSetup;
use super::speed::Speed;
use crate::harness::median;
use crate::text::{align, plain};
use crate::units::{figure, rate, volume};

/// The most names, or runs of numbers, in one list.
const MOST_LISTED: usize = 4;

/// The text for what the report has so far. Adding to a report only adds to the end of its text.
pub fn render(report: &Report) -> String {
    let mut text = setup(report);
    if !report.trials.is_empty() {
        text += "\nTrials\n";
    }
    for trial in &report.trials {
        let status = match trial.status {
            Status::Ok => "ok",
            Status::Wrong => "WRONG",
            Status::Skipped => "skipped",
        };
        let speed = trial.items_per_second.map(|it| format!(", {}", rate(it)));
        let _ = writeln!(text, "  {status:7}  {}{}", trial.title(), speed.unwrap_or_default());
    }
    if let Some(barrier) = report.barrier_seconds {
        text += &speeds(&report.speeds);
        let _ = writeln!(text, "\nA barrier takes {}.", microseconds(barrier));
    }
    text + &report.findings.as_deref().map(findings).unwrap_or_default()
}

fn setup(report: &Report) -> String {
    let mut text = format!("windrow check {}\n", report.version);
    if let (Some(pes), Some(nodes), Some(fabric)) = (report.pes, report.nodes, report.fabric) {
        let machines = report.ranks.iter().map(|it| &it.host).unique().count();
        let [pes, nodes, machines] = [(pes, "PE"), (nodes, "node"), (machines, "machine")]
            .map(|(count, noun)| counted(count, noun));
        let provider = report.provider.unwrap_or("none");
        let _ =
            writeln!(text, "{pes} in {nodes} on {machines}; fabric {fabric}, provider {provider}");
    }
    if let (Some(share), Some(limit)) = (report.memory_share_bytes, &report.memory_limit) {
        let _ = writeln!(text, "Each PE's share of memory is {}, under {limit}.", ByteSize(share));
    }
    let settings = report.settings.iter().map(|(name, value)| plain(&format!("{name}={value}")));
    text += &section("Settings", settings);
    let unlimited = || String::from("unlimited");
    let bytes = |limit: Option<u64>| limit.map_or_else(unlimited, |it| ByteSize(it).to_string());
    let machines = groups(&report.ranks, |it| {
        vec![
            it.system.clone(),
            it.machine_cores.to_string(),
            ByteSize(it.machine_memory_bytes).to_string(),
            bytes(it.locked_bytes_limit),
            bytes(it.address_bytes_limit),
            it.open_files_limit.map_or_else(unlimited, |it| it.to_string()),
        ]
    });
    let rows = machines.into_iter().map(|(cells, pes)| [vec![hosts(&pes)], cells].concat());
    let heads = ["hosts", "system", "cores", "memory", "ulimit -l", "ulimit -v", "ulimit -n"];
    text += &table("Machines", &heads, 2, rows);
    let no_card = if report.pes.is_some() { "none" } else { "unknown" };
    let alike = groups(&report.ranks, |it| (&it.cores, &it.card));
    let rows = alike.into_iter().map(|((cores, card), pes)| {
        let (ranks, card) = (pes.iter().map(|it| it.rank), card.as_deref().unwrap_or(no_card));
        vec![numbers(ranks), hosts(&pes), numbers(cores.iter().copied()), card.into()]
    });
    text += &table("PEs", &["ranks", "hosts", "bound to cores", "card"], 4, rows);
    let offers = report.offers.iter().flat_map(|it| it.lines()).filter(|line| !line.is_empty());
    text + &section("What libfabric offers PE 0", offers.map(plain))
}

/// A row for each path, with the median over the path's pairs of PEs.
fn speeds(speeds: &[Speed]) -> String {
    let row = |path: Path| {
        let pairs = Vec::from_iter(speeds.iter().filter(|it| it.path == path));
        let middle = |of: fn(&Speed) -> f64| median(&Vec::from_iter(pairs.iter().map(|it| of(it))));
        Some(vec![
            path.words().into(),
            pairs.len().to_string(),
            microseconds(middle(|it| it.put_seconds)?),
            microseconds(middle(|it| it.get_seconds)?),
            microseconds(middle(|it| it.fetch_add_seconds)?),
            volume(middle(|it| it.put_bytes_per_second)?) + "/s",
            volume(middle(|it| it.get_bytes_per_second)?) + "/s",
        ])
    };
    let heads = ["", "pairs", "put 8 B", "get 8 B", "fetch-add", "put 1 MiB", "get 1 MiB"];
    let rows = [Path::WithinNode, Path::BetweenNodes].into_iter().filter_map(row);
    table("Latency and bandwidth", &heads, 1, rows)
}

fn findings(findings: &[Finding]) -> String {
    let lines = findings.iter().map(|Finding { level, text }| {
        let label = match level {
            Level::Fault => "FAULT    ",
            Level::Warning => "warning  ",
            Level::Note => "note     ",
        };
        // A finding stays on one line, so that `grep` shows all of it.
        format!("{label}{}", plain(text))
    });
    let [faults, warnings] = [(Level::Fault, "fault"), (Level::Warning, "warning")]
        .map(|(level, noun)| counted(findings.iter().filter(|it| it.level == level).count(), noun));
    format!("{}\nThe check found {faults} and {warnings}.\n", section("Findings", lines))
}

/// Indented lines under a title; or nothing, if there are no lines.
fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let body = String::from_iter(lines.map(|line| format!("  {}\n", line.trim_end())));
    if body.is_empty() { body } else { format!("\n{title}\n{body}") }
}

/// The first `words` columns are aligned to the left.
fn table(
    title: &str,
    heads: &[&str],
    words: usize,
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let heads = Vec::from_iter(heads.iter().map(|&head| head.into()));
    let rows = Vec::from_iter([heads].into_iter().chain(rows));
    let lines = if rows.len() > 1 { align(&rows, words) } else { Vec::new() };
    section(title, lines.iter().map(|line| plain(line)))
}

/// Sorts PEs into groups with equal keys, in order of each group's first PE.
pub fn groups<'a, K: Hash + Eq>(
    pes: impl IntoIterator<Item = &'a PeSetup>,
    key: impl Fn(&'a PeSetup) -> K,
) -> Vec<(K, Vec<&'a PeSetup>)> {
    let groups = pes.into_iter().into_group_map_by(|pe| key(pe));
    groups.into_iter().sorted_by_key(|(_, pes)| pes[0].rank).collect()
}

/// Such as "1 PE" or "2 PEs".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn microseconds(seconds: f64) -> String {
    format!("{} us", figure(seconds * 1e6))
}

/// Such as "a, b, c, d and 7 more".
pub fn hosts(pes: &[&PeSetup]) -> String {
    let all = Vec::from_iter(pes.iter().map(|it| &it.host).unique());
    all.iter().take(MOST_LISTED).join(", ") + &more(all.len().saturating_sub(MOST_LISTED))
}

/// Ascending numbers, such as "0-3,8,10,12 and 5 more".
pub fn numbers(numbers: impl IntoIterator<Item = usize>) -> String {
    let singles = numbers.into_iter().map(|number| number..number + 1);
    let mut runs =
        singles.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) });
    let mut listed = runs.by_ref().take(MOST_LISTED).map(|run| match run.len() {
        1 => run.start.to_string(),
        _ => format!("{}-{}", run.start, run.end - 1),
    });
    listed.join(",") + &more(runs.map(|run| run.len()).sum())
}

fn more(count: usize) -> String {
    if count > 0 { format!(" and {count} more") } else { String::new() }
}

#[test]
fn long_lists_are_cut_short() {
    assert_eq!(numbers([0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
    assert_eq!(numbers((0..100).step_by(2)), "0,2,4,6 and 46 more");
}
