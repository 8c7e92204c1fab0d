//! Replaces a file in one step, so that a reader sees the old contents or all of the new.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::remover::Remover;

/// A file that appears under its name only when it is committed.
///
/// Until then the file has no name (`O_TMPFILE`), so even a killed process leaves nothing behind.
/// On a file system without `O_TMPFILE`, such as NFS, the file has a hidden name from its first write
/// on. `drop` removes that name, or a `Remover` does if this process is killed.
///
/// The `windrow` command shares this type. It is not part of the API.
#[doc(hidden)]
#[derive(Debug)]
pub struct AtomicFile {
    /// `None` until the first write, if the file needs a name.
    file: Option<File>,
    /// Held open, so that a change of the working directory does not move the file.
    folder: OwnedFd,
    name: OsString,
    /// A random name in `folder`. `rename` needs a name to move from.
    temporary_name: String,
    has_temporary_name: bool,
    remover: Option<Remover>,
}

impl AtomicFile {
    /// The `argv[0]` of the process that removes a killed writer's file, which a launcher should let finish.
    pub const REMOVER: &str = Remover::NAME;

    /// Starts an empty file for `path`. If `path` is a file already, the new file gets its
    /// permissions and, where this user may give them, its owner and group.
    pub fn create(path: &Path) -> io::Result<Self> {
        let name = path.file_name().ok_or(Errno::ISDIR)?.to_owned();
        let folder = path.parent().filter(|&folder| folder != "").unwrap_or(".".as_ref());
        let folder = fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let temporary_name = format!(".windrow-{:016x}", RandomState::new().hash_one(path));
        let (file, has_temporary_name, remover) = Default::default();
        let mut new = Self { file, folder, name, temporary_name, has_temporary_name, remover };
        match new.open(".", OFlags::TMPFILE) {
            // Find out now whether the file can be made, but leave no name while the job runs.
            Err(Errno::OPNOTSUPP | Errno::ISDIR) => {
                new.file()?;
                new.discard();
            }
            unnamed => new.file = Some(new.inherit(unnamed?)?),
        }
        Ok(new)
    }

    fn open(&self, name: &str, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        fs::openat(&self.folder, name, flags | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o666))
    }

    /// Gives `new` the permissions and the owner of the file that it will replace.
    fn inherit(&self, new: OwnedFd) -> io::Result<File> {
        match fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(old) if FileType::from_raw_mode(old.st_mode).is_file() => {
                fs::fchmod(&new, Mode::from_raw_mode(old.st_mode))?;
                let (owner, group) = (Uid::from_raw(old.st_uid), Gid::from_raw(old.st_gid));
                let _ = fs::fchown(&new, Some(owner), Some(group));
            }
            Ok(_) | Err(Errno::NOENT) => {}
            Err(cause) => return Err(cause.into()),
        }
        Ok(new.into())
    }

    /// Without a shell the file can still be written, and only a kill leaves the temporary name.
    fn start_remover(&mut self) {
        self.remover = Remover::start(&self.folder, &self.temporary_name).ok();
    }

    fn file(&mut self) -> io::Result<&mut File> {
        if self.file.is_none() {
            self.start_remover();
            let named = self.open(&self.temporary_name, OFlags::CREATE | OFlags::EXCL)?;
            self.has_temporary_name = true;
            self.file = Some(self.inherit(named)?);
        }
        Ok(self.file.as_mut().expect("the file is open"))
    }

    /// The folder that the file is in.
    pub(crate) fn folder(&self) -> &OwnedFd {
        &self.folder
    }

    /// As [`AtomicFile::commit`], under another path, which is relative to the file's folder.
    pub(crate) fn commit_as(mut self, path: OsString) -> io::Result<()> {
        self.name = path;
        self.commit()
    }

    /// Flushes the contents to disk, and then replaces whatever has the file's name.
    pub fn commit(mut self) -> io::Result<()> {
        self.file()?.sync_all()?;
        if !self.has_temporary_name {
            let unnamed = format!("/proc/self/fd/{}", self.file()?.as_raw_fd());
            let link = |folder: &OwnedFd, name: &OsStr| {
                fs::linkat(fs::CWD, &unnamed, folder, name, AtFlags::SYMLINK_FOLLOW)
            };
            // A link cannot replace a file, so replacing takes a temporary name and a rename.
            match link(&self.folder, &self.name) {
                Err(Errno::EXIST) => self.start_remover(),
                linked => return Ok(linked.and_then(|()| fs::fsync(&self.folder))?),
            }
            link(&self.folder, self.temporary_name.as_ref())?;
            self.has_temporary_name = true;
        }
        fs::renameat(&self.folder, &self.temporary_name, &self.folder, &self.name)?;
        self.has_temporary_name = false;
        Ok(fs::fsync(&self.folder)?)
    }

    fn discard(&mut self) {
        // Close the file first, or NFS keeps it under another hidden name.
        self.file = None;
        if std::mem::take(&mut self.has_temporary_name) {
            let _ = fs::unlinkat(&self.folder, &self.temporary_name, AtFlags::empty());
        }
        self.remover = None;
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        self.discard();
    }
}
