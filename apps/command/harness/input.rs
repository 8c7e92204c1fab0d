//! Where a kernel's input comes from, and how a file is read.

use std::path::PathBuf;
use std::sync::OnceLock;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, Args, ValueEnum};
use windrow::Pe;
use windrow::graph::{Format, Graph, InputSummary, Reader, Spread};

use super::footprint::Footprint;

#[derive(Clone, Copy, ValueEnum)]
enum FileFormat {
    /// Matrix Market
    #[value(alias = "mm")]
    Mtx,
    #[value(alias = "gr")]
    Dimacs,
    Metis,
    /// A list of edges, as text, JSON Lines or Parquet
    Edges,
    /// A list of edges whose vertices are names, even where they look like numbers
    Names,
}

#[derive(Clone, Copy, ValueEnum)]
enum Layout {
    Cyclic,
    Block,
    Hashed,
}

/// A path, where `-` is standard input.
fn readable() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new()
        .map(|path| if path.as_os_str() == "-" { "/dev/stdin".into() } else { path })
}

/// Splits `FROM,TO[,WEIGHT]`. A heading with a comma goes in quotes, as in CSV.
fn columns(text: &str) -> Result<csv::StringRecord, &'static str> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let is_whole = |names: &csv::StringRecord| {
        matches!(names.len(), 2 | 3) && names.iter().all(|it| !it.is_empty())
    };
    reader.records().flatten().next().filter(is_whole).ok_or("expected FROM,TO or FROM,TO,WEIGHT")
}

/// For a kernel that reads no file: hides a flag that is about files, and makes `--file` fail with `refusal`.
pub fn without_files(arg: Arg, refusal: &'static str) -> Arg {
    match arg.get_id().as_str() {
        "file" => arg.hide(true).value_parser(move |_: &str| Err::<PathBuf, _>(refusal)),
        "format" | "columns" | "header_rows" | "vertices" | "directed" => arg.hide(true),
        _ => arg,
    }
}

#[derive(Args, Clone)]
pub struct Input {
    /// Read this file or folder instead of generating input; repeat the flag for more. A file may be compressed,
    /// and - is standard input
    #[arg(short, long, value_name = "F", value_parser = readable())]
    pub file: Vec<PathBuf>,
    /// The columns of a list of edges, by heading or by number from 1; with no third, each edge weighs 1
    /// [default: found from the headings, or else the first columns]
    #[arg(long, value_name = "FROM,TO[,WEIGHT]", requires = "file", value_parser = columns)]
    columns: Option<csv::StringRecord>,
    /// Take each edge one way only, even if the file calls itself undirected
    #[arg(long, requires = "file")]
    directed: bool,
    /// The file's format [default: found from its first lines, or else its name]
    #[arg(long, requires = "file", ignore_case = true)]
    format: Option<FileFormat>,
    /// Lines before the first edge of a list [default: found from them]
    #[arg(long, value_name = "N", requires = "file")]
    header_rows: Option<u64>,
    /// More vertices for a list of edges, one a line [default: NAME.v beside NAME.e]
    #[arg(long, value_name = "F", requires = "file")]
    vertices: Option<PathBuf>,
    /// How a file's or a graph's rows are given out to the PEs [default: block for a graph whose neighbours
    /// have near ids, and otherwise cyclic]
    #[arg(long, ignore_case = true)]
    layout: Option<Layout>,
    /// Seed of the generated input
    #[arg(short, long, value_name = "S", default_value_t = 1)]
    pub seed: u64,
    /// What the kernel takes in the modes that run on this input.
    #[arg(skip)]
    pub footprint: Footprint,
    /// Whether the answer will be checked, and so whether the check's own input is needed.
    #[arg(skip = true)]
    pub is_checked: bool,
    /// Whether the kernel runs only once, so that a set-up must pay for itself in that run.
    #[arg(skip)]
    pub is_once: bool,
    /// How the files were read, once they have been.
    #[arg(skip)]
    pub summary: OnceLock<InputSummary>,
}

impl Input {
    pub fn spread(&self) -> Spread {
        [Spread::Cyclic, Spread::Block, Spread::Hashed]
            [self.layout.unwrap_or(Layout::Cyclic) as usize]
    }

    pub fn has_layout(&self) -> bool {
        self.layout.is_some()
    }

    pub fn has_files(&self) -> bool {
        !self.file.is_empty()
    }

    /// The input's name in a message, if the input is files.
    pub fn name(&self) -> Option<String> {
        let more = if self.file.len() > 1 { " and the other files" } else { "" };
        self.file.first().map(|path| format!("{}{more}", path.display()))
    }

    /// Collective: reads the files with `reader`, and with what the flags add.
    pub fn read(&self, pe: &Pe, reader: Reader) -> windrow::Result<Graph> {
        let formats =
            [Format::MatrixMarket, Format::Dimacs, Format::Metis, Format::Edges, Format::Names];
        let reader =
            self.format.iter().fold(reader, |it, &format| it.format(formats[format as usize]));
        let reader = if self.has_layout() { reader.spread(self.spread()) } else { reader };
        let reader = self.header_rows.into_iter().fold(reader, Reader::header_rows);
        let reader = self.columns.iter().fold(reader, Reader::columns);
        let reader = self.vertices.iter().fold(reader, Reader::vertices);
        let graph = if self.directed { reader.directed() } else { reader }
            .read_all(pe.world(), &self.file)?;
        self.summary.get_or_init(|| graph.input.clone());
        Ok(graph)
    }

    /// The number that the answer gives the first place.
    pub fn first_index(&self) -> u64 {
        self.has_files().into()
    }

    /// Random numbers that depend on the seed and the stream, and on nothing else.
    pub fn random(&self, stream: u64) -> fastrand::Rng {
        let mix = |value: u64| fastrand::Rng::with_seed(value).u64(..);
        fastrand::Rng::with_seed(mix(mix(self.seed) ^ stream))
    }
}
