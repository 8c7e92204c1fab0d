//! Draws a heat map of the bytes between each source and destination.

use maud::{Markup, html};

use super::sheet::{INK, LINE, Sheet, at, width};
use crate::harness::name;
use crate::results::Row;
use crate::units::volume;

const LEFT: f64 = 86.0;
const SIDE: f64 = 256.0;
/// The number of shades in the legend.
const SHADES: u32 = 16;
/// With more groups than this, cells are too small for their figures.
const MOST_WRITTEN: usize = 4;

/// The colour for a fraction of the heaviest traffic: white for 0, and dark for 1. No mode has this
/// hue.
fn shade(part: f64) -> String {
    let [red, green, blue] = [63.0, 35.0, 115.0].map(|dark| (255.0 + (dark - 255.0) * part) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// `None` if the row has no square traffic matrix, or the matrix is all zeros.
pub fn draw(subject: &str, whose: &str, row: &Row) -> Option<Markup> {
    let cells =
        row.figures.traffic.as_ref().filter(|it| it.iter().all(|row| row.len() == it.len()))?;
    let most = cells.iter().flatten().copied().max().filter(|&most| most > 0)? as f64;
    let (groups, pes) = (cells.len(), row.point.pes);
    let mut sheet = Sheet::new(&format!("{subject}: traffic"));
    sheet.note(0.0, &format!("{whose}{}, {}", name(row.point.mode), row.point.values()));
    let grouping =
        if pes > groups as u64 { format!(", by {groups} groups") } else { String::new() };
    sheet.note(0.0, &format!("Bytes of buffers in one run{grouping}"));

    let (top, side, key) = (sheet.y + 2.0 * LINE, SIDE / groups as f64, LEFT + SIDE + 38.0);
    let first =
        |group: usize| (group as u64).saturating_mul(pes).div_ceil(groups as u64).to_string();
    let every = ((width(&first(groups - 1)) + 6.0).max(LINE) / side).ceil() as usize;
    let middle = |group: usize| (group as f64 + 0.5) * side;
    let step = (SIDE - 2.0 * LINE) / f64::from(SHADES);
    sheet.add(html! {
        @for (source, sent) in cells.iter().enumerate() {
            @for (target, &bytes) in sent.iter().enumerate() {
                @let (part, text) = (bytes as f64 / most, volume(bytes as f64));
                rect.cell x=(at(LEFT + target as f64 * side)) y=(at(top + source as f64 * side))
                    width=(at(side)) height=(at(side)) fill=(shade(part)) stroke="#ddd" {
                    title { (first(source)) " to " (first(target)) ": " (text) }
                }
                @if groups <= MOST_WRITTEN {
                    text x=(at(LEFT + middle(target))) y=(at(top + middle(source) + 4.0)) font-size="12"
                        text-anchor="middle" fill=(if part > 0.6 { "#fff" } else { INK }) { (text) }
                }
            }
        }
        @for group in (0..groups).step_by(every) {
            text x=(LEFT - 6.0) y=(at(top + middle(group) + 4.5)) text-anchor="end" { (first(group)) }
            text x=(at(LEFT + middle(group))) y=(top + SIDE + LINE) text-anchor="middle" { (first(group)) }
        }
        @for index in 0..SHADES {
            rect x=(key) y=(top + LINE + f64::from(index) * step) width="16" height=(step + 0.5)
                fill=(shade(1.0 - f64::from(index) / f64::from(SHADES - 1))) {}
        }
        rect x=(key) y=(top + LINE) width="16" height=(SIDE - 2.0 * LINE) fill="none" stroke="#888" {}
        text x=(key + 8.0) y=(top + 11.0) text-anchor="middle" { (volume(most)) }
        text x=(key + 8.0) y=(top + SIDE) text-anchor="middle" { "0 B" }
    });
    sheet.name_axes(["destination (PE)", "source (PE)"], [LEFT, LEFT + SIDE], [top, top + SIDE]);
    Some(sheet.finish())
}
