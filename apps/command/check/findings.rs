//! Turns a report into sentences that say what is wrong, and what to do about it.

use bytesize::ByteSize;
use itertools::Itertools;

use super::nodes::Path;
use super::report::{Finding, Level, Report, Status};
use super::setup::PeSetup;
use super::speed::Speed;
use super::text::{counted, groups, hosts, microseconds, numbers};
use crate::units::volume;

/// What a PE pins on an RDMA card at the defaults: its heap, its arena and the provider's buffers.
const PINNED_BYTES: u64 = 1 << 30;
/// The providers that use the kernel's sockets, and so pin nothing and need a descriptor for each peer.
const SOCKET_PROVIDERS: [&str; 4] = ["tcp", "net", "sockets", "udp"];
const RDMA_PROVIDERS: [&str; 4] = ["verbs", "efa", "cxi", "opx"];
const SMALL_SHARE_BYTES: u64 = 128 << 20;
/// A pair of nodes is slow if the best pair is this many times as fast.
const SLOW_FACTOR: f64 = 4.0;

/// The findings, worst first. `failure` describes the error that ended the check early, if one did.
pub fn draw(report: &Report, failure: Option<String>) -> Vec<Finding> {
    let mut found = Findings { report, all: Vec::new() };
    failure.inspect(|text| found.failure(text));
    found.trials();
    found.cards();
    found.locked_memory();
    found.other_limits();
    found.binding();
    found.placement();
    found.differences();
    found.slow_pairs();
    found.all.sort_by_key(|finding| finding.level);
    found.all
}

struct Findings<'a> {
    report: &'a Report,
    all: Vec<Finding>,
}

impl<'a> Findings<'a> {
    fn add(&mut self, level: Level, text: impl Into<String>) {
        self.all.push(Finding { level, text: text.into() });
    }

