//! Programs that check themselves, on the simulator, with all else drawn from a seed.
//!
//! `SOAK_SECONDS` makes it run for that long instead of for a fixed count of seeds, and
//! `SOAK_FIRST_SEED` says where to start. `SOAK_SECONDS=0` runs that one seed.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use windrow::{ErrorKind, Pe, Result, Settings};

use crate::common::batches::communicate;
use crate::common::containers::{PROGRAMS, use_containers};
use crate::common::contexts::{contend, operate};
use crate::common::injection::fail_and_recover;
use crate::common::op_graph::{OpGraph, op_graph};
use crate::common::programs::{Traffic, collectives, one_sided, traffic};
use crate::common::rounds::sparse_rounds;
use crate::common::teams::nest;

const SEEDS: u64 = 2000;
/// Fewer, because each of these seeds runs its programs three or four times.
const QUERY_SEEDS: u64 = 300;
/// Far more than any of these jobs takes, so that one which never ends fails with a report.
const MOST_STEPS: u64 = 50_000_000;

#[derive(Clone, Copy, Debug)]
enum Part {
    Deliver(Traffic),
    Ask(Traffic),
    SparseRounds { hops: usize, seed: u64 },
    Ops(OpGraph),
    Communicate { ops: usize, seed: u64 },
    OneSided,
    Collectives,
    Teams { seed: u64 },
    Context { ops: usize, seed: u64 },
    Locks,
    Containers { program: usize, seed: u64, most: usize },
}

/// One job. Its parts follow each other with no barrier, and reuse each other's memory.
#[derive(Debug)]
struct Scenario {
    pes: usize,
    per_node: usize,
    parts: Vec<Part>,
    /// The setting, and the PEs that the job's end may name.
    fault: Option<(String, [usize; 2])>,
}

