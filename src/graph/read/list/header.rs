//! Finds the header of an edge list where no row plainly names both ends, and tells a header from an edge.

use super::columns::{by_heading, has_all, numbered, role};
use super::dialect::{Dialect, Row, integer_label, split};
use super::digit_groups::majority;
use super::rows::{
    MOST_HEADER_ROWS, has_ascending_start, has_number, has_recurring_vertex, is_frame_header,
    is_numeric, later, texts, usual_width,
};
use super::sniff::Sniffer;
use crate::graph::read::fields::number;
use crate::io::{has_row_names, quote};

/// Whether the words of a comment are a sentence, and no headings.
fn is_prose(words: &[String]) -> bool {
    const COMMON: &str = "an and are between by data directed edge edges for graph in is list network of on the undirected with";
    let is_odd = |word: &String| {
        !word.contains(char::is_alphabetic)
            || word.ends_with([':', '.'])
            || COMMON.split(' ').any(|it| word.eq_ignore_ascii_case(it))
    };
    let is_repeat = |at: usize| {
        let end = |word: &String| role(word).map(|it| it.0).filter(|&role| role < 2);
        words[..at]
            .iter()
            .any(|it| *it == words[at] || end(it).is_some() && end(it) == end(&words[at]))
    };
    words.iter().any(is_odd) || (0..words.len().min(100)).any(is_repeat)
}

impl<'a> Sniffer<'a> {
    /// The headings in the last comment that has some.
    pub(super) fn comment_headings(
        &self,
        separator: Option<u8>,
        width: usize,
    ) -> Option<Vec<String>> {
        let is_header = |fields: &Vec<String>| match by_heading(fields) {
            _ if fields.len() == width && has_all(fields, self.request.asked) => true,
            _ if is_prose(fields) => false,
            _ if fields.len() != width => {
                fields.len() < width
                    && fields.iter().all(|it| role(it).is_some())
                    && self.names_ends(fields)
            }
            [.., Some(weight)] if weight > 2 => true,
            _ => self.names_ends(fields),
        };
        let comments =
            self.sample.comments.iter().rev().filter(|_| self.reader.header_rows.is_none());
        // A comment may start with a word such as "Columns:", and may use another separator than the rows.
        let unlabelled =
            |text: &'a [u8]| memchr::memmem::find(text, b": ").map(|at| &text[at + 2..]);
        let readings = comments
            .flat_map(|text| [unlabelled(text), Some(&text[..])])
            .flatten()
            .flat_map(|text| {
                [separator.unwrap_or(b'\t'), b',', b' ']
                    .map(|it| texts(&split(text, Some(it)).unwrap_or_default()))
            });
        readings.into_iter().find(is_header)
    }

    /// The headings of a file in which no row names both ends.
    pub(super) fn other_headings(&self, separator: Option<u8>, rows: &[Row]) -> Vec<String> {
        if self.reader.header_rows.is_some() {
            let skipped = self.skipped_headings(separator);
            return if has_all(&skipped, self.request.asked) { skipped } else { Vec::new() };
        }
        // A data frame leaves its column of row numbers without a heading.
        let has_index = rows[0].len() > 2
            && rows[0][0].is_empty()
            && majority(later(rows), |row| row.len() > 2 && !row[0].is_empty());
        let asked = self.request.asked;
        let is_missing = self.dictionaries.is_empty()
            && asked.iter().any(|name| numbered(asked, name).is_none());
        let comment = self.comment_headings(separator, usual_width(rows));
        // If the asked headings are missing, the error shows the first row.
        comment
            .unwrap_or_else(|| if has_index || is_missing { texts(&rows[0]) } else { Vec::new() })
    }

    fn skipped_headings(&self, separator: Option<u8>) -> Vec<String> {
        let marks = self.sample.skipped.iter().take_while(|it| b"#%".contains(it)).count();
        texts(&split(&self.sample.skipped[marks..], separator.or(Some(b' '))).unwrap_or_default())
    }

    /// A doubt, if the line before the edges was not taken as their header but may name other columns.
    pub(super) fn unread_header(&self, dialect: &Dialect, rows: &[Row]) -> Option<String> {
        let (&Dialect { separator, width, .. }, ends) = (dialect, &dialect.columns.ends);
        let is_bare = dialect.preamble.is_empty()
            && dialect.columns.names[0] == "1"
            && self.request.asked.is_empty();
        let last = self
            .sample
            .comments
            .last()
            .map(|text| split(text, separator.or(Some(b' '))).unwrap_or_default());
        if is_bare
            && width > 2
            && last.is_some_and(|words| words.len() == width && !is_prose(&texts(&words)))
        {
            return Some("the last comment may have headings that are not known".into());
        } else if is_bare
            && width > 2
            && separator == Some(b',')
            && is_frame_header(&rows[0])
            && self.reader.header_rows.is_none()
        {
            return Some(
                "the first row may be a data frame's header; if so, give --header-rows 1".into(),
            );
        }
        let skipped = self.skipped_headings(separator);
        let [source, target, weight] = by_heading(&skipped);
        let is_unknown =
            width > 2 && (width - 1..=width).contains(&skipped.len()) && !is_prose(&skipped);
        let is_elsewhere = source.zip(target).map_or(is_unknown, |it| *ends != [it.0, it.1])
            || self.request.needs_weights && weight.is_some_and(|column| column != 2);
        (is_elsewhere && self.request.asked.is_empty())
            .then(|| "--header-rows skips a header that may name other columns".into())
    }

