//! Damages the tables of tests/fixtures at random. Each must be read alike by any PEs, or refused.
//!
//! `WINDROW_FUZZ_SEEDS=100000 cargo test --test library fuzz` tries more seeds.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use windrow::graph::{Reader, Weights};
use windrow::{ErrorKind, Result, Team};

use crate::common::job;

const SEEDS_IN_A_JOB: u64 = 250;

fn damage(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    for _ in 0..random.usize(1..5) {
        let at = random.usize(..bytes.len());
        let end = bytes.len().min(at + random.usize(..40));
        match random.u8(..6) {
            0 => bytes[at] = random.u8(..),
            1 => bytes[at] ^= 1 << random.u8(..8),
            2 if end - at < bytes.len() => _ = bytes.drain(at..end),
            3 => _ = bytes.splice(end..end, bytes[at..end].to_vec()),
            _ => bytes.insert(at, random.choice(*b"019 \t\n\r#\"\"-,;.{}[]:'\\").unwrap()),
        }
    }
}

/// The rows, and the numbers of vertices and edges; or `None` for each reading that is refused.
type Readings = (Option<Vec<String>>, Option<[u64; 2]>);

fn readings(team: &Team, path: &Path) -> Result<Readings> {
    let rows =
        windrow::io::rows::<BTreeMap<String, Option<String>>>(team, &[path]).and_then(|rows| {
            team.agree(rows.map(|row| Ok(format!("{:?}", row?))).collect::<Result<Vec<_>>>())
        });
    let graph = Reader::new().weights(Weights::Kept).read(team, path);
    for error in [rows.as_ref().err(), graph.as_ref().err()].into_iter().flatten() {
        assert_eq!(error.kind(), ErrorKind::Input, "{error}");
    }
    let rows = rows.ok().map(|own| team.collect_values(&own)).transpose()?.map(|all| all.concat());
    Ok((rows, graph.ok().map(|it| [it.matrix.rows().len(), it.matrix.entry_count()])))
}

#[test]
fn a_damaged_table_is_read_alike_by_any_pes_or_refused() {
    let tables = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tables"));
    let mut samples: Vec<PathBuf> = tables.unwrap().map(|entry| entry.unwrap().path()).collect();
    samples.retain(|path| path.is_file() && !path.ends_with("EXPECTED.tsv"));
    samples.sort();
    // The formats with the most code of their own get more tries.
    let favoured =
        samples.iter().filter(|it| it.ends_with("edges.parquet") || it.ends_with("lines.jsonl"));
    samples.extend(Vec::from_iter(favoured.flat_map(|path| vec![path.clone(); 8])));
    let seeds = std::env::var("WINDROW_FUZZ_SEEDS").map_or(750, |it| it.parse().unwrap());
    let (folder, mut read) = (tempfile::tempdir().unwrap(), 0);
    for first in (0..seeds).step_by(SEEDS_IN_A_JOB as usize) {
        let paths = Vec::from_iter((first..first + SEEDS_IN_A_JOB).map(|seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut bytes = fs::read(random.choice(&samples).unwrap()).unwrap();
            damage(&mut bytes, &mut random);
            let path = folder.path().join(seed.to_string());
            fs::write(&path, bytes).map(|()| path).unwrap()
        }));
        let [alone, together] = [1, 3].map(|pes| {
            let paths = paths.clone();
            job(pes, move |pe| {
                paths.iter().map(|path| readings(pe.world(), path)).collect::<Result<Vec<_>>>()
            })
        });
        for ((alone, together), path) in alone[0].iter().zip(&together[0]).zip(&paths) {
            assert_eq!(alone, together, "{path:?}: {}", fs::read(path).unwrap().escape_ascii());
            read += u64::from(alone.1.is_some());
            fs::remove_file(path).unwrap();
        }
    }
    assert!((seeds / 10..seeds * 9 / 10).contains(&read), "{read} were read");
}