fn draw<T: Debug>(strategy: impl Strategy<Value = T>, seed: u64) -> T {
    let config = Config { rng_seed: RngSeed::Fixed(seed), ..crate::common::seeded(1) };
    strategy.new_tree(&mut TestRunner::new(config)).unwrap().current()
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(!seed);
        let pes = if random.u8(..25) == 0 { random.usize(14..=70) } else { random.usize(1..=13) };
        let per_node = if random.bool() { 1 } else { random.usize(1..=pes) };
        // Larger jobs move less for each PE.
        let less = |count: usize| count / pes.div_ceil(7).pow(2).min(count.max(1));
        let parts = Vec::from_iter((0..random.usize(1..=2)).map(|_| {
            let seed = random.u64(..);
            let (items, graph) = (draw(traffic(), seed), draw(op_graph(), seed));
            let items = Traffic { pes, most_items: less(items.most_items / 2), ..items };
            match random.u8(..22) {
                0..3 => Part::Deliver(items),
                3..5 => Part::Ask(items),
                5..9 => Part::Ops(OpGraph { pes, most_roots: less(graph.most_roots), ..graph }),
                9 => Part::Communicate { ops: less(3000) >> random.u8(..8), seed },
                10 => Part::OneSided,
                11 => Part::Collectives,
                12 | 13 => Part::Teams { seed },
                14 => Part::Context { ops: less(100), seed },
                15 => Part::Locks,
                16..19 if pes < 14 => Part::Containers {
                    program: random.usize(..PROGRAMS.len()),
                    seed,
                    most: less(100),
                },
                _ => Part::SparseRounds { hops: items.hops, seed },
            }
        }));
        let (one, other, after) =
            (random.usize(..pes), random.usize(..pes), random.u32(..4000) >> random.u8(..12));
        let fault = match random.u8(..10) {
            0 => Some((format!("kill:{one}:{after}"), [one; 2])),
            1 if one / per_node != other / per_node => {
                Some((format!("cut:{one}-{other}:{}", after / 4), [one, other]))
            }
            _ => None,
        };
        Self { pes, per_node, parts, fault }
    }

    fn program(&self, pe: &Pe) -> Result<()> {
        self.parts.iter().try_for_each(|part| match *part {
            Part::Deliver(traffic) => traffic.deliver(pe),
            Part::Ask(traffic) => traffic.ask(pe),
            Part::SparseRounds { hops, seed } => sparse_rounds(pe, hops, seed),
            Part::Ops(graph) => graph.run(pe),
            Part::Communicate { ops, seed } => communicate(pe, ops, seed),
            Part::OneSided => one_sided(pe),
            Part::Collectives => collectives(pe),
            Part::Teams { seed } => nest(pe, seed, 300),
            Part::Context { ops, seed } => {
                let context = pe.world().contexts().private();
                operate(pe, &context, seed, ops)
            }
            Part::Locks => contend(pe, 3),
            Part::Containers { program, seed, most } => use_containers(pe, program, seed, most),
        })
    }

    fn settings(&self, seed: u64) -> Result<Settings> {
        let settings = Settings::default().with("fabric", "sim")?.with("sim-seed", seed)?;
        settings.with("pes-per-node", self.per_node)?.with("sim-steps", MOST_STEPS)
    }

    /// Runs the program as queries, some of which fail. Returns whether one failed before its end.
    fn run_queries(&self, seed: u64) -> Result<bool> {
        let queries = |pe: &Pe| fail_and_recover(pe, seed, |pe| self.program(pe));
        Ok(windrow::run_threads_with(self.pes, &self.settings(seed)?, queries)?.contains(&true))
    }

    /// Returns whether its fault struck. Any other failure is an error.
    fn run(&self, seed: u64) -> Result<bool> {
        let settings = self.settings(seed)?;
        let run = |settings| windrow::run_threads_with(self.pes, &settings, |pe| self.program(pe));
        let Some((fault, pes)) = &self.fault else { return run(settings).map(|_| false) };
        let error = run(settings.with("sim-fault", fault)?).unwrap_err();
        match (error.kind(), error.pe()) {
            (ErrorKind::Launch | ErrorKind::Network, Some(pe)) if pes.contains(&pe) => Ok(true),
            (ErrorKind::Setting, _) if error.to_string().contains("was over before") => Ok(false),
            _ => Err(error),
        }
    }
}

/// Says how to replay a seed if the test fails while this lives, however it does.
struct Replay(u64);

impl Drop for Replay {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{:?}", Scenario::new(self.0));
            println!(
                "replay: SOAK_FIRST_SEED={} SOAK_SECONDS=0 cargo test --test library soak::",
                self.0
            );
        }
    }
}

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

/// Runs `count` seeds, unless the environment says otherwise. `run` returns whether a fault struck,
/// which must be so for one seed in `rarest`.
fn soak(count: u64, rarest: u64, run: fn(&Scenario, u64) -> Result<bool>) {
    let (first, start) = (variable("SOAK_FIRST_SEED").unwrap_or(0), Instant::now());
    let (mut seeds, mut faults) = (0, 0);
    while seeds == 0
        || variable("SOAK_SECONDS")
            .map_or(seeds < count, |it| start.elapsed() < Duration::from_secs(it))
    {
        let (seed, _replay) = (first + seeds, Replay(first + seeds));
        faults +=
            u64::from(crate::common::in_time(move || run(&Scenario::new(seed), seed)).unwrap());
        seeds += 1;
    }
    println!("{seeds} seeds from {first} in {:.0?}; a fault struck in {faults}", start.elapsed());
    assert!(seeds < count || faults > seeds / rarest, "faults are meant to strike");
}

#[test]
fn no_seed_hangs_or_loses_an_item() {
    soak(SEEDS, 20, Scenario::run);
}

#[test]
fn an_error_at_any_point_reaches_all_pes_and_the_next_query_is_right() {
    soak(QUERY_SEEDS, 2, Scenario::run_queries);
}
