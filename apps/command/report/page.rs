//! report.html: one file, with no script and nothing to fetch.

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::findings::Finding;
use super::plots::Section;
use super::table::{Table, WORDS};
use crate::harness::name;
use crate::results::{About, Sweep};

const TITLE_END: &str = " – Windrow sweep";

/// Whether [`page`] made this text.
pub fn is_ours(text: &str) -> bool {
    text.contains(&format!("{TITLE_END}</title>"))
}

/// The SVG and the file's name of each plot in a text that [`page`] made.
pub fn plots(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let figures = text.split("<figure>").skip(1);
    figures.filter_map(|it| it.split_once("</figcaption>")?.0.split_once("<figcaption>"))
}

pub fn page(sweeps: &[Sweep], findings: &[Finding], sections: &[Section]) -> Markup {
    let title = sweeps.iter().map(|sweep| &sweep.name).join(" · ");
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) (TITLE_END) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header { p { "Windrow sweep" } h1 { (title) } }
                h2 { "Findings" }
                div #findings { @for it in findings { (finding(it)) } }
                @if !sections.is_empty() {
                    p.aside {
                        "A mark is the median of a point's timed runs, and its bar reaches the slowest and the fastest. "
                        "Gain is a mode's rate over that of the fastest raw mode at the same setting: below 1, raw operations win. "
                        "A mode wins only if all its runs, at least 3, beat all runs of the other mode, and its median is 5% better. "
                        "Raw modes have no buffers or hops, so the plots along those axes repeat one measurement of each raw mode. "
                        "Under each plot is the name of its file."
                    }
                }
                @for section in sections {
                    h2 { (section.title) }
                    div.plots {
                        @for plot in &section.plots { figure { (plot.svg) figcaption { (plot.file) } } }
                    }
                }
                @for sweep in sweeps {
                    h2 { "Points of " (sweep.name) }
                    (facts(sweep))
                    (failures(sweep))
                    (table(&Table::of(sweep)))
                }
            }
        }
    }
}

/// Keeps each size, such as "8 B", on one line.
fn unbroken(sentence: &str) -> Markup {
    let words = Vec::from_iter(sentence.split(' '));
    let is_size = |number: &&str, unit: &&str| {
        let unit = unit.trim_end_matches(['.', ',']);
        number.parse::<u64>().is_ok() && ["B", "KiB", "MiB", "GiB"].contains(&unit)
    };
    html! {
        @for (index, words) in words.chunk_by(is_size).enumerate() {
            @if index > 0 { " " }
            @if let [word] = words { (word) } @else { span.size { (words.join(" ")) } }
        }
    }
}

fn finding(Finding { heading, sentences, variables }: &Finding) -> Markup {
    html! {
        section {
            h3 { (heading) }
            ul { @for sentence in sentences { li { (unbroken(sentence)) } } }
            @if let Some(variables) = variables { pre { (variables) } }
        }
    }
}

fn facts(Sweep { about, rows, .. }: &Sweep) -> Markup {
    let About { machine, asked, .. } = about;
    let memory = bytesize::ByteSize(machine.memory_bytes);
    let figures = || rows.iter().map(|row| &row.figures);
    let facts = [
        ("Started", about.started.clone()),
        ("Windrow", about.version.clone()),
        (
            "Machine",
            format!(
                "{}: {}; cores: {}; {memory}; {}",
                machine.host, machine.processor, machine.cores, machine.system
            ),
        ),
        ("PE 0 ran on", figures().filter_map(|it| it.host.as_ref()).unique().join(", ")),
        ("Provider", figures().filter_map(|it| it.provider.as_ref()).unique().join(", ")),
        ("Job options", asked.settings.iter().map(|(name, it)| format!("--{name} {it}")).join(" ")),
        ("Timed runs", format!("{} of each point, after a warm-up", asked.repeat)),
    ];
    html! {
        dl {
            dt { "Command" } dd { code { (about.command) } }
            @for (term, text) in facts.iter().filter(|it| !it.1.is_empty()) { dt { (term) } dd { (text) } }
            @for what in &about.left_out { dt { "Left out" } dd { (what) } }
        }
    }
}

fn failures(sweep: &Sweep) -> Markup {
    let failed =
        Vec::from_iter(sweep.rows.iter().filter_map(|it| Some((&it.point, it.error.as_ref()?))));
    html! {
        @if !failed.is_empty() {
            h3 { "Failures" }
            ul.failures {
                @for (point, error) in failed { li { (point) " (" (name(point.mode)) "): " (error) } }
            }
        }
    }
}

fn table(Table { titles, rows }: &Table) -> Markup {
    html! {
        div.scroll tabindex="0" {
            table {
                thead { tr { @for (column, title) in titles.iter().enumerate() { th.word[column < WORDS] { (title) } } } }
                tbody {
                    @for row in rows {
                        tr { @for (column, cell) in row.iter().enumerate() { td.word[column < WORDS] { (cell) } } }
                    }
                }
            }
        }
    }
}
