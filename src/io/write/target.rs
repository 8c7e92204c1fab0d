//! Where a table goes: a file or a folder of parts, which appears whole or not at all; or a pipe.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::rma::Team;
use crate::tools::{AtomicFile, Remover};
use crate::{Error, ErrorKind, Result, ulimit};

/// Marks a finished folder, as Hadoop and Spark do.
const MARKER: &str = "_SUCCESS";

pub(super) fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::new(
        ErrorKind::Setting,
        format!("cannot write {}: {}", path.display(), ulimit::describe(&cause)),
    )
}

pub(super) enum Target {
    /// Has no name until it is whole, so not even a killed job leaves part of it.
    Whole(AtomicFile),
    /// A pipe or device, which cannot be replaced.
    Stream(File),
}

impl Target {
    /// One file for the whole table.
    pub fn file(path: &Path) -> io::Result<Self> {
        let path = if path == "-" { Path::new("/dev/stdout") } else { path };
        let Ok(target) = fs::metadata(path) else {
            return match path.is_symlink() || path.as_os_str().as_bytes().ends_with(b"/") {
                true => {
                    Err(io::Error::other("it names a folder or a link's target that is not there"))
                }
                false => AtomicFile::create(path).map(Self::Whole),
            };
        };
        // Opened anew, these would not share their position with what the program prints.
        for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
            let stream = File::from(stream.try_clone_to_owned()?);
            if stream
                .metadata()
                .is_ok_and(|it| (it.dev(), it.ino()) == (target.dev(), target.ino()))
            {
                return Ok(Self::Stream(stream));
            }
        }
        let writable = File::options().append(true).open(path)?;
        match target.is_file() {
            // A link stays a link.
            true => AtomicFile::create(&fs::canonicalize(path)?).map(Self::Whole),
            false => Ok(Self::Stream(writable)),
        }
    }

    /// One PE's part of the folder at `path`. Until the commit, the part is a nameless file beside that folder.
    pub fn part(path: &Path) -> io::Result<Self> {
        check_replaceable(path)?;
        AtomicFile::create(&resolved(path)).map(Self::Whole)
    }

    pub fn out(&mut self) -> &mut (dyn Write + Send) {
        match self {
            Self::Whole(file) => file,
            Self::Stream(file) => file,
        }
    }

    pub fn commit(self) -> io::Result<()> {
        if let Self::Whole(file) = self { file.commit() } else { Ok(()) }
    }

    /// Collective: names the parts in a hidden folder, which then takes the place of `path`.
    pub fn commit_part(self, team: &Team, path: &Path, extension: &str) -> Result<()> {
        let agree =
            |outcome: io::Result<()>| team.agree(outcome.map_err(|cause| unwritable(path, cause)));
        let (Self::Whole(file), folder) = (self, resolved(path)) else {
            unreachable!("a part is a file")
        };
        let name = format!(".windrow-{:016x}", team.max(RandomState::new().hash_one(path))?);
        let hidden = folder.with_file_name(&name);
        let remover = (team.rank() == 0).then(|| Remover::start(file.folder(), &name));
        let _guard = scopeguard::guard(remover, |remover| {
            if remover.is_some() {
                let _ = fs::remove_dir_all(&hidden);
            }
        });
        let create =
            || fs::create_dir(&hidden).and_then(|()| File::create(hidden.join(MARKER)).map(drop));
        agree(if team.rank() == 0 { create() } else { Ok(()) })?;
        let part = Path::new(&name).join(format!("part-{:05}.{extension}", team.rank()));
        agree(match hidden.is_dir() {
            true => file.commit_as(part.into()),
            false => Err(io::Error::other(format!(
                "PE {} does not see PE 0's folder; parts need a shared file system",
                team.rank()
            ))),
        })?;
        agree(if team.rank() == 0 { replace(&folder, &hidden) } else { Ok(()) })
    }
}

/// The path without any link, so that a link stays a link.
fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.components().collect())
}

/// Fails unless `path` is free, or is a folder with nothing but the parts of a table.
fn check_replaceable(path: &Path) -> io::Result<()> {
    let entries = match fs::read_dir(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            return Ok(());
        }
        entries => entries?,
    };
    for entry in entries {
        let (name, is_file) =
            entry.and_then(|it| Ok((it.file_name(), it.file_type()?.is_file())))?;
        let number =
            name.to_str().and_then(|name| Some(name.strip_prefix("part-")?.split_once('.')?.0));
        if !is_file || name != MARKER && number.is_none_or(|it| it.parse::<u32>().is_err()) {
            return Err(io::Error::other(format!(
                "the folder holds {name:?}, which is no part of an earlier table"
            )));
        }
    }
    Ok(())
}

/// Moves `hidden` to `folder`, and leaves any old folder at `hidden`. NFS and Lustre cannot exchange two names in
/// one step.
fn replace(folder: &Path, hidden: &Path) -> io::Result<()> {
    File::open(hidden)?.sync_all()?;
    if !folder.exists() {
        return fs::rename(hidden, folder);
    }
    check_replaceable(folder)?;
    let old = hidden.with_extension("old");
    fs::rename(folder, &old)?;
    fs::rename(hidden, folder).inspect_err(|_| _ = fs::rename(&old, folder))?;
    fs::rename(old, hidden)
}
