//! Writes files atomically, and formats errors about a file.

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

/// Replaces a file in one step: after a crash, the file has its old contents or all of the new.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let write = |mut file: AtomicFile| file.write_all(bytes).and_then(|()| file.commit());
    AtomicFile::create(path).and_then(write).map_err(|cause| fault(path, describe(&cause)))
}
