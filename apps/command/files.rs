//! Writes whole files, and says what is wrong with one.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use windrow::tools::AtomicFile;
use windrow::ulimit::describe;

use crate::failure::Failure;
use crate::text::plain;

pub fn fault(path: &Path, cause: impl Display) -> Failure {
    Failure::new(1, plain(&format!("{}: {cause}", path.display())))
}

/// Writes a file that is either whole or as it was.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let write = |mut file: AtomicFile| file.write_all(bytes).and_then(|()| file.commit());
    AtomicFile::create(path).and_then(write).map_err(|cause| fault(path, describe(&cause)))
}
