//! Providers whose hardware is not at hand, on the stand-ins of `stand_in.c`; and made-up RDMA cards.
//! `.ci/verbs` tests verbs itself.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::command::{Outcome, Running, WINDROW, command, skipped};
use crate::sandbox::Sandbox;

const VERSIONS: &str = "FABRIC_1.0 { global: fi_version; local: *; };
    FABRIC_1.1 { global: fi_fabric; }; FABRIC_1.3 { global: fi_getinfo; fi_dupinfo; };";
/// The regions are small, because a provider that pins them makes them resident.
const JOB: &str = "--fabric ofi --symmetric-size 8M --arena-size 24M --repeat 1 --json";
/// Sends many buffers that are too long for a message.
const HISTOGRAM: &str = "histogram -n 20K --mode conveyor --buffer-bytes 4K";

/// The folder of the stand-in's library, if libfabric's headers are there to build it.
static STAND_IN: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let real = Command::new("cc").arg("-print-file-name=libfabric.so").output().ok()?.stdout;
    let real = fs::canonicalize(String::from_utf8(real).unwrap().trim()).ok()?;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-in");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("versions"), VERSIONS).unwrap();
    let mut compile = Command::new("cc");
    compile.current_dir(&folder).args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]);
    compile.arg(format!("-DREAL={real:?}")).arg("-Wl,--version-script=versions");
    compile.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/stand_in.c"));
    let outcome = Running::start(compile.args(["-o", "libfabric.so.1", "-ldl"])).finish();
    assert_eq!(outcome.status, Some(0), "{}", outcome.err);
    Some(folder)
});

fn sandbox() -> Option<Sandbox> {
    (STAND_IN.is_some() || skipped("libfabric.so, with its headers,")).then_some(())?;
    Sandbox::new(&["mpiexec.hydra", "hostname"])
}

fn windrow(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.command(WINDROW);
    command.args(words.split(' '));
    command
}

/// How often the stand-in has logged each line.
struct Log(BTreeMap<String, usize>);

impl Log {
    /// The rest of each line that starts with this word, and its count.
    fn of(&self, word: &str) -> Vec<(&str, usize)> {
        let lines = self.0.iter().map(|(line, &count)| (line.split_once(' ').unwrap(), count));
        lines.filter(|((first, _), _)| *first == word).map(|((_, rest), n)| (rest, n)).collect()
    }

    fn kinds(&self, word: &str) -> Vec<&str> {
        self.of(word).into_iter().map(|(rest, _)| rest).collect()
    }
}

fn run_on(provider: &str, command: &mut Command) -> (Outcome, Log) {
    let file = tempfile::NamedTempFile::new().unwrap();
    command.env("LD_LIBRARY_PATH", STAND_IN.as_ref().unwrap());
    command.env("STAND_IN", provider).env("STAND_IN_LOG", file.path());
    let (outcome, mut counts) = (Running::start(command).finish(), BTreeMap::new());
    for line in fs::read_to_string(file.path()).unwrap().lines() {
        *counts.entry(line.to_owned()).or_default() += 1;
    }
    (outcome, Log(counts))
}

/// Runs a kernel on four PEs, which must verify.
#[track_caller]
fn verify_with(machine: &Sandbox, provider: &str, kernel: &str, variables: &[(&str, &str)]) -> Log {
    let mut job = windrow(machine, &format!("{kernel} --pes 4 --provider {provider} {JOB}"));
    let (outcome, log) = run_on(provider, job.envs(variables.iter().copied()));
    let rows = outcome.rows();
    let is_right = |row: &serde_json::Value| row["verified"] == true && row["provider"] == provider;
    assert!(!rows.is_empty() && rows.iter().all(is_right), "{rows:?}");
    log
}

#[track_caller]
fn verify(machine: &Sandbox, provider: &str, kernel: &str) -> Log {
    verify_with(machine, provider, kernel, &[])
}

