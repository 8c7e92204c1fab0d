//! results.csv: the rows, flattened.

use std::path::Path;

use serde_json::{Value, json};
use windrow::tools::spreadsheet_text;

use super::{Row, Sweep};
use crate::failure::Failure;
use crate::files::replace;

pub const CSV: &str = "results.csv";
/// Scripts may rely on the order of the columns, so add new columns at the end.
const COLUMNS: &str = "format label kernel mode pes fabric provider hops items item_bytes \
    buffer_bytes table_words skew seconds items_per_second least_items_per_second \
    most_items_per_second verified status reduced fill buffers links memory_bytes sent_bytes \
    network_messages network_bytes nodes host asked_fabric asked_hops asked_buffer_bytes \
    asked_items result error packing";

fn cells(sweep: &Sweep, row: &Row) -> impl Iterator<Item = String> {
    let (mut fields, point, rate) = (json!(row), &row.point, row.rate());
    fields["label"] = json!(sweep.name);
    fields["result"] = json!(row.figures.result_json());
    fields["table_words"] = json!(point.table_words);
    fields["skew"] = json!(point.skew);
    fields["packing"] = json!(point.packing_of_buffers());
    fields["least_items_per_second"] = json!(rate.map(|it| it.least));
    fields["most_items_per_second"] = json!(rate.map(|it| it.most));
    COLUMNS.split(' ').map(move |column| {
        match column.strip_prefix("asked_").map_or(&fields[column], |it| &fields["point"][it]) {
            Value::Null => String::new(),
            Value::String(text) => spreadsheet_text(text).into(),
            other => other.to_string(),
        }
    })
}

/// Whether the text begins as [`write_csv`]'s does in any release.
pub fn is_our_csv(text: &str) -> bool {
    text.starts_with(&COLUMNS.split(' ').take(8).collect::<Vec<_>>().join(","))
}

pub fn write_csv(sweeps: &[Sweep], folder: &Path) -> Result<(), Failure> {
    let mut out = csv::Writer::from_writer(Vec::new());
    let mut rows = sweeps.iter().flat_map(|it| it.rows.iter().map(move |row| cells(it, row)));
    out.write_record(COLUMNS.split(' '))
        .and_then(|()| rows.try_for_each(|row| out.write_record(row)))
        .expect("the rows are equally long, and go to memory");
    replace(&folder.join(CSV), &out.into_inner().expect("they go to memory"))
}
