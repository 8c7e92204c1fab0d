//! What all plots share: their size, their heading, and what colours and line styles mean.

use maud::{Markup, html};

use crate::harness::Mode;
use crate::text::plain;

pub const WIDTH: f64 = 440.0;
pub const MARGIN: f64 = 10.0;
pub const LINE: f64 = 18.0;
pub const INK: &str = "#222";
/// The width of a letter, in the widest of the usual fonts.
pub const LETTER: f64 = 7.8;

/// A sweep's dashes, and the outline of its marks around their centre.
pub const STYLES: [(&str, &str); 6] = [
    ("none", "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z"),
    ("7 4", "M-3.5-3.5h7v7h-7z"),
    ("2 3", "M0-4.5l4.5 8h-9z"),
    ("9 3 2 3", "M0-5l5 5-5 5-5-5z"),
    ("13 4", "M0 4.5l4.5-8h-9z"),
    ("2 7", "M-4-4l8 8m0-8l-8 8"),
];

/// From Okabe and Ito's palette, which the colour-blind can tell apart. Raw modes are the warm ones.
pub fn colour(mode: Mode) -> &'static str {
    match mode {
        Mode::Conveyor => "#0072b2",
        Mode::Direct => "#d55e00",
        Mode::DirectNbi => "#e69f00",
        Mode::Queue => "#009e73",
        Mode::Combine => "#cc79a7",
    }
}

/// Rounds a coordinate to the precision that a reader can see.
pub fn at(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// The approximate width of a character, in tenths of a usual letter.
fn tenths(letter: char) -> usize {
    match letter {
        'M' | 'W' | 'm' | 'w' | '@' | '%' => 17,
        'A'..='Z' | '<' | '>' | '=' | '&' | '#' | '+' | '~' | '^' => 14,
        ' ' | ',' | '.' | 'i' | 'l' => 6,
        '!'..='~' => 10,
        _ => 20,
    }
}

pub fn width(text: &str) -> f64 {
    text.chars().map(tenths).sum::<usize>() as f64 / 10.0 * LETTER
}

/// Breaks text into lines of at most `most` characters, at spaces where possible.
pub fn wrap(text: &str, most: usize) -> Vec<String> {
    wrap_by(text, |line| line.chars().count() <= most)
}

fn wrap_by(text: &str, fits: impl Fn(&str) -> bool) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    for letter in text.chars() {
        line.push(letter);
        if !fits(line.trim_end()) {
            // A number stays with its unit.
            let mut spaces = line.rmatch_indices(' ').map(|it| it.0);
            let space = spaces.find(|&it| !line[..it].ends_with(|it: char| it.is_ascii_digit()));
            let cut = space.map_or(line.len() - letter.len_utf8(), |space| space + 1);
            let rest = line.split_off(cut);
            lines.push(std::mem::replace(&mut line, rest).trim_end().to_owned());
        }
    }
    lines.push(line);
    lines
}

/// A plot, filled from the top.
pub struct Sheet {
    title: String,
    parts: Vec<Markup>,
    /// The sheet is still empty below this coordinate.
    pub y: f64,
}

impl Sheet {
    pub fn new(title: &str) -> Self {
        let (title, mut parts, mut y) = (plain(title), Vec::new(), 6.0);
        for line in wrap_by(&title, |line| width(line) * 1.2 <= WIDTH - 2.0 * MARGIN) {
            y += LINE;
            parts
                .push(html! { text x=(MARGIN) y=(y) font-size="14" font-weight="bold" { (line) } });
        }
        Self { title, parts, y }
    }

    pub fn add(&mut self, part: Markup) {
        self.parts.push(part);
    }

    /// Adds as many lines as the text takes.
    pub fn note(&mut self, indent: f64, text: &str) {
        for line in wrap_by(&plain(text), |line| width(line) <= WIDTH - 2.0 * MARGIN - indent) {
            self.y += LINE;
            self.add(html! { text x=(MARGIN + indent) y=(self.y) fill="#555" { (line) } });
        }
    }

    /// Writes the titles of both axes of a frame with these edges, leaving a line below the frame
    /// for the ticks.
    pub fn name_axes(
        &mut self,
        [x, y]: [&str; 2],
        [left, right]: [f64; 2],
        [top, bottom]: [f64; 2],
    ) {
        self.y = bottom + 2.0 * LINE + 4.0;
        let turn =
            format!("translate({} {}) rotate(-90)", MARGIN + 10.0, f64::midpoint(top, bottom));
        self.add(html! {
            text.x-title x=(f64::midpoint(left, right)) y=(self.y) text-anchor="middle" { (x) }
            text.y-title transform=(turn) text-anchor="middle" { (y) }
        });
    }

    /// An SVG that stands alone, and can also be put in a page.
    pub fn finish(self) -> Markup {
        let height = self.y + MARGIN;
        html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(height)
                viewBox={ "0 0 " (WIDTH) " " (height) } role="img" aria-label=(self.title)
                font-family="Helvetica, Arial, sans-serif" font-size="13" fill=(INK) {
                rect width=(WIDTH) height=(height) fill="#fff" {}
                @for part in &self.parts { (part) }
            }
        }
    }
}

#[test]
fn a_number_is_not_parted_from_its_unit() {
    assert_eq!(wrap("With 8 B items", 7), ["With", "8 B", "items"]);
}