#[test]
fn the_kernels_verify_on_each_provider_and_use_all_its_cards() {
    let Some(machine) = sandbox() else { return };
    for provider in ["efa", "cxi", "opx"] {
        for kernel in ["histogram -n 500", "index-gather -n 500 --hops 2", "toposort -n 20 -z 3"] {
            assert_eq!(verify(&machine, provider, kernel).of("card").len(), 4, "{provider}");
        }
    }
}

#[test]
fn a_provider_that_drops_or_refuses_completion_data_gets_the_flag_as_a_message() {
    let Some(machine) = sandbox() else { return };
    // Only each PE's trial asks for completion data.
    assert_eq!(verify(&machine, "opx", HISTOGRAM).of("write-data"), [("registered", 4)]);
    assert_eq!(verify(&machine, "cxi", HISTOGRAM).of("write-data"), []);
    let log = verify(&machine, "efa", HISTOGRAM);
    assert!(matches!(log.of("write-data")[..], [("registered", 100..)]), "{:?}", log.0);
}

#[test]
fn no_write_carries_data_to_a_pe_whose_trial_has_failed() {
    let Some(machine) = sandbox() else { return };
    let mut job = windrow(&machine, &format!("{HISTOGRAM} --pes 2 --provider efa {JOB}"));
    let (outcome, log) = run_on("efa", job.env("STAND_IN_LOSER", "1"));
    assert_eq!(outcome.rows()[0]["verified"], true);
    // Only each PE's trial asks for completion data.
    assert_eq!(log.of("write-data"), [("registered", 2)]);
}

#[test]
fn efa_gets_device_rdma_and_its_cache_and_a_wait_descriptor() {
    let Some(machine) = sandbox() else { return };
    let words = format!("rma --pes 2 --op put --item-bytes 64KiB --provider efa {JOB}");
    let (outcome, log) = run_on("efa", &mut windrow(&machine, &words));
    assert!(!outcome.rows().is_empty());
    assert_eq!(log.kinds("efa"), ["rdma=1 cache=1 shm=0"]);
    assert_eq!(log.kinds("queue"), ["1792 waits"]);
    // Each PE registers the packets of two endpoints and its trial's target, and no put's source.
    assert_eq!(log.of("register"), [("huge", 4), ("private", 6)]);
}

#[test]
fn cxi_gets_a_long_completion_queue_unless_the_user_has_sized_that() {
    let Some(machine) = sandbox() else { return };
    assert_eq!(
        verify(&machine, "cxi", HISTOGRAM).of("queue"),
        [("131072 polled", 4), ("1792 polled", 4)]
    );
    let log = verify_with(&machine, "cxi", HISTOGRAM, &[("FI_CXI_DEFAULT_CQ_SIZE", "4096")]);
    assert_eq!(log.of("queue"), [("0 polled", 4), ("1792 polled", 4)]);
}

#[test]
fn opx_gets_all_addresses_at_once_and_no_huge_pages_as_it_pins_nothing() {
    let Some(machine) = sandbox() else { return };
    let log = verify(&machine, "opx", HISTOGRAM);
    assert_eq!(log.of("insert"), [("1", 4), ("4", 4)]);
    assert_eq!(log.kinds("register"), ["private", "untouched"]);
}

#[test]
fn libfabric_1_15_will_do_and_a_cluster_takes_the_rdma_provider() {
    let Some(machine) = sandbox() else { return };
    let shown = run_on("cxi", &mut windrow(&machine, "info")).0.out;
    for words in ["libfabric 1.15", "cxi0, cxi1, cxi2, cxi3", "Between machines: cxi on cxi0"] {
        assert!(shown.contains(words), "{words} in {shown}");
    }
}

#[test]
fn routes_take_another_hop_where_connections_would_pin_too_much() {
    let auto_hops = |pes: usize, provider: &str, shares_receives: &str| {
        let mut info =
            command(&format!("info --pes {pes} --pes-per-node 32 --provider {provider}"), &[]);
        let shown = Running::start(info.env("FI_OFI_RXM_USE_SRX", shares_receives)).finish().out;
        let row = shown.lines().find(|line| line.ends_with("  auto")).expect(&shown);
        row.split_whitespace().next().unwrap().parse::<usize>().unwrap()
    };
    assert_eq!([auto_hops(128, "verbs", "0"), auto_hops(256, "verbs", "0")], [1, 2]);
    assert_eq!([auto_hops(256, "tcp", "0"), auto_hops(256, "verbs", "1")], [1, 1]);
    // Where no route keeps to the budget, the one with the fewest peers is taken.
    assert_eq!(auto_hops(1 << 20, "verbs", "0"), 3);
}

