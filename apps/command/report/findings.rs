//! Says in plain words what the sweeps found.

use std::collections::HashMap;

use itertools::Itertools;

use super::advice::best_settings;
use super::panel::{Crossover, Panel, commonest};
use super::sheet::wrap;
use crate::harness::name;
use crate::kernels::{Family, Profile};
use crate::results::{Axis, LEAST_MARGIN, LEAST_RUNS, Point, Row, Spread, Sweep, Verdict};
use crate::units::{figure, rate, size};

const TERMINAL_COLUMNS: usize = 96;
/// The ratio of two modes' rates from which the report recommends the faster mode.
const MUCH: f64 = 1.25;
/// If the runs of one point differ by more than this ratio, the machine was probably busy.
const NOISY: f64 = 1.5;

pub struct Finding {
    pub heading: String,
    pub sentences: Vec<String>,
    /// An `export` line that applies the advice.
    pub variables: Option<String>,
}

impl Finding {
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.heading.clone()];
        for sentence in &self.sentences {
            let bullets = std::iter::once('-').chain(std::iter::repeat(' '));
            let wrapped = wrap(sentence, TERMINAL_COLUMNS).into_iter().zip(bullets);
            lines.extend(wrapped.map(|(line, bullet)| format!("{bullet} {line}")));
        }
        lines.extend(self.variables.iter().map(|line| format!("    {line}")));
        lines.push(String::new());
        lines
    }
}

pub fn find(sweeps: &[Sweep], panels: &[Panel]) -> Vec<Finding> {
    let whose =
        |sweep: &Sweep| if sweeps.len() > 1 { format!("{}: ", sweep.name) } else { String::new() };
    let mut findings = Vec::from_iter((1..sweeps.len()).map(|it| comparison(sweeps, panels, it)));
    for panel in panels {
        let providers = panel.rows.iter().filter_map(|row| row.figures.provider.as_ref()).unique();
        let providers = String::from_iter(providers.map(|name| format!(" ({name})")));
        let heading = format!("{}{}{providers}", whose(&sweeps[panel.sweep]), panel.title());
        let mut sentences = Vec::from_iter(headline(panel));
        sentences.extend(item_sizes(panel));
        let trends = [Axis::Pes, Axis::TableWords, Axis::Skew, Axis::Items, Axis::Packing];
        sentences.extend(trends.into_iter().filter_map(|axis| trend(panel, axis)));
        sentences.extend(tally(panel));
        sentences.extend(rival(panel));
        let (advice, variables) = best_settings(panel).unzip();
        let variables = variables.flatten();
        sentences.extend(advice);
        if sentences.is_empty() {
            sentences.push("All points are verified, and none has a rate.".into());
        }
        findings.push(Finding { heading, sentences, variables });
    }
    for (index, sweep) in sweeps.iter().enumerate() {
        let (heading, mut sentences) =
            (format!("{}Limits of these figures", whose(sweep)), limits(sweep));
        sentences.extend(panels.iter().filter(|it| it.sweep == index).filter_map(disagreement));
        findings.extend((!sentences.is_empty()).then_some(Finding {
            heading,
            sentences,
            variables: None,
        }));
    }
    findings
}

/// Compares the panel's [lead mode](Panel::lead) with the raw modes, at the setting that the plots
/// start from.
fn headline(panel: &Panel) -> Option<String> {
    let slice = panel.slice(Axis::ItemBytes).filter(|it| it.steps.len() > 1);
    let first = slice.and_then(|slice| slice.of(panel.lead()).next().map(|step| step.1));
    let row = first.or_else(|| Some(commonest(panel.lead_rows(), Point::setting)?[0]))?;
    let (mode, own, setting) = (name(row.point.mode), row.rate()?, row.point.situation());
    let start = format!("{setting}, {mode} moves {}", rate(own.median));
    let Some((raw, theirs)) = panel.baseline(row) else { return Some(start + ".") };
    let (gain, raw) = (panel.gain(row)?, name(raw.point.mode));
    let other = format!("the fastest raw mode, {raw} ({})", rate(theirs.median));
    Some(match gain.verdict() {
        Verdict::Above => format!("{start}: {} times the rate of {other}.", figure(gain.median)),
        Verdict::Level => {
            format!("{start}. Against {other}, neither clearly wins.")
        }
        Verdict::Below => {
            let times = figure(1.0 / gain.median);
            format!("{start}. Raw operations win: {other}, is {times} times as fast.")
        }
    })
}

