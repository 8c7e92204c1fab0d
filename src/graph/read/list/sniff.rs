//! Infers the dialect of an edge list from a sample of its first rows, and finds where the edges start.

use std::collections::HashMap;

use super::columns::{Columns, NO_WEIGHTS, Request, Shape, by_heading, has_all, numbered, role};
use super::dialect::{Dialect, Row, attributes, integer_label, split, split_attributes};
use super::digit_groups::{
    doubtful_commas, has_inner_commas, has_spaced_groups, majority, may_have_inner_commas,
};
use super::foreign::{graph_language, is_dense_matrix};
use super::sample::Sample;
use crate::graph::read::fields::{is_grouped, is_grouped_value, number};
use crate::graph::read::{Format, Reader, Weights};
use crate::io::{has_row_names, quote};

/// A header row is looked for only among this many rows.
const MOST_HEADER_ROWS: usize = 20;

/// The error has the index of the sampled row at fault, if there is such a row.
pub(super) type Sniffed<T> = Result<T, (Option<usize>, String)>;

/// Whether the row has integers in these columns. A number with thousands separators counts, so
/// that such a row is later refused instead of being taken for names or a header.
fn is_numeric(row: &Row, columns: &[usize]) -> bool {
    columns.iter().all(|&column| {
        row.get(column).is_some_and(|it| integer_label(it).is_some() || is_grouped(it, b','))
    })
}

fn has_number(row: &Row, column: usize) -> bool {
    row.get(column).is_some_and(|field| number(field).is_ok())
}

fn texts(row: &Row) -> Vec<String> {
    row.iter().map(|field| String::from_utf8_lossy(field).into()).collect()
}

/// The rows that surely hold no title or header.
fn later(rows: &[Row]) -> &[Row] {
    &rows[rows.len() / 2..]
}

fn usual_width(rows: &[Row]) -> usize {
    let mut widths = HashMap::<usize, usize>::new();
    later(rows).iter().for_each(|row| *widths.entry(row.len()).or_default() += 1);
    widths.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(0, |it| it.0)
}

pub(super) struct Sniffer<'a> {
    sample: &'a Sample,
    reader: &'a Reader,
    request: Request<'a>,
    /// A row with which several of the files start.
    common_row: Option<&'a [u8]>,
    /// The sampled rows, without any dictionary at their ends.
    texts: Vec<&'a [u8]>,
    /// Those dictionaries, if most rows have one.
    dictionaries: Vec<&'a str>,
}

impl<'a> Sniffer<'a> {
    pub fn new(
        sample: &'a Sample,
        reader: &'a Reader,
        request: Request<'a>,
        common_row: Option<&'a [u8]>,
    ) -> Self {
        let mut texts = Vec::from_iter(sample.rows.iter().map(|row| &row.text[..]));
        let has_ends = |text: &[u8]| text.iter().any(|byte| b" \t,;".contains(byte));
        let parts =
            |text| split_attributes(text).filter(|it| has_ends(it.0) && !it.0.contains(&b'"'));
        let mut dictionaries = Vec::new();
        // Under a header, the dictionary is one more column.
        if texts.first().is_some_and(|text| parts(text).is_some())
            && majority(&texts, |text| parts(text).is_some())
        {
            for text in &mut texts {
                dictionaries.extend(parts(text).map(|(ends, inner)| (*text = ends, inner).1));
            }
        }
        Self { sample, reader, request, common_row, texts, dictionaries }
    }

    fn split_all(&self, separator: Option<u8>) -> Vec<Row> {
        self.texts.iter().map(|text| split(text, separator).unwrap_or_default()).collect()
    }