/// A sandbox with an Ethernet interface that leads nowhere, in whose /sys/class `cards` has run.
fn machine_with(cards: &str) -> Option<Sandbox> {
    let sandbox = sandbox()?;
    let script = format!(
        "ip link add eth0 up type veth peer name end0; ip link set end0 up
        ip address add 10.0.0.1/24 dev eth0
        until ip link show eth0 | grep -q 'state UP'; do sleep 0.01; done
        mount -t tmpfs tmpfs /sys/class; cd /sys/class; {cards}"
    );
    let outcome = Running::start(sandbox.command("sh").args(["-ec", &script])).finish();
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    Some(sandbox)
}

const INFINIBAND: &str = "mkdir -p infiniband/mlx5_0/ports/1 infiniband/mlx5_1/ports/1
    echo '4: ACTIVE' >infiniband/mlx5_0/ports/1/state; echo '1: DOWN' >infiniband/mlx5_1/ports/1/state";

#[test]
fn a_pe_takes_a_card_of_its_own_socket() {
    let cards = "for card in 0 1 2 3; do mkdir -p cxi/cxi$card/device; done
        echo 5000-5015 | tee cxi/cxi0/device/local_cpulist >cxi/cxi2/device/local_cpulist
        echo 0,1-1023 | tee cxi/cxi1/device/local_cpulist >cxi/cxi3/device/local_cpulist";
    let Some(machine) = machine_with(cards) else { return };
    let words = format!("{HISTOGRAM} --pes 4 --provider cxi {JOB}");
    let (outcome, log) = run_on("cxi", &mut windrow(&machine, &words));
    assert_eq!(outcome.rows()[0]["verified"], true);
    assert_eq!(log.kinds("card"), ["cxi1", "cxi3"]);
}

#[test]
fn rxm_is_tuned_where_the_user_has_not_tuned_it() {
    let Some(machine) = machine_with(INFINIBAND) else { return };
    let variables = |pes: &str, given: &[(&str, &str)]| {
        let mut info = machine.command(WINDROW);
        info.args(["info", "--pes", pes]).envs(given.iter().copied());
        run_on("opx", &mut info).1.kinds("variable").join(" ").replace("FI_OFI_RXM_", "")
    };
    assert_eq!(variables("2", &[]), "MSG_RX_SIZE=12 FI_UNIVERSE_SIZE=128");
    assert_eq!(variables("300", &[("FI_OFI_RXM_USE_SRX", "1")]), "USE_SRX=1 FI_UNIVERSE_SIZE=300");
    let given = [("FI_OFI_RXM_MSG_RX_SIZE", "64"), ("FI_UNIVERSE_SIZE", "7")];
    assert_eq!(variables("300", &given), "MSG_RX_SIZE=64 FI_UNIVERSE_SIZE=7");
}

#[test]
fn a_job_that_falls_back_to_tcp_beside_an_idle_card_says_so_once() {
    let Some(machine) = machine_with(INFINIBAND) else { return };
    let errors = |options: &str| {
        // Each PE has a host name of its own, and so counts as a machine.
        let script = format!("hostname node$PMI_RANK; exec \"$0\" {HISTOGRAM} {JOB} {options}");
        let mut job = machine.command("mpiexec.hydra");
        job.args(["-n", "2", "unshare", "--uts", "sh", "-ec", &script, WINDROW]);
        let outcome = Running::start(&mut job).finish();
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
        outcome.err
    };
    let warning = errors("");
    assert!(warning.starts_with("warning: ") && warning.lines().count() == 1, "{warning}");
    assert!(warning.contains("on eth0") && warning.contains("RDMA card mlx5_0;"), "{warning}");
    assert_eq!(errors("--provider tcp"), "");
}
