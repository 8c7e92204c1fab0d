//! Where a kernel's input comes from, and how a file is read.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use windrow::graph::{Format, Reader, Spread};

use super::footprint::Footprint;

#[derive(Clone, Copy, ValueEnum)]
enum FileFormat {
    /// Matrix Market
    #[value(alias = "mm")]
    Mtx,
    #[value(alias = "gr")]
    Dimacs,
    Metis,
    /// A list of edges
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

#[derive(Args, Clone)]
pub struct Input {
    /// Read this file instead of generating input; it may be in gzip, and - is standard input
    #[arg(short, long, value_name = "F", value_parser = readable())]
    pub file: Option<PathBuf>,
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
}

impl Input {
    pub fn spread(&self) -> Spread {
        [Spread::Cyclic, Spread::Block, Spread::Hashed]
            [self.layout.unwrap_or(Layout::Cyclic) as usize]
    }

    pub fn has_layout(&self) -> bool {
        self.layout.is_some()
    }

    /// `reader`, with what the flags add.
    pub fn reader(&self, reader: Reader) -> Reader {
        let formats =
            [Format::MatrixMarket, Format::Dimacs, Format::Metis, Format::Edges, Format::Names];
        let reader = self
            .format
            .iter()
            .fold(reader.spread(self.spread()), |it, &format| it.format(formats[format as usize]));
        let reader = self.header_rows.into_iter().fold(reader, Reader::header_rows);
        self.vertices.iter().fold(reader, Reader::vertices)
    }

    /// The number that the answer gives the first place.
    pub fn first_index(&self) -> u64 {
        self.file.is_some().into()
    }

    /// Random numbers that depend on the seed and the stream, and on nothing else.
    pub fn random(&self, stream: u64) -> fastrand::Rng {
        let mix = |value: u64| fastrand::Rng::with_seed(value).u64(..);
        fastrand::Rng::with_seed(mix(mix(self.seed) ^ stream))
    }
}