fn item_sizes(panel: &Panel) -> Option<String> {
    let gains = panel.gains(&panel.slice(Axis::ItemBytes)?);
    let [_, .., (largest, last)] = gains[..] else { return None };
    let show = |bytes: f64| size(bytes as u64);
    let mut text = match Crossover::of(&gains) {
        Some(Crossover { between: [low, high], .. }) => {
            format!("Aggregation stops gaining between {} and {} items.", show(low), show(high))
        }
        None if gains.iter().all(|it| it.1.verdict() != Verdict::Above) => {
            "No item size shows a clear gain from aggregation.".into()
        }
        None => {
            let (largest, gain) = (show(largest), figure(last.median));
            format!(
                "No crossover was reached: with the largest items, {largest}, the gain is {gain}."
            )
        }
    };
    let runs = Vec::from_iter(gains.chunk_by(|one, other| one.1.verdict() == other.1.verdict()));
    for (wanted, words) in [
        (Verdict::Above, "Aggregation wins"),
        (Verdict::Level, "Neither clearly wins"),
        (Verdict::Below, "Raw operations win"),
    ] {
        let span = |run: &&[(f64, Spread)]| match run {
            [first, .., last] => format!("from {} to {}", show(first.0), show(last.0)),
            _ => format!("at {}", show(run[0].0)),
        };
        let spans = runs.iter().filter(|run| run[0].1.verdict() == wanted).map(span).join(" and ");
        if !spans.is_empty() {
            text += &format!(" {words} {spans}.");
        }
    }
    Some(text)
}

/// How the lead mode fares at the two ends of an axis.
fn trend(panel: &Panel, axis: Axis) -> Option<String> {
    let slice = panel.slice(axis)?;
    let rows = Vec::from_iter(slice.of(panel.lead()));
    let [(low, first), .., (high, last)] = rows[..] else { return None };
    let [from, to] = [first.rate()?, last.rate()?].map(|it| rate(it.median));
    let gains = panel.gain(first).zip(panel.gain(last)).map_or(String::new(), |(from, to)| {
        format!(", and its gain from {} to {}", figure(from.median), figure(to.median))
    });
    let (low, high, mode) = (axis.phrase(low), axis.phrase(high), name(panel.lead()));
    Some(format!("From {low} to {high}, {mode} goes from {from} to {to}{gains}."))
}

/// Counts wins and losses over all settings, since the other sentences cover only some settings.
fn tally(panel: &Panel) -> Option<String> {
    let verdicts =
        Vec::from_iter(panel.lead_rows().filter_map(|row| panel.gain(row)).map(Spread::verdict));
    let count = |wanted| verdicts.iter().filter(|&&it| it == wanted).count();
    let (all, mode) = (verdicts.len(), name(panel.lead()));
    let [wins, losses] = [Verdict::Above, Verdict::Below].map(count);
    (all > 1).then(|| {
        format!("Of all {all} settings, {mode} wins at {wins} and raw operations at {losses}.")
    })
}

/// Names the setting where another aggregating mode beats the lead mode by the most, if the ratio
/// exceeds [`MUCH`].
fn rival(panel: &Panel) -> Option<String> {
    let leads: HashMap<_, _> = panel.lead_rows().map(|it| (it.point.setting().key(), it)).collect();
    let ratio = |row: &Row| Some(row.rate()?.over(leads.get(&row.point.setting().key())?.rate()?));
    let rivals = panel.rows.iter().filter(|row| !row.point.mode.is_raw());
    let clear = rivals.filter_map(|row| {
        Some((row, ratio(row).filter(|it| it.least > MUCH && it.verdict() == Verdict::Above)?))
    });
    let (row, ratio) = clear.max_by(|a, b| a.1.median.total_cmp(&b.1.median))?;
    let (mode, lead, times) = (name(row.point.mode), name(panel.lead()), figure(ratio.median));
    Some(format!("{}, {mode} is {times} times as fast as {lead}.", row.point.situation()))
}

