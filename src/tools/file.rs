//! The files that tools write.

use std::borrow::Cow;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::AtomicFile;
use crate::{Error, ErrorKind, Result, ulimit};

/// A tool's output file. It appears under its name only when committed, so a job that fails leaves
/// no file.
pub struct ToolFile {
    file: AtomicFile,
    path: PathBuf,
}

opaque_debug!(ToolFile, |file| path: file.path.clone());

fn unwritable(path: &Path, cause: io::Error) -> io::Error {
    let message = format!("cannot write {}: {}", path.display(), ulimit::describe(&cause));
    io::Error::new(cause.kind(), message)
}

impl ToolFile {
    pub(super) fn create(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let open = || match fs::create_dir_all(folder) {
            Ok(()) if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            made => made.and_then(|()| AtomicFile::create(&path)),
        };
        let file =
            open().map_err(|cause| Error::new(ErrorKind::Setting, unwritable(&path, cause)))?;
        Ok(Self { file, path })
    }

    /// Gives the file its name, replacing any file that has that name.
    pub fn commit(self) -> Result<()> {
        Ok(self.file.commit().map_err(|cause| unwritable(&self.path, cause))?)
    }
}

/// Writes are not buffered.
impl Write for ToolFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|cause| unwritable(&self.path, cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns `text`, with an apostrophe in front if a spreadsheet would take it for a formula.
///
/// The `windrow` command shares this function. It is not part of the API.
///
/// ```
/// assert_eq!(windrow::tools::spreadsheet_text("=1+1"), "'=1+1");
/// ```
#[doc(hidden)]
pub fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    match text.trim_start().starts_with(['=', '+', '-', '@']) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}
