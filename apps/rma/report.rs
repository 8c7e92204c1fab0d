//! Prints the rows, as a table or as JSON.

use std::io::{self, Write};

use serde_json::json;
use windrow::Pe;

use super::{Point, Series};
use crate::harness::{FORMAT, name, place};

/// Prints the rows. Each has a series of single operations, and then a series of streamed
/// operations if the operation can be streamed.
pub(super) fn print(pe: &Pe, rows: &[Vec<Series>], json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if !json {
        writeln!(out, "rma {}\n", place(pe))?;
        writeln!(
            out,
            "op             bytes  context     threads  hint   latency us     M ops/s       MB/s  verified"
        )?;
    }
    for row in rows {
        let (Point { op, bytes, threads, context, hint }, latency) =
            (row[0].point, row[0].median());
        let (op, context, hint) = (name(op), name(context), name(hint));
        let rate = threads as f64 / row[row.len() - 1].median();
        let (bandwidth, verified) = (rate * bytes as f64, row.iter().all(|series| series.is_right));
        if json {
            let fields = [
                ("format", json!(FORMAT)),
                ("kernel", json!("rma")),
                ("op", json!(op)),
                ("context", json!(context)),
                ("threads", json!(threads)),
                ("hint", json!(hint)),
                ("pes", json!(pe.size())),
                ("fabric", json!(pe.fabric())),
                ("provider", json!(pe.provider())),
                ("item_bytes", json!(bytes)),
                ("seconds", json!(latency)),
                ("items_per_second", json!(rate)),
                ("bytes_per_second", json!(bandwidth)),
                ("verified", json!(verified)),
            ];
            writeln!(out, "{}", crate::json::object(fields))?;
        } else {
            let (latency, rate, bandwidth) = (latency * 1e6, rate / 1e6, bandwidth / 1e6);
            write!(
                out,
                "{op:9} {bytes:10}  {context:10}  {threads:7}  {hint:5}  {latency:10.4}  "
            )?;
            writeln!(out, "{rate:10.4}  {bandwidth:9.1}  {}", if verified { "yes" } else { "NO" })?;
        }
    }
    Ok(())
}
