//! Draws lines of one measure against one axis.

use itertools::Itertools;
use maud::{Markup, html};

use super::scale::Scale;
use super::sheet::{INK, LINE, MARGIN, STYLES, Sheet, WIDTH, at, colour, width};
use crate::harness::{Mode, name};
use crate::results::{Axis, Spread};
use crate::units::{figure, rate, tick};

const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 18.0;
const HEIGHT: f64 = 230.0;
/// The gap between the frame and the first and last values.
const INSET: f64 = 16.0;
/// The width of a line's sample in the legend, with the space after the sample.
const KEY: f64 = 32.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Rate,
    Gain,
    /// How full the buffers were, in per cent.
    Fill,
}

impl Measure {
    pub fn name(self) -> &'static str {
        ["rate", "gain", "fill"][self as usize]
    }

    fn title(self) -> &'static str {
        ["rate (items/s", "gain (× fastest raw mode", "buffer fill (%"][self as usize]
    }

    fn show(self, value: f64) -> String {
        match self {
            Self::Rate => rate(value),
            Self::Gain => format!("{} ×", figure(value)),
            Self::Fill => format!("{}%", figure(value)),
        }
    }
}

/// One mode of one sweep.
pub struct Series {
    pub mode: Mode,
    pub sweep: usize,
    /// The points, in ascending order along the axis. Never empty.
    pub values: Vec<(f64, Spread)>,
}

/// What a chart says of one sweep.
pub struct Source {
    pub sweep: usize,
    /// The sweep's name; `None` unless sweeps are compared.
    pub name: Option<String>,
    /// A description of the settings that are the same at all points.
    pub held: String,
    pub crossover: Option<f64>,
}

pub struct Chart {
    pub subject: String,
    pub axis: Axis,
    pub measure: Measure,
    pub sources: Vec<Source>,
    /// Never empty.
    pub series: Vec<Series>,
}

/// Draws one point, in the shape that belongs to its sweep. Only the first sweep's marks are
/// filled.
fn mark(sweep: usize, colour: &str, x: f64, y: f64) -> Markup {
    let (fill, place) =
        (if sweep == 0 { colour } else { "#fff" }, format!("translate({} {})", at(x), at(y)));
    html! { path d=(STYLES[sweep].1) transform=(place) fill=(fill) stroke=(colour) stroke-width="1.4" {} }
}

/// A sample of a line, before text whose baseline is at `y`.
fn key(sweep: usize, colour: &str, x: f64, y: f64) -> Markup {
    html! {
        path d={ "M" (at(x)) " " (y - 4.5) "h" (KEY - 6.0) } stroke=(colour) stroke-width="2"
            stroke-dasharray=(STYLES[sweep].0) {}
    }
}

/// Formats an interpolated size, which is accurate to only two digits.
fn roughly(bytes: f64) -> String {
    let (value, unit) = if bytes < 1000.0 { (bytes, "B") } else { (bytes / 1024.0, "KiB") };
    let value: f64 = format!("{value:.1e}").parse().expect("it was a number");
    format!("crossover near {value} {unit}")
}

impl Chart {
    pub fn draw(&self) -> Markup {
        let title =
            format!("{}: {} against {}", self.subject, self.measure.name(), self.axis.name());
        let mut sheet = Sheet::new(&title);
        self.legend(&mut sheet);
        let alone = self.sources.iter().exactly_one().ok().filter(|it| it.name.is_none());
        let crossover = alone.and_then(|source| source.crossover);
        let top = sheet.y + 16.0 + if crossover.is_some() { LINE - 4.0 } else { 0.0 };
        let (x, y) = self.scales(top);
        sheet.add(self.grid(&x, &y, top));
        for Source { sweep, crossover, .. } in &self.sources {
            let Some(place) = crossover.map(|bytes| at(x.place(bytes))) else { continue };
            let dashes = if alone.is_some() { "4 3" } else { STYLES[*sweep].0 };
            sheet.add(html! {
                path.crossover d={ "M" (place) " " (top) "v" (HEIGHT) } stroke=(INK) stroke-dasharray=(dashes) {}
            });
        }
        if let Some((bytes, text)) = crossover.map(|bytes| (bytes, roughly(bytes))) {
            let half = width(&text) / 2.0;
            let centre = at(x.place(bytes).clamp(LEFT + half, RIGHT - half));
            sheet.add(html! { text x=(centre) y=(top - 7.0) text-anchor="middle" { (text) } });
        }
        // Draw the conveyor's line last, so that it lies on top.
        self.series.iter().rev().for_each(|series| sheet.add(self.line(series, &x, &y)));
        let log = |scale: &Scale| if scale.is_log { ", log" } else { "" };
        let across = format!("{} ({}{})", self.axis.name(), self.axis.unit(), log(&x));
        let up = format!("{}{})", self.measure.title(), log(&y));
        sheet.name_axes([&across, &up], [LEFT, RIGHT], [top, top + HEIGHT]);
        sheet.finish()
    }

