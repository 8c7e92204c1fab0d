//! Infers the dialect of an edge list from a sample of its first rows, and finds where the edges start.

use super::columns::{Columns, NO_WEIGHTS, Request, Shape, by_heading, has_all, numbered};
use super::dialect::{Dialect, Row, attributes, split, split_attributes};
use super::digit_groups::{
    doubtful_commas, has_inner_commas, has_spaced_groups, majority, may_have_inner_commas,
};
use super::foreign::{graph_language, is_dense_matrix};
use super::rows::{
    MOST_HEADER_ROWS, has_ascending_start, has_number, has_recurring_vertex, is_numeric, later,
    texts, usual_width,
};
use super::sample::Sample;
use crate::graph::read::fields::{is_grouped, is_grouped_value, number};
use crate::graph::read::{Format, Reader, Weights};
use crate::io::quote;

/// The error has the index of the sampled row at fault, if there is such a row.
pub(super) type Sniffed<T> = Result<T, (Option<usize>, String)>;

pub(super) struct Sniffer<'a> {
    pub sample: &'a Sample,
    pub reader: &'a Reader,
    pub request: Request<'a>,
    /// A row with which several of the files start.
    pub common_row: Option<&'a [u8]>,
    /// The sampled rows, without any dictionary at their ends.
    pub texts: Vec<&'a [u8]>,
    /// Those dictionaries, if most rows have one.
    pub dictionaries: Vec<&'a str>,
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
                if let Some((ends, inner)) = parts(text) {
                    *text = ends;
                    dictionaries.push(inner);
                }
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
    pub(super) fn names_ends(&self, fields: &[String]) -> bool {
        let Request { asked, earlier, .. } = self.request;
        has_all(fields, asked)
            || has_all(fields, earlier)
            || matches!(by_heading(fields), [Some(_), Some(_), _])
    }

    /// For a later file: the dialect of the `first` file, if this file looks like more rows of that table.
    pub fn continued(&self, first: &Dialect) -> Option<Dialect> {
        let (rows, Columns { ends, weight, .. }) =
            (self.split_all(first.separator), &first.columns);
        let top = self.texts.iter().take_while(|text| first.preamble.iter().any(|it| it == *text));
        let has_header =
            top.last().is_some_and(|text| first.preamble.last().is_some_and(|it| it == text));
        let is_edge = |row: &Row| {
            (!first.is_numeric || is_numeric(row, ends))
                && weight.is_none_or(|column| {
                    row.get(column).is_none_or(|it| it.is_empty() || has_number(row, column))
                })
        };
        let is_same = has_header
            || usual_width(&rows) == first.width
                && is_edge(&rows[0])
                && first.attribute.is_some() != self.dictionaries.is_empty()
                && !self.top(&rows).iter().any(|row| self.names_ends(&texts(row)))
                && self.comment_headings(first.separator, first.width).is_none();
        if !is_same {
            return None;
        }
        let mut dialect = first.clone();
        // Numbers in the first columns need no header. Otherwise the first row may be another header.
        let is_plain = first.preamble.is_empty() || first.is_numeric && first.columns.are_first();
        if !has_header && !is_plain {
            dialect.columns.doubt = Some("this file lacks the first file's header".into());
        }
        if self.sample.directions() != (false, false) {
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
            let is_short = rows[row].len() + 1 == dialect.width
                && (self.has_row_names(row) || has_ascending_start(&rows[row + 1..]));
            if is_short || rows[row].len() >= dialect.width {
                headings = texts(&rows[row]);
                if is_short {
                    doubt = self.align_short_header(&mut headings, &rows, row);
                }
                dialect = self.dialect(separator, &rows, self.choose(&headings, &rows)?)?;
            }
        }
        dialect.headings = if header.is_some() { headings } else { Vec::new() };
        // A data frame's header may be `0,1`, and then the same row is an edge wherever it comes again.
        let preamble = (0..skipped).filter(|&row| {
            !is_numeric(&rows[row], &dialect.columns.ends) || rows[row][0].is_empty()
        });
        dialect.preamble = preamble.map(|row| self.texts[row].into()).collect();
        let unread = self.unread_header(&dialect, &rows);
        dialect.columns.doubt = dialect.columns.doubt.or(doubt).or(unread);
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
            starts_with_text: !columns.ends.contains(&0)
                && !majority(later(rows), |row| has_number(row, 0)),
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
        let (undirected, directed) = self.sample.directions();
        (dialect.is_undirected, dialect.is_direction_unclear) =
            (undirected && !directed, undirected && directed);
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
}
