//! Formats text for a terminal or a report.

use itertools::Itertools;

/// `text`, without characters that could control a terminal or that XML forbids.
pub fn plain(text: &str) -> String {
    text.replace(|it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}'), " ")
}

/// A longer cell does not widen its column.
const MOST_COLUMN_WIDTH: usize = 40;

/// A line for each row. The first `words` columns are aligned to the left, and the others to the right.
pub fn align(rows: &[Vec<String>], words: usize) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows[0].len()).map(|it| width(it).min(MOST_COLUMN_WIDTH)));
    let cell = |(column, text): (usize, &String)| match column < words {
        true => format!("{text:0$}", widths[column]),
        false => format!("{text:>0$}", widths[column]),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).join("  ")).collect()
}

/// Prints a warning on standard error.
pub fn warn(message: impl std::fmt::Display) {
    say(&format!("warning: {message}"));
}

/// Prints a line on standard error, in one write. A closed stream is no error.
pub fn say(line: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), (plain(line) + "\n").as_bytes());
}
