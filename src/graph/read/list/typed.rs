//! Reads edges from a table whose cells have types: JSON Lines or Parquet.

use super::buffer::EdgeBuffer;
use super::columns::{Columns, NO_WEIGHTS, Request, Shape, by_heading};
use super::dialect::{integer_label, says_undirected};
use crate::graph::Label;
use crate::graph::read::fields::{is_digits, number};
use crate::graph::read::{Format, Reader, Weights};
use crate::io::{Cell, ColumnType, Lines, Parsed, Table, quote};

pub(super) fn choose_columns(table: &Table, reader: &Reader, request: Request) -> Parsed<Columns> {
    // pandas saves a data frame's index as its last columns.
    let width = table.headings().iter().take_while(|it| !it.starts_with("__index_level_")).count();
    let headings = &table.headings()[..width];
    let has = |kind, columns: std::ops::Range<usize>| {
        columns.into_iter().any(|it| table.column_type(it) == kind)
    };
    let is_guessed =
        request.asked.is_empty() && !matches!(by_heading(headings), [Some(_), Some(_), _]);
    let is_tree = |&column: &usize| table.column_type(column) == ColumnType::JsonTree;
    if by_heading(headings)[..2].iter().flatten().any(is_tree) && request.asked.is_empty() {
        return Err("this is JSON, but not JSON Lines with one edge on each line".into());
    } else if is_guessed && has(ColumnType::JsonTree, 0..width) {
        return Err(
            "this is JSON, but not JSON Lines with one edge on each line; if it is, give --columns"
                .into(),
        );
    } else if width < 2 {
        return Err(format!("an edge needs two columns, but there are only {headings:?}"));
    }
    let holds_numbers = &|column| table.column_type(column) == ColumnType::Number;
    let mut columns =
        Columns::choose(&Shape { headings, width, most_width: width, holds_numbers }, request)?;
    columns.direction.take_if(|column| table.column_type(*column) == ColumnType::Unreadable);
    let others = columns.ends[0].max(columns.ends[1]) + 1..width;
    let is_open =
        reader.weights == Weights::Lengths && request.asked.is_empty() && columns.weight.is_none();
    if is_open && has(ColumnType::Number, others) { Err(NO_WEIGHTS.into()) } else { Ok(columns) }
}

/// The headings to select: those of the source, the target, any weight that is needed, and any direction.
pub(super) fn selection(table: &Table, columns: &Columns, has_weights: bool) -> Vec<String> {
    let all = columns
        .ends
        .into_iter()
        .chain(columns.weight.filter(|_| has_weights))
        .chain(columns.direction);
    all.map(|column| table.headings()[column].clone()).collect()
}

/// Adds the edges of the remaining rows. The table must have begun with the [`selection`] `names`.
pub(super) fn read(
    table: &mut Table,
    lines: &mut Lines,
    names: &[String],
    reader: &Reader,
    edges: &mut EdgeBuffer,
) -> Parsed<()> {
    let direction = Some(2 + usize::from(edges.has_weights())).filter(|&index| index < names.len());
    let are_names = reader.format == Some(Format::Names);
    while table.advance(lines)? {
        let cell = |index| table.cell(lines, index).unwrap_or(Cell::Null);
        let in_column =
            |index: usize| move |cause: String| format!("column {:?}: {cause}", names[index]);
        let weight = match edges.has_weights().then(|| cell(2)) {
            None => 1.0,
            Some(Cell::Float(weight)) => weight,
            Some(Cell::Signed(weight)) => weight as f64,
            Some(cell) if cell.is_empty() => {
                return Err(in_column(2)("the edge has no weight".into()));
            }
            Some(cell) => number(&cell.text()).map_err(in_column(2))?,
        };
        let is_undirected = direction.is_some_and(|index| says_undirected(&cell(index).text()));
        if let (Some(from), Some(to)) = (table.natural(0), table.natural(1)) {
            edges.push_numbers(from, to, weight, is_undirected)?;
        } else {
            let end = |index| label(cell(index), are_names).map_err(in_column(index));
            edges.push([end(0)?, end(1)?], weight, is_undirected)?;
        }
    }
    Ok(())
}

#[inline(always)]
fn label(cell: Cell<'_>, are_names: bool) -> Parsed<Label<'_>> {
    match cell {
        Cell::Json(text) if is_digits(text.as_bytes()) => Ok(Label::of(text.as_bytes().into())),
        Cell::Text(text @ [_, ..]) => Ok(Label::of(text.into())),
        _ => unusual_label(cell, are_names),
    }
}

fn unusual_label(cell: Cell<'_>, are_names: bool) -> Parsed<Label<'_>> {
    let text = cell.text();
    match integer_label(&text) {
        _ if cell.is_empty() => Err("the edge has no vertex here".into()),
        _ if are_names => Ok(Label::of(text)),
        Some(label) => Ok(label.into_owned()),
        None => Err(format!(
            "{} is neither a whole number nor a name; to take it as a name, give --format names",
            quote(&text)
        )),
    }
}
