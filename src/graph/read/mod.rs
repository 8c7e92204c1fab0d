//! Reads a graph or a matrix in parallel, from any of the usual formats.

mod dimacs;
mod fields;
mod header;
mod list;
mod load;
mod loaded;
mod market;
mod metis;
mod options;
mod recognize;

use std::path::{Path, PathBuf};

use self::header::Header;
use self::load::Loader;
use self::recognize::{NOT_SEVERAL, by_name, extension, recognize};
use super::SparseMatrix;
use super::matrix::not_square;
use crate::io::{Content, FileSplit, Lines, Parsed, Share, content, input_error};
use crate::rma::Team;
use crate::{Error, ErrorKind, Result};

pub use self::loaded::{Graph, InputSummary};
pub use self::options::{Format, Reader, Weights};

impl Reader {
    /// Collective: reads a file, the files in a folder, or a pipe such as `/dev/stdin`. If the columns of an edge list
    /// are in doubt, one PE prints a warning.
    ///
    /// # Errors
    ///
    /// If the input is unreadable, damaged or ambiguous, every PE gets the same error, of kind
    /// [`Input`](crate::ErrorKind::Input), with the file and line. If the message suggests a flag,
    /// such as `--columns`, use the method of the same name.
    #[track_caller]
    pub fn read(&self, team: &Team, path: impl AsRef<Path>) -> Result<Graph> {
        self.read_all(team, &[path])
    }

    /// Collective: as [`read`](Self::read), for one edge list in several files or folders.
    #[track_caller]
    pub fn read_all(&self, team: &Team, paths: &[impl AsRef<Path>]) -> Result<Graph> {
        const FORMATS: [Format; 5] =
            [Format::MatrixMarket, Format::Dimacs, Format::Metis, Format::Edges, Format::Names];
        let _caller = team.enter_as("reads a graph");
        if paths.is_empty() {
            return Err(Error::new(ErrorKind::Misuse, "gave the reader no file"));
        } else if !matches!(self.columns.len(), 0 | 2 | 3) {
            return Err(Error::new(
                ErrorKind::Setting,
                "--columns takes two or three columns: FROM,TO[,WEIGHT]",
            ));
        }
        let mut share = Share::new(team, paths)?;
        let path = share.paths().next().expect("each path has a file").to_owned();
        let format = team.agree(if team.rank() == 0 {
            self.find_format(&mut share)
        } else {
            Ok(FORMATS[0])
        })?;
        let format = FORMATS[team.max(format as usize)?];
        if matches!(format, Format::Edges | Format::Names) {
            return list::load(team, self, share, self.vertex_file(team, &path)?.as_deref());
        }
        let (header, input) =
            FileSplit::open(team, share, |lines| self.read_header(team, format, lines))?;
        let loader = |format| Loader { team, path: &path, reader: self, format };
        match format {
            Format::MatrixMarket => loader("mtx").entries(header, input, Header::market_entry),
            Format::Dimacs => loader("dimacs").entries(header, input, Header::dimacs_entry),
            _ => loader("metis").metis(header, input),
        }
    }

    /// On PE 0: the format of the first file.
    fn find_format(&self, share: &mut Share) -> Result<Format> {
        let path = share.paths().next().expect("there is a file").to_owned();
        let format = share.peek(0, |lines| match (content(lines)?, self.format) {
            (_, Some(format)) => Ok(format),
            (Content::Text, None) => Ok(recognize(lines)?.unwrap_or_else(|| by_name(&path))),
            _ => Ok(Format::Edges),
        })?;
        match share.paths().len() > 1 && !matches!(format, Format::Edges | Format::Names) {
            true => Err(input_error(&path, 0, NOT_SEVERAL)),
            false => Ok(format),
        }
    }

    /// Collective: the file of extra vertices, if one was given or every PE finds one beside
    /// `path`.
    fn vertex_file(&self, team: &Team, path: &Path) -> Result<Option<PathBuf>> {
        let is_compressed = path.extension().is_some_and(|it| !it.eq_ignore_ascii_case("e"));
        let stem = if is_compressed { path.with_extension("") } else { path.into() };
        let beside = ["v", "v.gz", "v.bz2", "v.xz", "v.zst"].map(|end| stem.with_extension(end));
        let found = beside.iter().position(|it| extension(path) == "e" && it.is_file());
        Ok(self.vertices.clone().or(beside.get(team.min(found.unwrap_or(beside.len()))?).cloned()))
    }

    fn read_header(&self, team: &Team, format: Format, lines: &mut Lines) -> Parsed<Header> {
        let header = match format {
            Format::MatrixMarket => Header::of_market(lines)?,
            Format::Dimacs => Header::of_dimacs(lines)?,
            _ => Header::of_metis(lines).inspect(|_| lines.most_bytes = metis::MOST_LINE_BYTES)?,
        };
        let Header { rows, columns, values, skew, .. } = header;
        if self.is_square && rows != columns {
            Err(not_square(rows, columns) + header.advice())
        } else if self.weights == Weights::Lengths && (values == 2 || values == 1 && skew != 0) {
            Err("the weights are no lengths: they are complex, or negative in one triangle".into())
        } else if self.vertices.is_some() || self.header_rows.is_some() || !self.columns.is_empty()
        {
            Err("--vertices, --columns and --header-rows are for lists of edges; to read it as one, give --format edges".into())
        } else {
            SparseMatrix::check_size(team, rows, columns)
                .map(|()| header)
                .map_err(|cause| cause.to_string())
        }
    }
}
