//! Finds the memory limits of a process's cgroup and of its ancestors, in cgroups v1 and v2.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A cgroup that has a limit on memory.
pub(super) struct Cgroup {
    /// The device and inode of the cgroup's folder, which are the same in every namespace.
    pub id: (u64, u64),
    pub limit: usize,
    /// The memory that the cgroup holds now, without the page cache, which the kernel can drop.
    pub used: usize,
}

/// The names that differ between the two versions.
struct Version {
    file_system: &'static str,
    /// In v2, all controllers share one hierarchy, which has no name.
    controller: &'static str,
    limit_files: &'static [&'static str],
    used_counters: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        file_system: "cgroup",
        controller: "memory",
        limit_files: &["memory.limit_in_bytes"],
        used_counters: ["total_rss", "total_shmem"],
    },
    Version {
        file_system: "cgroup2",
        controller: "",
        // Past `memory.high` a process is not killed, but is throttled almost to a halt.
        limit_files: &["memory.max", "memory.high"],
        used_counters: ["anon", "shmem"],
    },
];

/// The cgroups of this process whose limit is below `ceiling`, innermost first. `root` is `/`,
/// except in tests.
pub(super) fn limited(root: &Path, ceiling: usize) -> Vec<Cgroup> {
    let [own, mounts] = ["cgroup", "mountinfo"].map(|name| read(&root.join("proc/self"), name));
    let mut found = Vec::new();
    for version in &VERSIONS {
        let Some((mount_point, path)) = version.locate(&own, &mounts) else { continue };
        let top = root.join(mount_point.trim_start_matches('/'));
        found.extend(path.ancestors().filter_map(|ancestor| {
            version.read(&top.join(ancestor), ancestor.as_os_str().is_empty(), ceiling)
        }));
    }
    found
}

impl Version {
    /// Where this version's hierarchy is mounted, and the process's cgroup relative to that folder.
    /// `own` and `mounts` are the texts of /proc/self/cgroup and /proc/self/mountinfo.
    fn locate(&self, own: &str, mounts: &str) -> Option<(String, PathBuf)> {
        let has_controller = |list: &str| list.split(',').any(|name| name == self.controller);
        let path = own.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            has_controller(controllers).then_some(Path::new(path))
        })?;
        let places = mounts.lines().filter_map(|line| {
            let (mount, file_system) = line.split_once(" - ")?;
            let mut file_system = file_system.split(' ');
            let (kind, options) = (file_system.next()?, file_system.nth(1)?);
            if kind != self.file_system || !(self.controller.is_empty() || has_controller(options))
            {
                return None;
            }
            // A container may mount only its own part of the hierarchy.
            let mut paths = mount.split(' ').skip(3).map(unescape);
            let (part, mount_point) = (paths.next()?, paths.next()?);
            Some((mount_point, path.strip_prefix(part).ok()?.to_owned()))
        });
        // The longest path shows the most ancestors.
        places.max_by_key(|(_, path)| path.components().count())
    }

    fn read(&self, folder: &Path, is_top: bool, ceiling: usize) -> Option<Cgroup> {
        let limits = self.limit_files.iter().map(|name| read(folder, name).trim().parse().ok());
        // In v1, the topmost cgroup that is visible reports the least limit of the hidden ones.
        let hidden = (is_top && !self.controller.is_empty())
            .then(|| counter(&read(folder, "memory.stat"), "hierarchical_memory_limit"));
        let limit = limits.chain(hidden).flatten().min().filter(|&limit| limit < ceiling)?;
        let (counters, folder) = (read(folder, "memory.stat"), fs::metadata(folder).ok()?);
        let used = self.used_counters.iter().filter_map(|name| counter(&counters, name)).sum();
        Some(Cgroup { id: (folder.dev(), folder.ino()), limit, used })
    }
}

/// The text of a file, or no text if the file cannot be read.
pub(super) fn read(folder: &Path, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap_or_default()).into_owned()
}

/// The number after `name`, in a text whose lines each start with a name and a number.
pub(super) fn counter(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

/// Undoes the escapes of a path in mountinfo.
fn unescape(path: &str) -> String {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    escapes.iter().fold(path.into(), |path: String, (escape, text)| path.replace(escape, text))
}
