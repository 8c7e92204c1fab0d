//! Chooses the plots that the results can fill.

use itertools::Itertools;
use maud::Markup;

use super::chart::{Chart, Measure, Series, Source};
use super::heat;
use super::panel::{Crossover, Panel};
use crate::results::{Axis, Row, Spread, Sweep};

pub struct Plot {
    pub file: String,
    pub svg: Markup,
}

/// The plots of one kernel on one fabric, from all sweeps.
pub struct Section {
    pub title: String,
    pub plots: Vec<Plot>,
}

/// The words may come from a stored file, so only their letters and digits are kept.
fn file_name(words: &str) -> String {
    let words = words.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    words.map(str::to_ascii_lowercase).join("-") + ".svg"
}

pub fn draw(sweeps: &[Sweep], panels: &[Panel]) -> Vec<Section> {
    let section = |title: String| {
        let panels = Vec::from_iter(panels.iter().filter(|panel| panel.title() == title));
        Section { plots: plots(sweeps, &panels), title }
    };
    panels.iter().map(Panel::title).unique().map(section).collect()
}

fn plots(sweeps: &[Sweep], panels: &[&Panel]) -> Vec<Plot> {
    let varies = |&axis: &Axis| {
        let slices = panels.iter().filter_map(|panel| panel.slice(axis));
        !slices.flat_map(|slice| slice.steps).map(|step| step.0).all_equal()
    };
    let mut axes = Vec::from_iter(Axis::ALL.into_iter().filter(varies));
    axes.extend(axes.is_empty().then_some(Axis::Pes));
    let (stem, mut plots) = (format!("{} {}", panels[0].kernel, panels[0].fabric), Vec::new());
    for (&axis, measure) in
        axes.iter().cartesian_product([Measure::Rate, Measure::Gain, Measure::Fill])
    {
        let file = file_name(&format!("{stem} {} by {}", measure.name(), axis.name()));
        plots.extend(chart(sweeps, panels, axis, measure).map(|it| Plot { file, svg: it.draw() }));
    }
    for panel in panels {
        // Draw the traffic of the largest and most skewed job. Among such jobs, prefer the default
        // shape, and then the most hops.
        let interest = |row: &&Row| {
            let Row { point, figures, .. } = row;
            (
                point.pes,
                point.skew.map(f64::to_bits),
                point.setting() == point.workload(),
                figures.hops,
            )
        };
        let row = panel.lead_rows().max_set_by_key(interest)[0];
        let (whose, number) = match sweeps {
            [_] => Default::default(),
            _ => (format!("{}; ", sweeps[panel.sweep].name), (panel.sweep + 1).to_string()),
        };
        let file = file_name(&format!("{stem} traffic {number}"));
        plots.extend(heat::draw(&panel.title(), &whose, row).map(|svg| Plot { file, svg }));
    }
    plots
}

/// `None` if the chart would be empty.
fn chart(sweeps: &[Sweep], panels: &[&Panel], axis: Axis, measure: Measure) -> Option<Chart> {
    let (mut sources, mut series) = (Vec::new(), Vec::new());
    for &panel in panels {
        let (sweep, before) = (panel.sweep, series.len());
        let Some(slice) = panel.slice(axis) else { continue };
        let value = |row: &Row| match measure {
            Measure::Rate => row.rate(),
            Measure::Gain => panel.gain(row),
            Measure::Fill => {
                row.figures.fill.map(|fill| Spread::exact(100.0 * fill.clamp(0.0, 1.0)))
            }
        };
        for mode in panel.rows.iter().map(|row| row.point.mode).sorted().dedup() {
            let values = slice.of(mode).filter_map(|(x, row)| Some((x, value(row)?))).collect_vec();
            series.extend((!values.is_empty()).then_some(Series { mode, sweep, values }));
        }
        let is_marked = axis == Axis::ItemBytes && measure != Measure::Fill;
        let crossover = Crossover::of(&panel.gains(&slice)).filter(|_| is_marked).map(|it| it.at);
        let name = (sweeps.len() > 1).then(|| sweeps[sweep].name.clone());
        let source = Source { sweep, name, held: slice.held.values(), crossover };
        sources.extend((series.len() > before).then_some(source));
    }
    (!series.is_empty()).then(|| Chart {
        subject: panels[0].title(),
        axis,
        measure,
        sources,
        series,
    })
}