/// Compares a later sweep with the first, over the points that both have.
fn comparison(sweeps: &[Sweep], panels: &[Panel], index: usize) -> Finding {
    let asked = |row: &Row| Point { fabric: String::new(), ..row.point.clone() }.key();
    let became = |row: &Row| Point { fabric: String::new(), ..row.became() }.key();
    let mut providers_differ = false;
    let mut sentences = Vec::new();
    for panel in panels.iter().filter(|panel| panel.sweep == index) {
        let firsts = panels.iter().filter(|it| it.sweep == 0 && it.title() == panel.title());
        let firsts = firsts.flat_map(|it| it.rows.iter().copied());
        let by_asked: HashMap<_, _> = firsts.clone().map(|it| (asked(it), it)).collect();
        let by_shape: HashMap<_, _> = firsts.map(|it| (became(it), it)).collect();
        let ratio = |row: &&Row| {
            let first = by_asked.get(&asked(row)).or_else(|| by_shape.get(&became(row)))?;
            providers_differ |= row.figures.provider != first.figures.provider;
            Some((row.point.mode, row.rate()?.median / first.rate()?.median))
        };
        let ratios = panel.rows.iter().filter_map(ratio).sorted_by_key(|it| it.0).collect_vec();
        let mean = |ratios: &[(_, f64)]| {
            let logarithm = ratios.iter().map(|it| it.1.ln()).sum::<f64>() / ratios.len() as f64;
            format!("{} {}", name(ratios[0].0), figure(logarithm.exp()))
        };
        if !ratios.is_empty() {
            let means = ratios.chunk_by(|one, other| one.0 == other.0).map(mean).join(", ");
            let (title, shared) = (panel.title(), ratios.len());
            sentences.push(format!(
                "In {title}, this sweep's rates divided by the first sweep's are: {means} \
                 (geometric means; shared points: {shared})."
            ));
        }
    }
    if sentences.is_empty() {
        sentences.push("The two sweeps have no measured point in common.".into());
    }
    let [own, theirs] = [index, 0].map(|it| &sweeps[it].about.asked);
    let differences = [
        (!own.has_input_of(theirs), "input file"),
        (own.arguments != theirs.arguments, "kernel options"),
        (own.settings != theirs.settings, "job options"),
        (providers_differ, "provider"),
    ];
    let differences = differences.iter().filter(|it| it.0).map(|it| it.1).join(", ");
    if !differences.is_empty() {
        sentences.push(format!("This is not like for like. The sweeps differ in: {differences}."));
    }
    Finding {
        heading: format!("{} against {}", sweeps[index].name, sweeps[0].name),
        sentences,
        variables: None,
    }
}

fn disagreement(panel: &Panel) -> Option<String> {
    let twins = panel.twins.as_ref().filter(|it| it.ratio() > LEAST_MARGIN)?;
    let (point, [slow, fast]) = (twins.row.became(), twins.rates.map(rate));
    let (mode, times) = (name(point.mode), figure(twins.ratio()));
    Some(format!(
        "The same setting ({point}; {mode}) ran at {fast} in one job and {slow} in another, \
         so a ratio below {times} between two jobs does not count as a win."
    ))
}

fn limits(Sweep { about, rows, .. }: &Sweep) -> Vec<String> {
    let (planned, cores) = (about.points.len(), about.machine.cores);
    let failed = rows.iter().filter(|row| !row.is_good()).count();
    let any = |test: &dyn Fn(&Row) -> bool| rows.iter().filter(|it| it.rate().is_some()).any(test);
    let rates = Vec::from_iter(rows.iter().filter_map(Row::rate));
    let noisy = rates.iter().filter(|it| it.most > NOISY * it.least).count();
    let is_local = about.asked.launcher.is_none();
    let has_rows =
        |row: &Row| Profile::of(&row.point.kernel).is_some_and(|it| it.family == Family::Rows);
    let limits = [
        (
            rows.len() < planned,
            format!("The sweep is unfinished: it has {} of its {planned} points.", rows.len()),
        ),
        (
            failed > 0,
            format!("{failed} of {planned} points failed or timed out, and are in no plot."),
        ),
        (
            about.version.contains("debug"),
            "The results come from a debug build, which is slow.".into(),
        ),
        (
            4 * noisy > rates.len(),
            format!(
                "At {noisy} of {planned} points the fastest run is over {NOISY} times the slowest: was the machine busy?"
            ),
        ),
        (
            about.asked.repeat < LEAST_RUNS as u64,
            format!("With fewer than {LEAST_RUNS} runs of each point, nothing counts as a win."),
        ),
        (
            any(&|row| row.figures.reduced && has_rows(row)),
            "Slower modes got smaller graphs, which are not the same work, so those gains are \
             rough. With --file, all modes get the same."
                .into(),
        ),
        (
            is_local && any(&|row| row.figures.provider.is_some()),
            "libfabric ran within one machine. For a real network, use --launcher.".into(),
        ),
        (
            is_local && any(&|row| row.point.pes > cores),
            format!(
                "Some points have more PEs than there were cores ({cores}), so their PEs took turns."
            ),
        ),
    ];
    limits.into_iter().filter_map(|(holds, sentence)| holds.then_some(sentence)).collect()
}
