//! Loads an edge list from any number of files of text, JSON Lines or Parquet.
//!
//! PE 0 looks at the first file that has edges, and tells all PEs what it found. Each PE then reads its own pieces. A
//! later file is read as more rows of the first, unless the later file shows columns of its own.

mod buffer;
mod columns;
mod dialect;
mod digit_groups;
mod foreign;
mod header;
mod interner;
mod rows;
mod sample;
mod sniff;
mod typed;

use std::path::Path;

use serde::{Deserialize, Serialize};

use self::buffer::EdgeBuffer;
use self::columns::{Columns, Request};
use self::dialect::{Dialect, split};
use self::sample::Sample;
use self::sniff::Sniffer;
use super::recognize::{NOT_SEVERAL, recognize};
use super::{Graph, InputSummary, Reader, Weights};
use crate::Result;
use crate::error::print_diagnostic;
use crate::graph::{Label, SparseMatrix};
use crate::io::{
    Content, FileSplit, Lines, Parsed, Piece, Share, Table, content, input_error, is_comment,
};
use crate::rma::Team;

/// What PE 0 has found in the first files.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Precedent {
    /// A row with which two of the files start, and which may therefore be a header.
    common_row: Option<Vec<u8>>,
    /// The position of the first file with edges, once that file is known.
    file: Option<usize>,
    format: String,
    names: Vec<String>,
    is_weighted: bool,
    /// If that file is text.
    dialect: Option<Dialect>,
}

/// A file whose header has been read.
enum Opened {
    Empty,
    /// With whether the file has more than a header.
    Text(Box<Dialect>, bool),
    Typed(Box<Table>, Columns),
}

struct ListLoader<'a> {
    reader: &'a Reader,
    file_count: usize,
    precedent: Precedent,
    /// This PE's first warning.
    warning: Option<String>,
}

/// Collective: loads the edges of a share, and the extra vertices in the file `vertices`.
pub(super) fn load(
    team: &Team,
    reader: &Reader,
    mut share: Share,
    vertices: Option<&Path>,
) -> Result<Graph> {
    let file_count = share.paths().len();
    let mut loader =
        ListLoader { reader, file_count, precedent: Precedent::default(), warning: None };
    team.agree(if team.rank() == 0 { loader.find_precedent(&mut share) } else { Ok(()) })?;
    team.broadcast_value(0, &mut loader.precedent)?;
    share.survey(team, |file, lines| {
        Ok(match loader.open(file, lines)? {
            Opened::Empty => None,
            Opened::Text(dialect, _) => Some(dialect.syntax()),
            Opened::Typed(table, _) => table.syntax(),
        })
    })?;
    let has_weights = loader.precedent.is_weighted && reader.weights != Weights::Ignored;
    let mut edges = EdgeBuffer::new(team, reader, has_weights);
    team.agree(share.pieces.iter_mut().try_for_each(|piece| loader.read(piece, &mut edges)))?;
    if let Some(path) = vertices {
        read_vertices(team, path, loader.precedent.dialect.as_ref(), &mut edges)?;
    }
    if team.min(if loader.warning.is_some() { team.rank() } else { team.size() })? == team.rank() {
        print_diagnostic("warning", loader.warning.unwrap_or_default());
    }
    let Precedent { format, names: mut columns, .. } = loader.precedent;
    columns.truncate(2 + usize::from(has_weights));
    let rows = team.sum(edges.count)?;
    let (layout, labels, entries) = edges.number()?;
    let input =
        InputSummary { format, columns, is_directed: entries.is_directed, files: file_count, rows };
    let matrix = match has_weights {
        true => SparseMatrix::build(team, layout, layout.len(), entries),
        false => {
            SparseMatrix::build(team, layout, layout.len(), entries.map(|(from, to, _)| (from, to)))
        }
    }?;
    Ok(Graph { matrix, labels, input })
}

