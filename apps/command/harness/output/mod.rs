//! Writes a kernel's answer.

mod answer;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use windrow::io::{RowWriter, TableFile, TableFormat};
use windrow::{Error, ErrorKind, Pe, Result};

pub use self::answer::{Answer, Field, Row};
use crate::text::warn;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OutputFormat {
    /// Tab-separated text, with no header
    Tsv,
    /// Comma-separated text, with a header
    Csv,
    Parquet,
}

#[derive(Args)]
#[group(skip)]
pub struct OutputOptions {
    /// Write the answer here; `-` is standard output
    #[arg(long, value_name = "F")]
    pub output: Option<PathBuf>,
    /// The answer's format [default: tsv; Matrix Market for a matrix]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    output_format: Option<OutputFormat>,
    /// Make --output a folder, with a file from each PE
    #[arg(long, requires = "output")]
    output_parts: bool,
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|facts| (facts.dev(), facts.ino()))
}

/// Whether writing there would write to standard output.
pub fn is_standard_output(path: &Path) -> bool {
    let is_same = |target| identity(Path::new("/dev/stdout")) == Some(target);
    path == "-" || path != "/dev/null" && identity(path).is_some_and(is_same)
}

/// Whether writing there would replace a file of the input, or add one to a folder of the input.
fn changes_input(path: &Path, inputs: &[PathBuf]) -> bool {
    let in_folder = || {
        Some(
            fs::canonicalize(std::path::absolute(path).ok()?.parent()?)
                .ok()?
                .join(path.file_name()?),
        )
    };
    let Some(path) =
        fs::canonicalize(path).ok().or_else(in_folder).filter(|_| !is_standard_output(path))
    else {
        return false;
    };
    let overlaps = |input: PathBuf| {
        identity(&input) == identity(&path) || path.starts_with(&input) || input.starts_with(&path)
    };
    let is_stream = path.exists() && !path.is_file() && !path.is_dir();
    !is_stream && inputs.iter().filter_map(|input| fs::canonicalize(input).ok()).any(overlaps)
}

impl OutputOptions {
    /// What is wrong with these flags, given the path that the answer goes to.
    pub fn conflict(&self, path: Option<&Path>) -> Option<&'static str> {
        match path {
            None if self.output_format.is_some() => Some("--output-format needs --output"),
            Some(path) if self.output_parts && is_standard_output(path) => {
                Some("--output-parts needs a folder for --output")
            }
            _ => None,
        }
    }

    /// Collective. This comes before the run, so that a wrong path costs no time.
    pub fn open<'a>(&self, pe: &'a Pe, path: &Path, inputs: &[PathBuf]) -> Result<Output<'a>> {
        let refusal = || {
            Error::new(
                ErrorKind::Setting,
                format!("cannot write {}: it is the input, or in its folder", path.display()),
            )
        };
        pe.world().agree(if pe.rank() == 0 && changes_input(path, inputs) {
            Err(refusal())
        } else {
            Ok(())
        })?;
        let writer = match self.output_format {
            None | Some(OutputFormat::Tsv) => {
                RowWriter::new().format(TableFormat::Tsv).without_header()
            }
            Some(OutputFormat::Csv) => RowWriter::new().format(TableFormat::Csv),
            Some(OutputFormat::Parquet) => RowWriter::new().format(TableFormat::Parquet),
        };
        let file =
            if self.output_parts { writer.parts() } else { writer }.create(pe.world(), path)?;
        let is_misnamed = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("parquet"));
        if is_misnamed && self.output_format.is_none() && pe.rank() == 0 {
            warn(format!(
                "{} will hold text; for Parquet, give --output-format parquet",
                path.display()
            ));
        }
        Ok(Output {
            pe,
            file,
            format: self.output_format,
            is_table: self.output_format.is_some() || self.output_parts,
        })
    }
}

pub struct Output<'a> {
    pe: &'a Pe,
    file: TableFile<'a>,
    format: Option<OutputFormat>,
    /// Whether even an answer with a format of its own is written as a table.
    is_table: bool,
}

impl Output<'_> {
    /// Collective.
    pub fn write(self, answer: Answer) -> Result<()> {
        let has_names = self.pe.world().max(u8::from(answer.has_names))? > 0;
        let is_textual = has_names && self.format == Some(OutputFormat::Parquet);
        let file = self.file.headings(answer.headings);
        let file = answer
            .preamble
            .filter(|_| !self.is_table)
            .into_iter()
            .fold(file, TableFile::after_text);
        file.write_by_key(answer.rows.filter(|_| self.is_table || !answer.is_all_preamble).map(
            |(key, mut row)| {
                row.is_textual = is_textual;
                (key, row)
            },
        ))
    }
}
