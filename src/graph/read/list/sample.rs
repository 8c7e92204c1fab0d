//! The first rows of an edge list in text, and what the comments before them say.

use crate::graph::read::Reader;
use crate::graph::read::fields::Fields;
use crate::io::{Lines, Parsed, Syntax, is_comment};

/// The sample ends after this many rows, or after `MOST_BYTES`.
const MOST_ROWS: usize = 1000;
const MOST_BYTES: u64 = 16 << 20;
/// Of the comments before the first row, the sample keeps the last so many.
const MOST_COMMENTS: usize = 100;

pub(super) struct SampledRow {
    /// The numbers of the row's first and last line.
    pub lines: [u64; 2],
    pub text: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Sample {
    pub rows: Vec<SampledRow>,
    /// Whether the file has no other rows.
    pub is_whole: bool,
    /// Whether any line looks like a comment, but may be a row that starts with `#`.
    pub has_tagged_rows: bool,
    /// The comments before the first row, without their marks.
    pub comments: Vec<Vec<u8>>,
    /// The last of the reader's `header_rows`.
    pub skipped: Vec<u8>,
    /// If the file starts with KONECT's banner, which fixes the columns: whether the banner says `sym`.
    pub konect: Option<bool>,
}

/// The commonest separator outside a row's quotes, if the row has any.
fn likely_separator(row: &[u8]) -> Option<u8> {
    let outside = row.split(|&byte| byte == b'"').step_by(2).flatten();
    let count = |separator: &u8| outside.clone().filter(|&byte| byte == separator).count();
    b"|;,\t".iter().copied().max_by_key(count).filter(|it| count(it) > 0)
}

/// Whether a line only draws a rule, as SQL shells and Markdown put under a header.
#[inline]
pub(super) fn is_rule(line: &[u8]) -> bool {
    line.iter().all(|byte| b"-=+|:,; \t".contains(byte))
        && line.windows(2).any(|pair| pair == b"--" || pair == b"==")
}

impl Sample {
    /// `lines` must be rewindable, and at the file's start.
    pub fn read(lines: &mut Lines, reader: &Reader) -> Parsed<Self> {
        let (mut sample, mut tagged) = (Self::default(), Vec::new());
        while sample.rows.len() < MOST_ROWS && lines.offset() < MOST_BYTES {
            if !lines.advance()? {
                sample.is_whole = true;
                break;
            } else if lines.line().contains(&0) {
                return Err(
                    "this is not plain text in ASCII or UTF-8, nor such text compressed".into()
                );
            }
            let is_skipped = reader.header_rows.is_some_and(|rows| lines.count <= rows);
            match Fields::new(lines.line()).all() {
                [b"%", kind @ (b"sym" | b"asym"), ..] if lines.count == 1 => {
                    sample.konect = Some(*kind == b"sym")
                }
                [b"%", b"bip", ..]
                    if lines.count == 1 && reader.format.is_none() && !is_skipped =>
                {
                    return Err("the two sides of a bipartite file use the same numbers; to take those as the same vertices, give --format edges".into());
                }
                [b"%", b"bip", ..] if lines.count == 1 => sample.konect = Some(false),
                [[b'#', _, ..], _, ..] if tagged.len() < MOST_ROWS && !is_skipped => {
                    tagged.push(SampledRow { lines: [lines.count; 2], text: lines.line().into() });
                }
                _ => {}
            }
            if is_skipped {
                sample.skipped = lines.line().into();
            }
            if !is_skipped && (!is_comment(lines.line()) || lines.line().starts_with(b"\"")) {
                // The separator is not known yet, so quotes are followed with that of the row before.
                let before = sample.rows.last().and_then(|row| likely_separator(&row.text));
                let other = if lines.line().starts_with(b"\"") { b',' } else { b' ' };
                lines.join_quoted(Syntax::new(
                    before.or(likely_separator(lines.line())).unwrap_or(other),
                ))?;
            }
            if is_comment(lines.line()) {
                let text = &lines.line()
                    [lines.line().iter().take_while(|it| b"#% \t".contains(it)).count()..];
                sample
                    .comments
                    .extend((sample.rows.is_empty() && !text.is_empty()).then(|| text.into()));
                sample.comments.drain(..sample.comments.len().saturating_sub(MOST_COMMENTS));
            } else if !is_skipped && !is_rule(lines.line()) {
                sample.rows.push(SampledRow {
                    lines: [lines.count, lines.last()],
                    text: lines.line().into(),
                });
            }
        }
        // In a short list of numbers, the repeats of a header could outvote the edges.
        let has_letters = |row: &SampledRow| row.text.iter().any(u8::is_ascii_alphabetic);
        if let Some((first, rest)) = sample.rows.split_first()
            && has_letters(first)
            && rest.iter().any(|row| !has_letters(row))
            && rest.iter().all(|row| row.text == first.text || !has_letters(row))
        {
            let first = first.lines;
            sample.rows.retain(|row| row.lines == first || !has_letters(row));
        }
        sample.has_tagged_rows = !tagged.is_empty();
        // Every source may be a name such as `#rust`.
        if sample.rows.is_empty() && !tagged.is_empty() {
            (sample.rows, sample.comments) = (tagged, Vec::new());
        }
        Ok(sample)
    }

    /// Whether the file calls itself undirected, and whether it calls itself directed.
    pub fn directions(&self) -> (bool, bool) {
        let text = String::from_utf8_lossy(&self.comments.join(&b' ')).to_ascii_lowercase();
        let words = Vec::from_iter(
            text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()),
        );
        let (mut undirected, mut directed) = (false, false);
        for (at, &word) in
            words.iter().enumerate().filter(|it| matches!(*it.1, "undirected" | "directed"))
        {
            let is_denied =
                words[at.saturating_sub(2)..at].iter().any(|it| matches!(*it, "not" | "non"))
                    || matches!(words.get(at + 1), Some(&("false" | "no" | "0")));
            *if (word == "undirected") != is_denied { &mut undirected } else { &mut directed } =
                true;
        }
        self.konect.map_or((undirected, directed), |is_symmetric| (is_symmetric, !is_symmetric))
    }
}