    fn legend(&self, sheet: &mut Sheet) {
        for Source { sweep, name, held, crossover } in &self.sources {
            if let Some(name) = name {
                let y = sheet.y + LINE;
                sheet.add(key(*sweep, INK, MARGIN, y));
                sheet.add(mark(*sweep, INK, MARGIN + 13.0, y - 4.5));
                let facts =
                    [Some(held.clone()).filter(|it| !it.is_empty()), crossover.map(roughly)];
                let facts = String::from_iter(facts.iter().flatten().map(|it| format!("; {it}")));
                sheet.note(KEY, &format!("{name}{facts}"));
            } else if !held.is_empty() {
                sheet.note(0.0, held);
            }
        }
        let mut x = WIDTH;
        for mode in self.series.iter().map(|series| series.mode).sorted().dedup() {
            let needed = KEY + width(&name(mode));
            if x + needed > WIDTH - MARGIN {
                (x, sheet.y) = (MARGIN, sheet.y + LINE);
            }
            sheet.add(key(0, colour(mode), x, sheet.y));
            sheet.add(html! { text x=(at(x + KEY)) y=(sheet.y) { (name(mode)) } });
            x += needed + 10.0;
        }
    }

    fn scales(&self, top: f64) -> (Scale, Scale) {
        let values = || self.series.iter().flat_map(|series| &series.values);
        let across = values().map(|it| it.0).sorted_by(f64::total_cmp).dedup().collect_vec();
        let is_log =
            !matches!(self.axis, Axis::Hops | Axis::Skew) && across.len() > 1 && across[0] > 0.0;
        let always = match self.measure {
            Measure::Rate => &[][..],
            Measure::Gain => &[0.9, 1.1],
            Measure::Fill => &[0.0, 100.0],
        };
        let up = values().flat_map(|it| [it.1.least, it.1.most]).chain(always.iter().copied());
        let range = up.minmax().into_option().expect("a chart has a value").into();
        (
            Scale::through(across, is_log, [LEFT + INSET, RIGHT - INSET]),
            Scale::around(range, self.measure == Measure::Gain, [top + HEIGHT, top]),
        )
    }

    fn grid(&self, x: &Scale, y: &Scale, top: f64) -> Markup {
        // Leave out a label that would touch another. The last label is placed first, so it always
        // appears.
        let mut labels = Vec::<(f64, String)>::new();
        for &value in x.ticks.last().into_iter().chain(&x.ticks) {
            let text = self.axis.show(value).replace(' ', "");
            let place = x.place(value).min(WIDTH - width(&text) / 2.0);
            let is_clear = |it: &(f64, String)| {
                (it.0 - place).abs() >= f64::midpoint(width(&it.1), width(&text))
            };
            if labels.iter().all(is_clear) {
                labels.push((place, text));
            }
        }
        labels.rotate_left(1);
        html! {
            @for &value in &y.ticks {
                @let place = at(y.place(value));
                @let is_par = self.measure == Measure::Gain && value == 1.0;
                path d={ "M" (LEFT) " " (place) "H" (RIGHT) } stroke=(if is_par { INK } else { "#e3e3e3" }) {}
                text.y-tick x=(LEFT - 6.0) y=(place) dy="4.5" text-anchor="end" { (tick(value)) }
            }
            @for &value in &x.ticks {
                path d={ "M" (at(x.place(value))) " " (top + HEIGHT) "v4" } stroke="#888" {}
            }
            @for (place, text) in labels {
                text.x-tick x=(at(place)) y=(top + HEIGHT + LINE) text-anchor="middle" { (text) }
            }
            path d={ "M" (LEFT) " " (top) "v" (HEIGHT) "H" (RIGHT) } fill="none" stroke="#888" {}
        }
    }

    fn line(&self, Series { mode, sweep, values }: &Series, x: &Scale, y: &Scale) -> Markup {
        let corner = |(value, it): &(f64, Spread)| {
            format!("{},{}", at(x.place(*value)), at(y.place(it.median)))
        };
        html! {
            g.series data-mode=(name(*mode)) stroke=(colour(*mode)) {
                polyline points=(values.iter().map(corner).join(" ")) fill="none" stroke-width="2"
                    stroke-dasharray=(STYLES[*sweep].0) {}
                @for &(value, Spread { least, median, most, .. }) in values {
                    @let across = x.place(value);
                    path d={ "M" (at(across)) " " (at(y.place(least))) "V" (at(y.place(most))) } opacity="0.7" {}
                    g.mark data-x=(value) {
                        title { (name(*mode)) ", " (self.axis.phrase(value)) ": " (self.measure.show(median)) }
                        (mark(*sweep, colour(*mode), across, y.place(median)))
                    }
                }
            }
        }
    }
}