impl ListLoader<'_> {
    fn find_precedent(&mut self, share: &mut Share) -> Result<()> {
        let mut first_rows = Vec::new();
        for file in (0..self.file_count).filter(|_| self.file_count > 1) {
            let first_row = |lines: &mut Lines| match content(lines)? {
                Content::Text => Ok(Sample::read(lines, self.reader)?
                    .rows
                    .into_iter()
                    .next()
                    .map(|row| row.text)),
                _ => Ok(Some(Vec::new())),
            };
            first_rows.extend(share.peek(file, first_row)?);
            if let [one, other] = &first_rows[..] {
                self.precedent.common_row = (one == other).then(|| one.clone());
                break;
            }
        }
        let mut found = None;
        for file in 0..self.file_count {
            let (content, opened) =
                share.peek(file, |lines| Ok((content(lines)?, self.open(file, lines)?)))?;
            let (names, is_weighted, dialect, has_edges) = match opened {
                Opened::Empty => continue,
                Opened::Text(dialect, has_edges) => (
                    dialect.columns.names.clone(),
                    dialect.is_weighted(),
                    Some(*dialect),
                    has_edges,
                ),
                Opened::Typed(_, columns) => (columns.names, columns.weight.is_some(), None, true),
            };
            let format = ["edges", "jsonl", "parquet"][content as usize].into();
            let common_row = self.precedent.common_row.clone();
            found = Some(Precedent {
                common_row,
                file: Some(file),
                format,
                names,
                is_weighted,
                dialect,
            });
            if has_edges {
                break;
            }
        }
        let path = share.paths().next().expect("there is a file");
        let no_edges =
            || input_error(path, 0, "expected edges, each a line with a source and a target");
        self.precedent = found.ok_or_else(no_edges)?;
        Ok(())
    }

    /// Reads the header of the file at this position.
    fn open(&self, file: usize, lines: &mut Lines) -> Parsed<Opened> {
        let (reader, precedent) = (self.reader, &self.precedent);
        let is_later = precedent.file.is_some_and(|first| first != file);
        let earlier = if is_later { &precedent.names[..] } else { &[] };
        let request = Request {
            asked: &reader.columns,
            earlier,
            needs_weights: reader.weights != Weights::Ignored,
        };
        let content = content(lines)?;
        if content != Content::Text {
            let table = Table::new(lines, content)?;
            let columns = typed::choose_columns(&table, reader, request)?;
            return Ok(Opened::Typed(Box::new(table), columns));
        }
        lines.is_rewindable = true;
        if self.file_count > 1 && reader.format.is_none() && recognize(lines)?.is_some() {
            return Err(NOT_SEVERAL.into());
        }
        lines.rewind();
        let sample = Sample::read(lines, reader)?;
        if sample.rows.is_empty() {
            lines.rewind();
            return Ok(Opened::Empty);
        }
        let sniffer = Sniffer::new(&sample, reader, request, precedent.common_row.as_deref());
        let continued = precedent
            .dialect
            .as_ref()
            .filter(|_| is_later)
            .and_then(|first| sniffer.continued(first));
        let (dialect, skipped) = continued
            .map_or_else(|| sniffer.infer(), |it| Ok((it, 0)))
            .map_err(|(row, cause)| {
                lines.count = row.map_or(0, |row| sample.rows[row].lines[0]);
                cause
            })?;
        lines.rewind_to(
            skipped
                .checked_sub(1)
                .map_or(reader.header_rows.unwrap_or(0), |row| sample.rows[row].lines[1]),
        )?;
        let has_edges = sample.has_tagged_rows
            || sample.rows.iter().any(|row| !dialect.preamble.contains(&row.text));
        Ok(Opened::Text(Box::new(dialect), has_edges))
    }

    fn read(&mut self, piece: &mut Piece, edges: &mut EdgeBuffer) -> Result<()> {
        let Some(mut lines) = piece.open()? else { return Ok(()) };
        match self.open(piece.file, &mut lines).map_err(|cause| piece.error(lines.count, cause))? {
            Opened::Empty | Opened::Text(_, false) => Ok(()),
            Opened::Text(dialect, true) => {
                self.review(piece, &dialect.columns, dialect.is_weighted())?;
                if dialect.is_direction_unclear
                    && !self.reader.is_undirected
                    && !self.reader.is_directed
                {
                    let doubt = "the comments call the graph both directed and undirected, and it is read as directed";
                    self.warning.get_or_insert(
                        piece
                            .error(0, format!("{doubt}; give --directed or --undirected"))
                            .to_string(),
                    );
                }
                let begun = piece.restrict(&mut lines, Some(dialect.syntax()));
                begun
                    .and_then(|()| dialect.read(&mut lines, edges))
                    .map_err(|cause| piece.error(lines.count, cause))
            }
            Opened::Typed(mut table, columns) => {
                self.review(piece, &columns, columns.weight.is_some())?;
                let names = typed::selection(&table, &columns, edges.has_weights());
                table.begin(&mut lines, piece, &names).map_err(|cause| piece.error(0, cause))?;
                typed::read(&mut table, &mut lines, &names, self.reader, edges)
                    .map_err(|cause| table.error(&lines, piece, cause))
            }
        }
    }

    /// Notes any doubt about a file's columns, and refuses a file that differs from the first in having weights.
    fn review(&mut self, piece: &Piece, columns: &Columns, is_weighted: bool) -> Result<()> {
        let needs_weights = self.reader.weights != Weights::Ignored;
        if needs_weights && is_weighted != self.precedent.is_weighted {
            let [own, first] = if is_weighted { ["has", "has none"] } else { ["has no", "has"] };
            let cure = "to let each edge weigh 1, give --columns FROM,TO";
            return Err(
                piece.error(0, format!("this file {own} weights, but the first {first}; {cure}"))
            );
        }
        if let Some(doubt) = &columns.doubt {
            let names = &columns.names[..columns.names.len().min(2 + usize::from(needs_weights))];
            let taken = ["source", "target", "weight"]
                .iter()
                .zip(names)
                .map(|(role, name)| format!("{name:?} as the {role}"));
            let text = format!(
                "{doubt}; took column {}. Give --columns to choose",
                Vec::from_iter(taken).join(", ")
            );
            self.warning.get_or_insert(piece.error(0, text).to_string());
        }
        Ok(())
    }
}

/// Collective: adds the first field of each line as a vertex.
fn read_vertices(
    team: &Team,
    path: &Path,
    dialect: Option<&Dialect>,
    edges: &mut EdgeBuffer,
) -> Result<()> {
    let share = Share::new(team, &[path])?;
    if share.paths().len() > 1 {
        return Err(input_error(path, 0, "the vertices must be in one file"));
    }
    let is_text = |lines: &mut Lines| match content(lines)? {
        Content::Text => Ok(()),
        _ => Err("the vertices must be text, with one on each line".into()),
    };
    let ((), input) = FileSplit::open(team, share, is_text)?;
    let separator = dialect.map_or(Some(b'\t'), |it| it.separator.filter(|_| !it.is_numeric));
    let read = input.each(team, |line| {
        dialect.map_or(Ok(()), |it| it.check_first_word(line))?;
        let fields = split(line, separator)?;
        let Some(field) = fields.first().filter(|_| !is_comment(line)) else { return Ok(()) };
        edges.push_vertex(dialect.map_or(Ok(Label::of(field.into())), |it| it.label(field))?)
    });
    read.map(drop)
}
