//! Times `io::rows` on two PEs, for four columns of each format, and checks the sums of what it read.
//!
//! `cargo bench --bench tables -- [FOLDER]`. With a folder, the files stay there for other readers.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use windrow::Result;
use windrow::io::{rows, write_rows};

const ROWS: u64 = 5_000_000;
const ROUNDS: usize = 5;

#[derive(Serialize, Deserialize)]
struct Record {
    id: u64,
    email: String,
    phone: String,
    score: f64,
}

fn record(id: u64) -> Record {
    let mut random = fastrand::Rng::with_seed(id);
    let email = format!("user{}@example.org", random.u32(..2_000_000));
    let phone = format!("555-{:07}", random.u32(..10_000_000));
    Record { id, email, phone, score: f64::from(random.u32(..1_000_000)) / 100.0 }
}

fn checksum(Record { id, email, phone, score }: Record) -> u64 {
    id + (email.len() * usize::from(phone.as_bytes()[10])) as u64 + score as u64
}

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let given = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let folder = given.map_or(scratch.path().into(), PathBuf::from);
    let expected: u64 = (0..ROWS).map(record).map(checksum).sum();
    println!("| File | MB | Seconds |\n|---|---|---|");
    for name in ["records.csv", "records.jsonl", "records.parquet"] {
        let path = folder.join(name);
        if name.ends_with(".jsonl") {
            let mut out = BufWriter::new(std::fs::File::create(&path)?);
            (0..ROWS).try_for_each(|id| writeln!(out, "{}", serde_json::json!(record(id))))?;
        } else {
            windrow::run_threads(1, |pe| write_rows(pe.world(), &path, (0..ROWS).map(record)))?;
        }
        let mut seconds = [0.0; ROUNDS];
        for seconds in &mut seconds {
            let start = Instant::now();
            let sums = windrow::run_threads(2, |pe| {
                rows(pe.world(), &[&path])?.map(|row| row.map(checksum)).sum::<Result<u64>>()
            })?;
            *seconds = start.elapsed().as_secs_f64();
            assert_eq!(sums.iter().sum::<u64>(), expected, "{name} was read wrongly");
        }
        let median = seconds.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1;
        println!("| {name} | {} | {median:.3} |", path.metadata()?.len() / 1_000_000);
    }
    Ok(())
}
