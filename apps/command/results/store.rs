//! A sweep's folder: reading it, and adding to it without ever losing what is there.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::about::PACKED_FORMAT;
use super::{About, Row, write_csv};
use crate::failure::Failure;
use crate::files::{fault, replace};
use crate::text::plain;

const ABOUT: &str = "sweep.json";
const ROWS: &str = "results.jsonl";
/// Far more than the results of the largest sweep take.
const MOST_FILE_BYTES: u64 = 256 << 20;

pub struct Sweep {
    /// The sweep's label, or else its folder's name.
    pub name: String,
    pub about: About,
    /// At most one row for each point.
    pub rows: Vec<Row>,
}

pub fn holds_sweep(folder: &Path) -> bool {
    folder.join(ABOUT).exists()
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (facts, mut bytes) = (fs::metadata(path)?, Vec::new());
    if !facts.is_file() || facts.len() > MOST_FILE_BYTES {
        return Err(io::Error::other("it is not a file of at most 256 MiB"));
    }
    File::open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

/// Checks the field `format` first, because a newer format may differ in every other field.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }
    let damaged = |cause: serde_json::Error| format!("it is damaged ({cause})");
    match serde_json::from_slice::<Version>(bytes).map_err(damaged)?.format {
        format if format <= PACKED_FORMAT.into() => crate::json::parse(bytes).map_err(damaged),
        format => Err(format!(
            "it has format {format}, and this Windrow reads up to {PACKED_FORMAT}; use a newer Windrow"
        )),
    }
}

impl Sweep {
    pub fn read(folder: &Path) -> Result<Self, Failure> {
        Self::read_whole_lines(folder).map(|(sweep, _)| sweep)
    }

    /// Reads a sweep, and also returns the text of its rows. A last line that a crash cut short is
    /// left out of both.
    fn read_whole_lines(folder: &Path) -> Result<(Self, Vec<u8>), Failure> {
        let path = folder.join(ABOUT);
        let bytes = read(&path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                fault(folder, format!("no sweep is there: the folder has no {ABOUT}"))
            }
            _ => fault(&path, cause),
        })?;
        let about: About = parse(&bytes).map_err(|cause| fault(&path, cause))?;

        let path = folder.join(ROWS);
        let mut text = match read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            text => text.map_err(|cause| fault(&path, cause))?,
        };
        let last = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        if serde_json::from_slice::<serde::de::IgnoredAny>(&text[last..]).is_err() {
            text.truncate(last);
        }
        let mut missing = HashSet::<_>::from_iter(about.points.iter().map(|point| point.key()));
        let mut rows = Vec::new();
        for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
            let refuse = |cause: &str| fault(&path, format!("line {number}: {cause}"));
            if !line.trim_ascii().is_empty() {
                let row: Row = parse(line).map_err(|cause| refuse(&cause))?;
                if !missing.remove(&row.point.key()) {
                    return Err(refuse(
                        "this line repeats a point, or is of another sweep; delete the line",
                    ));
                }
                rows.push(row);
            }
        }
        let whole = folder.canonicalize().map_err(|cause| fault(folder, cause))?;
        let name = whole.file_name().unwrap_or(whole.as_os_str()).to_string_lossy();
        let name = plain(about.label.as_deref().unwrap_or(&name));
        Ok((Self { name, about, rows }, text))
    }
}

/// A sweep that this process alone may add to.
pub struct Store {
    sweep: Sweep,
    folder: PathBuf,
    /// results.jsonl. The file is locked, and ends with a whole line.
    rows: File,
}

impl Store {
    /// Begins a sweep in the folder, or resumes the folder's sweep if that matches `about`.
    pub fn open(folder: &Path, about: About) -> Result<Self, Failure> {
        let refuse = |cause: &str| fault(folder, format!("{cause}; give another --out"));
        let path = folder.join(ROWS);
        let broken = |cause: io::Error| fault(&path, cause);
        let is_taken = |name: &&str| fs::metadata(folder.join(name)).is_ok_and(|it| it.len() > 0);
        let taken = [ROWS, "results.csv", "report.html"].into_iter().find(is_taken);
        if let Some(name) = taken.filter(|_| !holds_sweep(folder)) {
            return Err(refuse(&format!("the folder has a {name} that would be lost")));
        }
        fs::create_dir_all(folder).map_err(|cause| fault(folder, cause))?;
        let mut rows = File::options().append(true).create(true).open(&path).map_err(broken)?;
        match rows.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(refuse("another sweep is running there")),
            // Some parallel file systems are mounted without locks.
            Err(TryLockError::Error(cause)) => {
                let risk = "do not start a second sweep in this folder";
                crate::text::warn(format!("cannot lock {ROWS} ({cause}), so {risk}"));
            }
        }
        if !holds_sweep(folder) {
            let text = serde_json::to_string_pretty(&about).expect("its keys are text") + "\n";
            replace(&folder.join(ABOUT), text.as_bytes())?;
        }
        let (sweep, text) = Sweep::read_whole_lines(folder)?;
        if let Some(mismatch) = sweep.about.mismatch(&about) {
            return Err(refuse(&format!("the folder holds a sweep made {mismatch}")));
        }
        rows.set_len(text.len() as u64).map_err(broken)?;
        if text.last().is_some_and(|&byte| byte != b'\n') {
            rows.write_all(b"\n").map_err(broken)?;
        }
        Ok(Self { sweep, folder: folder.into(), rows })
    }

    pub fn sweep(&self) -> &Sweep {
        &self.sweep
    }

    /// Returns the rows once they are on disk.
    pub fn add(&mut self, rows: Vec<Row>) -> Result<&[Row], Failure> {
        let line = |row| serde_json::to_string(row).expect("its keys are text") + "\n";
        let written = self.rows.write_all(String::from_iter(rows.iter().map(line)).as_bytes());
        let written = written.and_then(|()| self.rows.sync_data());
        written.map_err(|cause| fault(&self.folder.join(ROWS), cause))?;
        let old = self.sweep.rows.len();
        self.sweep.rows.extend(rows);
        write_csv(std::slice::from_ref(&self.sweep), &self.folder)?;
        Ok(&self.sweep.rows[old..])
    }
}