    pub(super) fn has_row_names(&self, header: usize) -> bool {
        has_row_names(self.texts[header], self.texts[header + 1..].iter().copied())
    }

    /// For a header that is one field short of the rows: moves the headings right if the first column names the rows.
    /// Otherwise the last column has no heading. Returns any doubt.
    pub(super) fn align_short_header(
        &self,
        headings: &mut Vec<String>,
        rows: &[Row],
        header: usize,
    ) -> Option<String> {
        let (edges, [source, target, weight]) = (&rows[header + 1..], by_heading(headings));
        let is_counted = |start: usize| {
            edges.iter().zip(start..).all(|(row, it)| row.first() == Some(&it.to_string().into()))
        };
        let are_numbers =
            |column: Option<usize>| column.map(|it| majority(edges, |row| has_number(row, it)));
        let is_misfit =
            are_numbers(source) != are_numbers(target) || are_numbers(weight) == Some(false);
        let is_numbered = edges.len() > 2 && (is_counted(0) || is_counted(1));
        // A path with its weights also counts in its first column.
        let is_path = edges.windows(2).all(|pair| pair[0].get(1) == pair[1].first());
        let ends_whole = majority(edges, |row| {
            row.last().is_some_and(|it| integer_label(it).is_some() || number(it).is_err())
        });
        let is_spaced = !self.texts[header].contains(&b',');
        let is_sure = self.has_row_names(header) || is_misfit && is_numbered;
        let is_likely = is_numbered && (weight.is_some() || is_spaced && ends_whole && !is_path);
        if is_sure || is_likely || is_misfit && are_numbers(source) == Some(true) {
            headings.insert(0, String::new());
        } else if !has_ascending_start(edges) {
            return None;
        }
        let asked = self.request.asked;
        let is_settled = is_sure || asked.iter().any(|name| numbered(asked, name).is_some());
        (!is_settled).then(|| {
            "the header is one field short of the rows, so columns are best given by number".into()
        })
    }

    /// The message for a row that may be an edge or a header. `--header-rows` alone takes the first columns, so it
    /// is advised alone only where those are the only choice.
    pub(super) fn edge_or_heading(&self, dialect: &Dialect, row: usize) -> String {
        let skip = "give --header-rows with the number of lines before the edges, even 0";
        let advice = match dialect.width == 2 && dialect.columns.are_first()
            || !self.request.asked.is_empty()
        {
            true => {
                format!("{skip}; or if it is the header, name its columns with --columns FROM,TO")
            }
            false => format!(
                "if it is the header, name the ends with --columns FROM,TO; if not, number them there, and also {skip}"
            ),
        };
        format!("{} may be an edge or a heading; {advice}", quote(self.texts[row]))
    }

    /// Counts the rows before the edges, when no row names the columns with known words. The error is
    /// the index of a row that could be either an edge or a header.
    pub(super) fn unnamed_header(
        &self,
        dialect: &Dialect,
        rows: &[Row],
        doubt: &mut Option<String>,
    ) -> Result<usize, usize> {
        let (ends, weight) = (&dialect.columns.ends, dialect.columns.weight);
        if dialect.is_numeric {
            let is_text = |row: &&Row| {
                !(0..row.len()).all(|column| has_number(row, column)) && !is_numeric(row, ends)
            };
            let skipped = rows.iter().take_while(is_text).count();
            let alike = rows[..skipped].iter().filter(|row| row.len() == dialect.width).count();
            let is_damaged = |row: &Row| {
                row.len() == dialect.width && ends.iter().any(|&end| is_numeric(row, &[end]))
            };
            return match rows[..skipped].iter().position(is_damaged) {
                Some(row) => Err(row),
                None if alike <= 2 && skipped < rows.len() && skipped <= MOST_HEADER_ROWS => {
                    Ok(skipped)
                }
                None => Err(0),
            };
        }
        for (index, row) in rows.iter().enumerate().take(MOST_HEADER_ROWS) {
            let is_full = row.len() == dialect.width;
            if has_recurring_vertex(dialect, rows, index) {
                return Ok(index);
            } else if index == 0
                && is_frame_header(row)
                && !rows[1..].iter().any(|it| is_numeric(it, &ends[..1]))
                || self.common_row == Some(self.texts[index])
                || row.len() + 1 == dialect.width && self.has_row_names(index)
            {
                return Ok(index + 1);
            } else if index + 1 == rows.len() {
                return Ok(index);
            } else if let Some(weight) = weight.filter(|_| is_full) {
                return Ok(index + usize::from(!has_number(row, weight)));
            } else if rows[index + 1..].contains(row) {
                *doubt = Some(format!(
                    "{} is taken for an edge, but may be a header that repeats",
                    quote(self.texts[index])
                ));
                return Ok(index);
            } else if is_full || row.len() > 1 && dialect.separator != Some(b' ') {
                return Err(index);
            }
        }
        Err(0)
    }
}
