//! Jobs across three machines, which are network namespaces on a bridge, started by hydra.

use rustix::process::{Signal, kill_process};
use serde_json::Value;

use crate::command::{Running, WINDROW, eventually};
use crate::sandbox::{LONG_JOB, ROUNDS, Sandbox, assert_one_message, messages};

const NETWORK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/network.sh");
const RSH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/rsh.sh");

/// The machine on which hydra starts.
const FIRST: &str = "10.0.0.1";
/// Both put 3, 2 and 1 PEs on the machines: ranks 0 1 2, 3 4 and 5, or 0 3 5, 1 4 and 2.
const BLOCKS: &str = "10.0.0.1:3,10.0.0.2:2,10.0.0.3:1";
const ROUND_ROBIN: &str = "10.0.0.1,10.0.0.2,10.0.0.3,10.0.0.1,10.0.0.2,10.0.0.1";
/// Where hydra listens: below the ports that the kernel hands out, so that faults can spare it.
const LAUNCHER_PORTS: [u16; 2] = [20000, 20099];

const KERNELS: [&str; 3] = ["histogram -n 1K", "index-gather -n 100", "toposort -n 10 -z 3"];

struct Cluster(Sandbox);

impl Cluster {
    fn new() -> Option<Self> {
        crate::command::has_libfabric().then_some(())?;
        let cluster = Self(Sandbox::new(&["mpiexec.hydra", "nft", "hostname"])?);
        cluster.run(NETWORK, &[]);
        Some(cluster)
    }

    /// The output of a program that must succeed, run beside the bridge.
    #[track_caller]
    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let outcome = Running::start(self.0.command(program).args(arguments)).finish();
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
        outcome.out
    }

    fn start(&self, hosts: &str, words: &str) -> Running {
        let [low, high] = LAUNCHER_PORTS;
        let mut command = self.0.command("ip");
        command.env("MPIEXEC_PORT_RANGE", format!("{low}:{high}"));
        command.args(["netns", "exec", FIRST, "mpiexec.hydra", "-localhost", FIRST]);
        command.args(["-launcher", "rsh", "-launcher-exec", RSH, "-hosts", hosts, "-n", "6"]);
        Running::start(command.arg(WINDROW).args(words.split(' ')))
    }

    /// The rows of a kernel, which must have verified across the machines. The conveyor's is first.
    #[track_caller]
    fn verify(&self, hosts: &str, words: &str) -> Vec<Value> {
        let rows = self.start(hosts, &format!("{words} --repeat 1 --json")).finish().rows();
        assert_eq!(rows[0]["mode"], "conveyor");
        for row in &rows {
            assert!(row["verified"] == true && row["pes"] == 6, "{row}");
            assert_eq!(row["fabric"], "shm+ofi");
        }
        rows
    }

    /// Makes an nftables rule the bridge's only one, for all packets but the launcher's.
    fn filter(&self, rule: &str) {
        let [low, high] = LAUNCHER_PORTS;
        let rules = format!(
            "flush ruleset
            table bridge faults {{
                chain forward {{
                    type filter hook forward priority 0
                    tcp sport {low}-{high} accept
                    tcp dport {low}-{high} accept
                    {rule}
                }}
            }}"
        );
        self.run("nft", &[&rules]);
    }

    /// The packets that have reached the `counter` of the current rule.
    fn counted(&self) -> u64 {
        let rules = self.run("nft", &["list ruleset"]);
        let (_, rest) = rules.split_once("counter packets ").unwrap();
        rest.split(' ').next().unwrap().parse().unwrap()
    }

    /// Starts a job that would run for hours, and waits for more traffic than joining makes.
    fn long_job(&self, options: &str) -> Running {
        self.filter("ip protocol tcp counter");
        let job = self.start(BLOCKS, &format!("{LONG_JOB}{options}"));
        eventually("the job is under way", || (self.counted() > 4000).then_some(()));
        job
    }
}