    fn pes(&self, test: impl Fn(&PeSetup) -> bool) -> Vec<&'a PeSetup> {
        self.report.ranks.iter().filter(|pe| test(pe)).collect()
    }

    fn uses_sockets(&self) -> bool {
        let core = self.report.provider.and_then(|name| name.split(';').next());
        core.is_some_and(|name| SOCKET_PROVIDERS.contains(&name))
    }

    /// Adds a fault, with the host of each PE that `text` names: an administrator needs hosts, not
    /// ranks.
    fn failure(&mut self, text: &str) {
        let rank = |rest: &str| rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok();
        let named = text.split("PE ").skip(1).filter_map(rank).unique();
        let pes = named.filter_map(|rank: usize| self.report.ranks.get(rank)).take(4);
        let places = String::from_iter(pes.map(|pe| format!(" PE {} is on {}.", pe.rank, pe.host)));
        self.add(Level::Fault, format!("{text}{places}"));
    }

    fn trials(&mut self) {
        let trials = &self.report.trials;
        for trial in trials.iter().filter(|it| it.status == Status::Wrong) {
            let pes = self.pes(|pe| trial.wrong_on.contains(&pe.rank));
            let (title, ranks, hosts) =
                (trial.title(), numbers(trial.wrong_on.clone()), hosts(&pes));
            let noun = if trial.wrong_on.len() == 1 { "PE" } else { "PEs" };
            let text = format!(
                "The {title} gave wrong values to {noun} {ranks}, on {hosts}. Trust no result from this \
                 setup. Try another --provider or --interface, and report this output."
            );
            self.add(Level::Fault, text);
        }
        let skipped =
            Vec::from_iter(trials.iter().filter_map(|it| Some((it, it.refusal.as_ref()?))));
        if let Some((first, refusal)) = skipped.first() {
            let (count, title) = (counted(skipped.len(), "trial"), first.title());
            self.add(
                Level::Warning,
                format!("The check skipped {count}, first the {title}: {refusal}."),
            );
        }
    }

    fn cards(&mut self) {
        let (idle, provider) = (self.pes(|pe| !pe.idle_cards.is_empty()), self.report.provider);
        let machines = self.report.ranks.iter().map(|pe| &pe.host).unique().count();
        if let (Some(provider), false) = (provider, idle.is_empty()) {
            let cards = idle.iter().flat_map(|pe| &pe.idle_cards).unique().join(", ");
            let text = format!(
                "An RDMA card is idle on {} ({cards}): the job uses the provider {provider}, which goes \
                 through the kernel's sockets and is much slower. If libfabric offers verbs, efa, cxi or opx, \
                 choose that with --provider. If not, load a libfabric that was built for the card.",
                hosts(&idle)
            );
            self.add(Level::Warning, text);
        } else if self.uses_sockets() && machines > 1 {
            self.add(
                Level::Note,
                "The job uses the kernel's sockets, and no machine has an active RDMA card.",
            );
        }
    }

    fn locked_memory(&mut self) {
        let low = self.pes(|pe| pe.locked_bytes_limit.is_some_and(|bytes| bytes < PINNED_BYTES));
        let Some(least) = low.iter().filter_map(|pe| pe.locked_bytes_limit).min() else { return };
        let may_use_rdma = match (self.report.pes, &self.report.offers) {
            (Some(_), _) => self.report.provider.is_some() && !self.uses_sockets(),
            // The job has not started, so its provider is not known.
            (None, Some(offers)) => {
                RDMA_PROVIDERS.iter().any(|name| offers.contains(&format!("\n{name}")))
            }
            (None, None) => false,
        };
        let matters = may_use_rdma || low.iter().any(|pe| !pe.idle_cards.is_empty());
        let [least, pinned] = [least, PINNED_BYTES].map(ByteSize);
        let limit =
            format!("The limit on locked memory (`ulimit -l`) is only {least} on {}", hosts(&low));
        if matters {
            let text = format!(
                "{limit}. For an RDMA card, each PE pins up to {pinned} at the defaults. Set the limit to \
                 unlimited where the PEs start. Under Slurm, that takes LimitMEMLOCK=infinity for slurmd, and \
                 `srun --propagate=NONE` if your shell's limit is low."
            );
            self.add(Level::Warning, text);
        } else {
            self.add(
                Level::Note,
                format!("{limit}. A job on an RDMA card would need up to {pinned}."),
            );
        }
    }

    fn other_limits(&mut self) {
        let Report { pes, memory_share_bytes, memory_limit, .. } = self.report;
        let needed = 20 + 2 * pes.unwrap_or(0) as u64;
        let low = self.pes(|pe| pe.open_files_limit.is_some_and(|files| files < needed));
        if let Some(least) = low.iter().filter_map(|pe| pe.open_files_limit).min()
            && self.uses_sockets()
        {
            let text = format!(
                "The limit on open files (`ulimit -n`) is only {least} on {}. Over sockets, a PE that talks to \
                 all others needs about {needed}. Raise the limit.",
                hosts(&low)
            );
            self.add(Level::Warning, text);
        }
        let (Some(share), Some(limit)) = (*memory_share_bytes, memory_limit) else { return };
        let text = format!("Each PE can use only {} of memory, under {limit}.", ByteSize(share));
        if share < SMALL_SHARE_BYTES {
            self.add(Level::Warning, text + " Raise that limit, or start fewer PEs on a machine.");
        } else if limit.contains("ulimit") {
            self.add(Level::Note, text + " Without that limit, the PEs could use more.");
        }
    }

    fn binding(&mut self) {
        let sharing = groups(&self.report.ranks, |pe| (&pe.host, &pe.cores));
        let (crowded, roomy): (Vec<_>, Vec<_>) =
            sharing.into_iter().map(|(_, pes)| pes).partition(|pes| pes.len() > pes[0].cores.len());
        if let Some(pes) = crowded.first() {
            let text = format!(
                "PEs outnumber their cores on {}. On {}, {} PEs share {} of its {}. PEs poll, so \
                 they slow each other down, and the timings mean little. Start fewer PEs, or ask the launcher \
                 for a core for each PE.",
                counted(crowded.iter().map(|pes| &pes[0].host).unique().count(), "machine"),
                pes[0].host,
                pes.len(),
                counted(pes[0].cores.len(), "core"),
                pes[0].machine_cores,
            );
            self.add(Level::Warning, text);
        }
        let unbound = Vec::from_iter(roomy.into_iter().filter(|pes| pes.len() > 1).flatten());
        if !unbound.is_empty() {
            let text = format!(
                "The PEs on {} have no cores of their own, so the kernel moves them about, and timings vary. \
                 --bind share gives each PE its own.",
                hosts(&unbound)
            );
            self.add(Level::Note, text);
        }
    }

    fn placement(&mut self) {
        let Report { nodes: Some(nodes), ranks, .. } = self.report else { return };
        let machines = groups(ranks, |pe| &pe.host);
        let is_block = |(index, (_, pes)): (usize, &(_, Vec<&PeSetup>))| {
            let each = machines[0].1.len();
            pes.iter().all(|pe| pe.rank / each == index)
        };
        if *nodes == 1 {
            let text = "All PEs are on one node, so the network was not tried. Start the check on several \
                        machines with srun or mpiexec, or try libfabric here with --fabric ofi.";
            self.add(Level::Note, text);
        } else if machines.len() == 1 {
            self.add(
                Level::Note,
                "All PEs are on one machine, so no traffic crossed a real network.",
            );
        } else if !machines.iter().enumerate().all(is_block) {
            let text = "The machines do not hold equal blocks of consecutive ranks, so conveyors of 2 or 3 hops \
                        may cross the network more than once. Ask the launcher for equal blocks, as with \
                        `srun --ntasks-per-node K --distribution block`.";
            self.add(Level::Warning, text);
        }
    }

    fn differences(&mut self) {
        let versions = groups(self.pes(|pe| pe.libfabric.is_some()), |pe| pe.libfabric.as_deref());
        if versions.len() > 1 {
            let mut each =
                versions.iter().map(|(it, pes)| format!("{} on {}", it.unwrap_or(""), hosts(pes)));
            let text = format!(
                "The PEs have different versions of libfabric: {}. Load the same version everywhere.",
                each.join("; ")
            );
            self.add(Level::Warning, text);
        }
        if !self.report.ranks.iter().map(|pe| pe.heap_address).all_equal() {
            let text = "The heap is not at the same address on all PEs. That harms only C programs that send \
                        each other pointers.";
            self.add(Level::Note, text);
        }
        if cfg!(debug_assertions) && !self.report.speeds.is_empty() {
            self.add(
                Level::Note,
                "This is a debug build of Windrow, so the timings are slower than a release's.",
            );
        }
    }

    fn slow_pairs(&mut self) {
        let host = |rank: usize| self.report.ranks.get(rank).map_or("?", |pe| &pe.host);
        let crosses = |it: &&Speed| it.path == Path::BetweenNodes && host(it.from) != host(it.to);
        let pairs = Vec::from_iter(self.report.speeds.iter().filter(crosses));
        let latency = pairs.iter().map(|it| it.get_seconds).fold(f64::INFINITY, f64::min);
        let bandwidth = pairs.iter().map(|it| it.put_bytes_per_second).fold(0.0, f64::max);
        let slowness =
            |it: &Speed| (it.get_seconds / latency).max(bandwidth / it.put_bytes_per_second);
        let slow = Vec::from_iter(pairs.iter().filter(|it| slowness(it) > SLOW_FACTOR));
        if let Some(worst) = slow.iter().max_by(|a, b| slowness(a).total_cmp(&slowness(b))) {
            let text = format!(
                "The network is slow between {} of {} pairs of nodes. The worst is from {} to {}, where a get \
                 takes {} and puts move {}/s, against at best {} and {}/s. Look for a bad link, or for another \
                 job on those machines.",
                slow.len(),
                pairs.len(),
                host(worst.from),
                host(worst.to),
                microseconds(worst.get_seconds),
                volume(worst.put_bytes_per_second),
                microseconds(latency),
                volume(bandwidth),
            );
            self.add(Level::Warning, text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::report::Trial;
    use super::*;

    /// A healthy job on an RDMA card: two PEs on each of the machines n0, n1 and n2.
    fn healthy() -> Report {
        let pe = |rank: usize| PeSetup {
            rank,
            host: format!("n{}", rank / 2),
            cores: vec![rank % 2],
            machine_cores: 64,
            libfabric: Some("1.22".into()),
            ..PeSetup::default()
        };
        let speed = |from: usize| Speed {
            path: Path::BetweenNodes,
            from,
            to: (from + 2) % 6,
            put_seconds: 2e-6,
            get_seconds: 2e-6,
            fetch_add_seconds: 2e-6,
            put_bytes_per_second: 1e10,
            get_bytes_per_second: 1e10,
        };
        let mut report = Report::new(Default::default());
        (report.pes, report.nodes, report.provider) = (Some(6), Some(3), Some("verbs;ofi_rxm"));
        (report.ranks, report.speeds) = ((0..6).map(pe).collect(), [0, 2, 4].map(speed).into());
        report
    }

    fn warnings(report: &Report) -> Vec<String> {
        let serious = draw(report, None).into_iter().filter(|it| it.level != Level::Note);
        serious.map(|it| it.text).collect()
    }

    #[track_caller]
    fn assert_warns(words: &str, spoil: impl FnOnce(&mut Report)) {
        let mut report = healthy();
        spoil(&mut report);
        let found = warnings(&report);
        assert!(found.len() == 1 && found[0].contains(words), "{words:?} in {found:?}");
    }

    #[test]
    fn wrong_values_are_a_fault() {
        let (mut report, trial) = (healthy(), Trial::new("puts", Some(Path::BetweenNodes)));
        report.trials.push(Trial { status: Status::Wrong, wrong_on: vec![2, 3], ..trial });
        report.conclude(draw(&report, None));
        let words = "The puts between nodes gave wrong values to PEs 2-3, on n1.";
        assert!(!report.ok && warnings(&report)[0].starts_with(words));
    }

    #[test]
    fn each_flaw_gets_one_warning_that_names_its_machine() {
        assert_eq!(warnings(&healthy()), [""; 0]);
        assert_warns("(`ulimit -l`) is only 64.0 KiB on n1", |it| {
            it.ranks[3].locked_bytes_limit = Some(65_536);
        });
        assert_warns("idle on n2 (mlx5_0)", |it| {
            (it.provider, it.ranks[4].idle_cards) = (Some("tcp"), vec!["mlx5_0".into()]);
        });
        assert_warns("(`ulimit -n`) is only 24 on n0", |it| {
            (it.provider, it.ranks[0].open_files_limit) = (Some("tcp;ofi_rxm"), Some(24));
        });
        assert_warns("On n1, 2 PEs share 1 core of its 64", |it| it.ranks[3].cores = vec![0]);
        assert_warns("1.22 on n0, n1, n2; 1.15 on n2", |it| {
            it.ranks[5].libfabric = Some("1.15".into())
        });
        assert_warns("from n1 to n2", |it| it.speeds[1].put_bytes_per_second = 1e9);
        assert_warns("from n2 to n0", |it| it.speeds[2].get_seconds = 1e-4);
        assert_warns("consecutive ranks", |it| {
            it.ranks.iter_mut().for_each(|pe| pe.host = format!("n{}", pe.rank % 3));
        });
    }
}
