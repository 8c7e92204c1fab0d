//! Shares of memory, on mock trees of /proc and the cgroups.

use std::fs;

use super::limits::Source;
use super::{Hosting, Limits, MemoryPlan, PeerGroups, Request};
use crate::Settings;
use crate::fabric::Region;

const GIB: usize = 1 << 30;
const V1: &str = "31 22 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu
32 22 0:28 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,hugetlb,memory
33 22 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw";
const V2: &str = "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";
/// What v1 shows for no limit.
const NO_LIMIT: &str = "9223372036854771712";

/// A machine with 64 GiB of memory, of which 48 GiB are free.
struct Tree(tempfile::TempDir);

impl Tree {
    /// `files` are relative to /sys/fs/cgroup.
    fn new(mounts: &str, files: &[(&str, &str)]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        tree.write("proc/self/mountinfo", mounts);
        tree.write("proc/meminfo", "MemTotal:  67108864 kB\nMemAvailable:  50331648 kB");
        files.iter().for_each(|(name, text)| tree.write(&format!("sys/fs/cgroup/{name}"), text));
        tree
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    /// The plan of a job with one PE for each of these texts of /proc/self/cgroup.
    fn plan_with(&self, settings: &Settings, pes: &[&str]) -> MemoryPlan {
        let mut groups = PeerGroups::default();
        for own in pes {
            self.write("proc/self/cgroup", own);
            groups.add(0, Limits::under(self.0.path(), settings));
        }
        let hosting = Hosting::Processes;
        let request = Request { sizes: [None; 2], globals_bytes: 0, is_pinned: false, hosting };
        MemoryPlan::new(&groups.into_peers(), request)
    }

    fn plan(&self, pes: &[&str]) -> MemoryPlan {
        self.plan_with(&Settings::default(), pes)
    }
}

fn share(plan: MemoryPlan) -> (usize, Source) {
    (plan.share.bytes, plan.share.limit.source)
}

#[test]
fn with_no_cgroup_limit_the_pes_share_the_machine() {
    let plan = Tree::new(V2, &[("user/memory.max", "max")]).plan(&["0::/user"; 4]);
    assert_eq!((share(plan), plan.free.bytes), ((16 * GIB, Source::Machine), 12 * GIB));
    assert_eq!(share(Tree::new("", &[]).plan(&["", "x"])), (32 * GIB, Source::Machine));
}

#[test]
fn a_limit_on_an_ancestor_counts_in_v1() {
    let files = [
        ("memory/memory.limit_in_bytes", NO_LIMIT),
        ("memory/slurm/job_7/memory.limit_in_bytes", "4294967296"),
        ("memory/slurm/job_7/memory.stat", "rss 5\ntotal_cache 99\ntotal_rss 1073741824"),
        ("memory/slurm/job_7/step_0/memory.limit_in_bytes", NO_LIMIT),
        ("memory/other/memory.limit_in_bytes", "4096"),
    ];
    let own = "5:cpu:/other\n4:hugetlb,memory:/slurm/job_7/step_0\n0::/";
    let plan = Tree::new(V1, &files).plan(&[own; 2]);
    assert_eq!((share(plan), plan.free.bytes), ((2 * GIB, Source::Cgroup), 3 * GIB / 2));
    assert_eq!(plan.bytes(Region::Heap), 2 * GIB);
    assert_eq!(plan.share.limit.to_string(), "the cgroup's memory limit of 4.0 GiB");
}

#[test]
fn a_container_sees_its_own_limit_and_a_hidden_ancestors() {
    let mounts = "9 8 0:28 /docker/a\\040b /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory";
    let limit = ("memory/memory.limit_in_bytes", "4294967296");
    let hidden = ("memory/memory.stat", "hierarchical_memory_limit 1073741824");
    let own = ["4:memory:/docker/a b"];
    assert_eq!(share(Tree::new(mounts, &[limit]).plan(&own)), (4 * GIB, Source::Cgroup));
    assert_eq!(share(Tree::new(mounts, &[limit, hidden]).plan(&own)), (GIB, Source::Cgroup));
    let v2 = Tree::new(V2, &[("memory.max", "1073741824")]);
    assert_eq!(share(v2.plan(&["0::/"])), (GIB, Source::Cgroup));
}

#[test]
fn each_limit_in_nested_v2_is_split_among_the_pes_below_it() {
    let tasks = [("job/a/memory.max", "3221225472"), ("job/b/memory.high", "2147483648")];
    let (tree, pes) = (Tree::new(V2, &tasks), ["0::/job/a/leaf", "0::/job/b"]);
    assert_eq!((tree.plan(&pes).share.bytes, tree.plan(&pes).is_pooled), (2 * GIB, false));
    let both_in_one = tree.plan(&["0::/job/a"; 2]);
    assert_eq!((both_in_one.share.bytes, both_in_one.is_pooled), (3 * GIB / 2, true));
    tree.write("sys/fs/cgroup/job/memory.max", "2147483648");
    assert_eq!(tree.plan(&pes).share.bytes, GIB);
}

#[test]
fn the_least_limit_counts_however_deep_the_cgroups_are() {
    for least in 1..=6 {
        let tree = Tree::new(V2, &[]);
        for depth in 1..=6 {
            let bytes = if depth == least { GIB } else { 8 * GIB };
            tree.write(
                &format!("sys/fs/cgroup/{}memory.max", "x/".repeat(depth)),
                &bytes.to_string(),
            );
        }
        assert_eq!(tree.plan(&["0::/x/x/x/x/x/x"]).share.bytes, GIB);
    }
}

#[test]
fn the_setting_replaces_the_machine_and_its_cgroups() {
    let settings = Settings::default().with("memory-limit", "6G").unwrap();
    let plan = Tree::new(V2, &[("memory.max", "4096")]).plan_with(&settings, &["0::/"; 3]);
    assert_eq!((share(plan), plan.free.bytes), ((2 * GIB, Source::Setting), 2 * GIB));
}

#[test]
fn what_a_host_held_before_it_joined_is_still_its_own() {
    let tree = Tree::new(V2, &[]);
    tree.write("proc/self/status", "Name:\thost\nRssAnon:\t 4194304 kB");
    assert_eq!(tree.plan(&["0::/"; 2]).free.bytes, 28 * GIB);
}