    /// The rows that may be a header.
    fn top<'r>(&self, rows: &'r [Row]) -> &'r [Row] {
        &rows
            [..if self.reader.header_rows.is_some() { 0 } else { MOST_HEADER_ROWS.min(rows.len()) }]
    }

    /// Whether these fields name both ends.
    fn names_ends(&self, fields: &[String]) -> bool {
        let Request { asked, earlier, .. } = self.request;
        has_all(fields, asked)
            || has_all(fields, earlier)
            || matches!(by_heading(fields), [Some(_), Some(_), _])
    }

    /// For a later file: the dialect of the `first` file, if this file looks like more rows of that table.
    pub fn continued(&self, first: &Dialect) -> Option<Dialect> {
        let (rows, Columns { ends, weight, .. }) =
            (self.split_all(first.separator), &first.columns);
        let header = self
            .texts
            .iter()
            .take_while(|text| first.preamble.iter().any(|it| it == *text))
            .count();
        let is_edge = |row: &Row| {
            (!first.is_numeric || is_numeric(row, ends))
                && weight.is_none_or(|column| {
                    row.get(column).is_none_or(|it| it.is_empty() || has_number(row, column))
                })
        };
        let is_same = header > 0
            || usual_width(&rows) == first.width
                && is_edge(&rows[0])
                && first.attribute.is_some() != self.dictionaries.is_empty()
                && !self.top(&rows).iter().any(|row| self.names_ends(&texts(row)))
                && self.comment_headings(first.separator, first.width).is_none();
        if !is_same {
            return None;
        }
        let mut dialect = first.clone();
        if header == 0
            && !first.preamble.is_empty()
            && !(first.is_numeric && first.columns.are_first())
        {
            dialect.columns.doubt = Some("this file lacks the first file's header".into());
        }
        if !self.sample.comments.is_empty() {
            self.set_direction(&mut dialect);
        }
        Some(dialect)
    }

    /// Returns the dialect, and the number of sampled rows before the edges.
    pub fn infer(&self) -> Sniffed<(Dialect, usize)> {
        if let Some(language) = graph_language(&self.texts) {
            return Err((
                None,
                format!("this is {language}, and no edge list; save its edges as CSV"),
            ));
        }
        let (separator, mut rows) = self.separator()?;
        let header = self.top(&rows).iter().position(|row| self.names_ends(&texts(row)));
        if header.is_none() {
            self.refuse_other_readings(separator, &rows)?;
        }
        let (mut separator, mut doubt) = (Some(separator), None);
        let mut headings = match header {
            Some(row) => texts(&rows[row]),
            None => self.other_headings(separator, &rows),
        };
        if let Some(row) =
            header.filter(|&row| row + 1 < rows.len() && headings.len() + 1 == usual_width(&rows))
        {
            doubt = self.align_short_header(&mut headings, &rows, row);
        }
        let mut columns = self.choose(&headings, &rows)?;
        if self.is_loose(separator, &rows, &columns, header.is_some()) {
            (separator, rows) = (None, self.split_all(None));
            columns = self.choose(&headings, &rows)?;
        }
        let mut dialect = self.dialect(separator, &rows, columns)?;
        let skipped = match header {
            Some(last) => (0..=last)
                .find(|&row| {
                    !dialect.is_numeric
                        && self.is_guessed()
                        && has_recurring_vertex(&dialect, &rows, row)
                })
                .map_or(Ok(last + 1), Err),
            None if self.reader.header_rows.is_some() => Ok(0),
            None if headings.first().is_some_and(String::is_empty) => Ok(1),
            None => self.unnamed_header(&dialect, &rows, &mut doubt),
        };
        let skipped = skipped.map_err(|row| (Some(row), self.edge_or_heading(&dialect, row)))?;
        // A header that does not name the ends may still name the weight.
        if header.is_none()
            && let Some(row) = rows[..skipped].iter().rposition(|row| row.len() > 1)
        {
            let is_short = rows[row].len() + 1 == dialect.width && self.has_row_names(row);
            if is_short || rows[row].len() >= dialect.width {
                headings =
                    is_short.then(String::new).into_iter().chain(texts(&rows[row])).collect();
                dialect = self.dialect(separator, &rows, self.choose(&headings, &rows)?)?;
            }
        }
        dialect.headings = if header.is_some() { headings } else { Vec::new() };
        // A data frame's header may be `0,1`, and then the same row is an edge wherever it comes again.
        let preamble = (0..skipped).filter(|&row| {
            !is_numeric(&rows[row], &dialect.columns.ends) || rows[row][0].is_empty()
        });
        dialect.preamble = preamble.map(|row| self.texts[row].into()).collect();
        dialect.columns.doubt = dialect
            .columns
            .doubt
            .or(doubt)
            .or(self.unread_header(&dialect.columns.ends, separator));
        self.set_direction(&mut dialect);
        self.check_weights(&dialect, &rows, skipped).map(|()| (dialect, skipped))
    }

    /// Whether a row is taken for the header only because of its words.
    fn is_guessed(&self) -> bool {
        let Request { asked, earlier, .. } = self.request;
        earlier.is_empty() && asked.iter().all(|name| numbered(asked, name).is_some())
    }

    /// The first usual separator that splits most rows, and the rows split there.
    fn separator(&self) -> Sniffed<(u8, Vec<Row>)> {
        let is_heading = |row: &Row| self.names_ends(&texts(row)) && !row.concat().contains(&b',');
        let are_commas_inner = b" |".map(|it| self.split_all(Some(it))).iter().any(|rows| {
            majority(later(rows), has_inner_commas)
                || majority(later(rows), may_have_inner_commas)
                    && self.top(rows).iter().any(is_heading)
        });
        let separators = b"\t;,| ".iter().copied().filter(|&it| it != b',' || !are_commas_inner);
        let mut splits = separators.map(|it| (it, self.split_all(Some(it))));
        splits.find(|(_, rows)| majority(later(rows), |row| row.len() > 1)).ok_or_else(|| {
            (
                Some(self.texts.len() / 2),
                "expected edges, each a line with a source and a target".into(),
            )
        })
    }

    /// For rows without a known header: fails if they may be a dense matrix, or numbers with commas inside.
    fn refuse_other_readings(&self, separator: u8, rows: &[Row]) -> Sniffed<()> {
        let is_told = !self.request.asked.is_empty()
            || self.reader.format.is_some()
            || self.sample.konect.is_some();
        if !is_told
            && self.request.earlier.is_empty()
            && is_dense_matrix(rows, self.sample.is_whole)
        {
            let cure = "save its entries as edges or as Matrix Market; if the rows are edges, give --columns";
            return Err((
                None,
                format!("this looks like a dense matrix, and no edge list; {cure}"),
            ));
        }
        let is_checked = separator == b',' && self.reader.header_rows.is_none();
        let others = b" |".map(|it| if is_checked { self.split_all(Some(it)) } else { Vec::new() });
        match is_checked.then(|| doubtful_commas([&others[0], &others[1]], rows)).flatten() {
            None => Ok(()),
            Some(row) => {
                let advice = "save numbers without commas, or if the commas separate fields, \
                              give --header-rows with the number of lines before the edges, even 0";
                let text = quote(self.texts[row]);
                Err((
                    Some(row),
                    format!("the commas in {text} may mark thousands or decimals; {advice}"),
                ))
            }
        }
    }

    /// The headings in the last comment that has some.
    fn comment_headings(&self, separator: Option<u8>, width: usize) -> Option<Vec<String>> {
        let is_header = |fields: &Vec<String>| match by_heading(fields) {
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
    fn other_headings(&self, separator: Option<u8>, rows: &[Row]) -> Vec<String> {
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

    /// A doubt, if `header_rows` has skipped a header that puts the columns elsewhere.
    fn unread_header(&self, ends: &[usize; 2], separator: Option<u8>) -> Option<String> {
        let [source, target, weight] = by_heading(&self.skipped_headings(separator));
        let is_elsewhere = source.zip(target).is_some_and(|it| *ends != [it.0, it.1])
            || self.request.needs_weights && weight.is_some_and(|column| column != 2);
        (is_elsewhere && self.request.asked.is_empty())
            .then(|| "--header-rows skips a header that names other columns".into())
    }

    fn has_row_names(&self, header: usize) -> bool {
        has_row_names(self.texts[header], self.texts[header + 1..].iter().copied())
    }

    /// For a header that is one field short of the rows: moves the headings right if the first column names the rows.
    /// Otherwise the last column has no heading. Returns any doubt.
    fn align_short_header(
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
        let is_sure = self.has_row_names(header) || is_misfit && is_numbered;
        if is_sure
            || is_numbered && weight.is_some()
            || is_misfit && are_numbers(source) == Some(true)
        {
            headings.insert(0, String::new());
        } else if !is_numbered {
            return None;
        }
        let is_numeric =
            self.request.asked.iter().any(|name| numbered(self.request.asked, name).is_some());
        (!is_sure && !is_numeric).then(|| "the header is one field short of the rows".into())
    }

    fn choose(&self, headings: &[String], rows: &[Row]) -> Sniffed<Columns> {
        let (width, most_width) =
            (usual_width(rows), later(rows).iter().map(Vec::len).max().unwrap_or(0));
        let holds_numbers = &|column| majority(later(rows), |row| has_number(row, column));
        let ends = &self.request.asked[..self.request.asked.len().min(2)];
        let asked = if self.dictionaries.is_empty() { self.request.asked } else { ends };
        let shape = Shape { headings, width, most_width, holds_numbers };
        let mut columns =
            Columns::choose(&shape, Request { asked, ..self.request }).map_err(|it| (None, it))?;
        columns.doubt.take_if(|_| self.sample.konect.is_some() && headings.is_empty());
        Ok(columns)
    }

    /// Whether the rows are numbers between any mix of spaces and tabs, which may be repeated to line them up.
    fn is_loose(
        &self,
        separator: Option<u8>,
        rows: &[Row],
        columns: &Columns,
        has_header: bool,
    ) -> bool {
        let is_plain = |row: &Row| {
            is_numeric(row, &[0, 1]) && (2..row.len()).all(|column| has_number(row, column))
        };
        let may_be = separator == Some(b' ')
            || separator == Some(b'\t')
                && !majority(later(rows), is_plain)
                && !has_header
                && !rows.iter().any(has_spaced_groups);
        may_be
            && self.reader.format != Some(Format::Names)
            && columns.are_first()
            && usual_width(rows) < 6
            && !self
                .split_all(Some(b' '))
                .iter()
                .any(|row| row.first().is_some_and(|from| is_grouped(from, b',')))
            && majority(later(&self.split_all(None)), is_plain)
    }

    fn dialect(
        &self,
        separator: Option<u8>,
        rows: &[Row],
        mut columns: Columns,
    ) -> Sniffed<Dialect> {
        let is_named = self.reader.format == Some(Format::Names);
        let has_decimal_comma =
            (rows.iter().filter_map(|row| row.get(columns.weight?))).any(|weight| {
                weight.contains(&b',') && number(weight).is_ok() && !is_grouped_value(weight)
            });
        let attribute =
            (!self.dictionaries.is_empty()).then(|| self.weight_attribute()).transpose()?;
        columns.names.extend(attribute.clone().filter(|key| !key.is_empty()));
        Ok(Dialect {
            separator,
            width: usual_width(rows),
            headings: Vec::new(),
            preamble: Vec::new(),
            is_numeric: !is_named && majority(later(rows), |row| is_numeric(row, &columns.ends)),
            columns,
            is_undirected: false,
            is_direction_unclear: false,
            has_decimal_comma,
            attribute,
        })
    }

    /// The key of the weight in the rows' dictionaries, or an empty key if the edges have no weights.
    fn weight_attribute(&self) -> Sniffed<String> {
        let entries = || self.dictionaries.iter().flat_map(|inner| attributes(inner));
        let mut keys = Vec::from_iter(entries().map(|(key, _)| key.to_owned()));
        keys.sort_unstable();
        keys.dedup();
        let wants_lengths = self.reader.weights == Weights::Lengths;
        match (self.request.asked, by_heading(&keys)[2]) {
            ([_, _, key], _) if keys.contains(key) => Ok(key.clone()),
            ([_, _, key], _) => {
                Err((Some(0), format!("--columns names {key:?}, but the attributes are {keys:?}")))
            }
            ([_, _], _) => Ok(String::new()),
            (_, Some(key)) => Ok(keys.swap_remove(key)),
            _ if wants_lengths && entries().any(|(_, value)| number(value.as_bytes()).is_ok()) => {
                Err((
                    Some(0),
                    "no attribute is known to be the weights; name it, as in --columns 1,2,KEY"
                        .into(),
                ))
            }
            _ => Ok(if wants_lengths { "weight" } else { "" }.into()),
        }
    }

    fn set_direction(&self, dialect: &mut Dialect) {
        let said = self.sample.is_undirected();
        dialect.is_undirected = said == Some(true);
        dialect.is_direction_unclear = said.is_none();
    }

    /// The message for a row that may be an edge or a header. `--header-rows` alone takes the first columns, so it
    /// is advised alone only where those are the only choice.
    fn edge_or_heading(&self, dialect: &Dialect, row: usize) -> String {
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

    /// If weights are wanted, fails when the rows after `skipped` leave their column or their notation in doubt.
    fn check_weights(&self, dialect: &Dialect, rows: &[Row], skipped: usize) -> Sniffed<()> {
        let (edges, Columns { ends, weight, .. }) = (&rows[skipped..], &dialect.columns);
        let has_digits = |column: usize| {
            majority(edges, |row| {
                row.get(column).is_some_and(|it| it.iter().any(u8::is_ascii_digit))
            })
        };
        let mut others = ends[0].max(ends[1]) + 1..dialect.width;
        // Rows with more fields than headings are refused later, with a more precise message.
        let is_overfull =
            dialect.separator == Some(b',') && (1..dialect.width).contains(&dialect.headings.len());
        let is_open = self.reader.weights == Weights::Lengths && self.request.asked.is_empty();
        if is_open && !dialect.is_weighted() && !is_overfull && others.any(has_digits) {
            return Err((Some(skipped.saturating_sub(1)), NO_WEIGHTS.into()));
        }
        let mark = |mark| {
            edges.iter().position(|row| {
                weight.and_then(|it| row.get(it)).is_some_and(|it| it.contains(&mark))
            })
        };
        match (mark(b'.'), mark(b',')) {
            (Some(point), Some(comma)) if self.request.needs_weights => {
                let cause =
                    "weights have both points and commas; save them without marks for thousands";
                Err((Some(skipped + point.max(comma)), cause.into()))
            }
            _ => Ok(()),
        }
    }

    /// Counts the rows before the edges, when no row names the columns with known words. The error is
    /// the index of a row that could be either an edge or a header.
    fn unnamed_header(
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
            } else if self.common_row == Some(self.texts[index])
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

/// Whether a row's source or target appears in a later, different row, which suggests that the row is an edge and
/// not a header.
fn has_recurring_vertex(dialect: &Dialect, rows: &[Row], index: usize) -> bool {
    let ends =
        |index: usize| dialect.columns.ends.iter().filter_map(move |&end| rows[index].get(end));
    let others = (index + 1..rows.len()).filter(|&other| rows[other] != rows[index]);
    rows[index].len() > 1
        && ends(index).any(|name| others.clone().flat_map(ends).any(|it| it == name))
}
