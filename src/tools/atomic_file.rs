//! Replaces a file in one step, so that a reader sees the old contents or all of the new.

use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

/// A file that appears under its name only when it is committed.
///
/// Until then the file has no name (`O_TMPFILE`), so even a killed process leaves nothing behind.
/// On a file system without `O_TMPFILE`, such as NFS, it has a hidden name, which `drop` removes.
///
/// The `windrow` command shares this type. It is not part of the API.
#[doc(hidden)]
#[derive(Debug)]
pub struct AtomicFile {
    file: File,
    /// Held open, so that a change of the working directory does not move the file.
    folder: OwnedFd,
    name: OsString,
    /// A random name in `folder`. `rename` needs a name to move from.
    temporary_name: String,
    has_temporary_name: bool,
}

impl AtomicFile {
    /// Starts an empty file for `path`. If `path` is a file already, the new file gets its
    /// permissions and, where this user may give them, its owner and group.
    pub fn create(path: &Path) -> io::Result<Self> {
        let name = path.file_name().ok_or(Errno::ISDIR)?.to_owned();
        let folder = path.parent().filter(|&folder| folder != "").unwrap_or(".".as_ref());
        let folder = fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let temporary_name = format!(".windrow-{:016x}", RandomState::new().hash_one(path));
        let open = |name: &str, flags: OFlags| {
            fs::openat(&folder, name, flags | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o666))
        };
        let (file, has_temporary_name) = match open(".", OFlags::TMPFILE) {
            Err(Errno::OPNOTSUPP | Errno::ISDIR) => {
                (open(&temporary_name, OFlags::CREATE | OFlags::EXCL)?, true)
            }
            unnamed => (unnamed?, false),
        };
        let new = Self { file: file.into(), folder, name, temporary_name, has_temporary_name };
        match fs::statat(&new.folder, &new.name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(old) if FileType::from_raw_mode(old.st_mode).is_file() => {
                fs::fchmod(&new.file, Mode::from_raw_mode(old.st_mode))?;
                let (owner, group) = (Uid::from_raw(old.st_uid), Gid::from_raw(old.st_gid));
                let _ = fs::fchown(&new.file, Some(owner), Some(group));
            }
            Ok(_) | Err(Errno::NOENT) => {}
            Err(cause) => return Err(cause.into()),
        }
        Ok(new)
    }

    /// The file to write to.
    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Flushes the contents to disk, and then replaces whatever has the file's name.
    pub fn commit(mut self) -> io::Result<()> {
        self.file.sync_all()?;
        let (folder, temporary_name) = (&self.folder, &self.temporary_name);
        if !self.has_temporary_name {
            let unnamed = format!("/proc/self/fd/{}", self.file.as_raw_fd());
            fs::linkat(fs::CWD, unnamed, folder, temporary_name, AtFlags::SYMLINK_FOLLOW)?;
            self.has_temporary_name = true;
        }
        fs::renameat(folder, temporary_name, folder, &self.name)?;
        self.has_temporary_name = false;
        Ok(fs::fsync(folder)?)
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        if self.has_temporary_name {
            let _ = fs::unlinkat(&self.folder, &self.temporary_name, AtFlags::empty());
        }
    }
}