fn kernels_verify_with(hops: u64) {
    let Some(cluster) = Cluster::new() else { return };
    for kernel in KERNELS {
        let rows = cluster.verify(BLOCKS, &format!("{kernel} --hops {hops} --mode conveyor"));
        assert_eq!(rows[0]["hops"], hops);
    }
}

#[test]
fn kernels_verify_with_one_hop() {
    kernels_verify_with(1);
}

#[test]
fn kernels_verify_with_two_hops() {
    kernels_verify_with(2);
}

#[test]
fn kernels_verify_with_three_hops() {
    kernels_verify_with(3);
}

#[test]
fn kernels_verify_in_all_modes_with_ranks_dealt_round_robin() {
    let Some(cluster) = Cluster::new() else { return };
    for kernel in KERNELS {
        assert_eq!(
            cluster.verify(ROUND_ROBIN, &format!("{kernel} --hops 2")).len(),
            3 + usize::from(kernel.starts_with("histogram"))
        );
    }
}

#[test]
fn a_killed_pe_ends_the_job() {
    let Some(cluster) = Cluster::new() else { return };
    // The timeout is longer than the deadline, so that it cannot be what ends the job.
    let job = cluster.long_job(" --network-timeout 1000");
    kill_process(cluster.0.joined(6)[4], Signal::KILL).unwrap();
    cluster.0.failure_of(job);
}

#[test]
fn a_cut_network_ends_the_job_and_a_silent_pe_is_named() {
    let Some(cluster) = Cluster::new() else { return };
    let job = cluster.long_job(" --network-timeout 2");
    // This parts PEs 3 and 4 from the others.
    cluster.filter("iifname port2 drop; oifname port2 drop");
    let outcome = cluster.0.failure_of(job);
    // Several machines may speak before the launcher ends them.
    assert!(!messages(&outcome).is_empty(), "{outcome:?}");
    for message in messages(&outcome) {
        assert!(message.contains("has been silent for 2 s"), "{outcome:?}");
        let is_parted = message.split("PE ").skip(1).map(|rest| rest.starts_with(['3', '4']));
        let sides = Vec::from_iter(is_parted);
        assert!(matches!(sides[..], [speaker, silent] if speaker != silent), "{outcome:?}");
    }
}

#[test]
fn packet_loss_changes_no_answer() {
    let Some(cluster) = Cluster::new() else { return };
    let result =
        |kernel| cluster.verify(BLOCKS, &format!("{kernel} --mode conveyor"))[0]["result"].clone();
    for (kernel, expected) in KERNELS.into_iter().zip(KERNELS.map(result)) {
        assert!(expected.is_object(), "{expected}");
        // Each twentieth, not one in twenty at random, which now and then loses a packet so many
        // times that TCP waits for minutes.
        cluster.filter("ip protocol tcp numgen inc mod 20 == 19 counter drop");
        assert_eq!(result(kernel), expected);
        assert!(cluster.counted() > 0, "{kernel} lost no packet");
    }
}

#[test]
fn shared_memory_across_machines_is_refused() {
    let Some(cluster) = Cluster::new() else { return };
    for _ in 0..ROUNDS {
        let outcome = cluster.0.failure_of(cluster.start(BLOCKS, "histogram --fabric shm"));
        assert_one_message(&outcome, &["several machines", "--fabric shm"]);
    }
}

#[test]
fn check_describes_the_machines_and_finds_the_traffic_that_they_lose() {
    let Some(cluster) = Cluster::new() else { return };
    let check = || cluster.start(BLOCKS, "check --json --network-timeout 3").finish();
    let report = check().rows().remove(0);
    assert!(report["ok"] == true && report["nodes"] == 3, "{report}");
    assert!(report["ranks"][5]["host"] == "10.0.0.3" && report["ranks"][5]["card"] == "eth0");
    assert!(report["findings"].to_string().contains("equal blocks"), "{report}");

    // Too small an MTU loses only long packets. No collective's tree has a link between these two machines.
    cluster.filter("ip saddr 10.0.0.2 ip daddr 10.0.0.3 meta length > 1000 drop");
    check().check_fault(&["gets from each node to every other", "silent", "is on 10.0.0.3"]);
}
