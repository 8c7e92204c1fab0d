//! The instructions that an item or an empty round costs, as valgrind counts them. Unlike a time, that is the same on a
//! busy machine, so this fails if a path has grown past its limit.
//!
//! One PE sends to itself. A figure is the difference between two runs, which leaves out start-up.

use std::hint::black_box;
use std::process::{Command, ExitCode};

use windrow::conveyor::{Conveyor, Options};
use windrow::queue::{Op, Outbox};
use windrow::rma::Team;
use windrow::{Queue, RequestReply, Result};

const ITEMS: usize = 1 << 20;
const LINKS: usize = 64;
const ROUND_ITEMS: usize = 1 << 10;

type Path = fn(&Team, &[u64]) -> Result<()>;

/// Each with its limit on x86-64, which is about a tenth above what it takes.
const PATHS: [(&str, Path, f64); 8] = [
    ("exchange", |team, words| exchange(team, words, straight(), LINKS), 26.0),
    ("push", push, 31.0),
    ("push and pull", pull, 64.0),
    (
        "exchange over two hops",
        |team, words| exchange(team, words, Options::new().hops(2), 1),
        53.0,
    ),
    (
        "exchange over three hops",
        |team, words| exchange(team, words, Options::new().hops(3), 1),
        80.0,
    ),
    ("gather", gather, 56.0),
    ("queue", queue, 26.0),
    ("empty round", empty_rounds, 2050.0),
];

fn straight() -> Options {
    Options::new().hops(1).loop_back(LINKS)
}

fn items(words: &[u64], links: usize) -> impl Iterator<Item = (usize, u64)> {
    let mask = black_box(links - 1);
    words.iter().map(move |&word| (word as usize & mask, word))
}

fn exchange(team: &Team, words: &[u64], options: Options, links: usize) -> Result<()> {
    Conveyor::with_options(team, options)?
        .exchange(items(words, links), |batch| _ = black_box(&*batch))
}

/// Pushes one by one, and gives `pull` the conveyor after each round.
fn session(team: &Team, words: &[u64], pull: impl Fn(&mut Conveyor<u64>)) -> Result<()> {
    let (mut conveyor, mut rest) = (Conveyor::with_options(team, straight())?, words);
    conveyor.begin()?;
    while conveyor.advance(rest.is_empty()) {
        let refused = items(rest, LINKS).position(|(link, item)| !conveyor.push(link, item));
        rest = &rest[refused.unwrap_or(rest.len())..];
        pull(&mut conveyor);
    }
    Ok(())
}

fn push(team: &Team, words: &[u64]) -> Result<()> {
    session(team, words, |conveyor| while conveyor.pull_batch().is_some() {})
}

fn pull(team: &Team, words: &[u64]) -> Result<()> {
    session(team, words, |conveyor| {
        _ = black_box(std::iter::from_fn(|| conveyor.pull()).fold(0, u64::wrapping_add))
    })
}

fn gather(team: &Team, words: &[u64]) -> Result<()> {
    RequestReply::with_options(team, straight())?.exchange(
        items(words, LINKS),
        |word| !word,
        |replies| _ = black_box(replies),
    )
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Mix(u64);

impl Op for Mix {
    type State<'a> = u64;
    type Sends = ();

    fn apply(self, mixed: &mut u64, _: &mut Outbox<()>) {
        *mixed ^= self.0;
    }
}

fn queue(team: &Team, words: &[u64]) -> Result<()> {
    let (mut queue, mut mixed) = (Queue::<Mix>::new(team)?, 0);
    queue.push_all(&mut mixed, items(words, 1).map(|(rank, word)| (rank, Mix(word))));
    queue.finish(black_box(&mut mixed))
}

/// Each round stands for `ROUND_ITEMS` items. Its cost must not grow with the links, so it has many.
fn empty_rounds(team: &Team, words: &[u64]) -> Result<()> {
    let mut conveyor = Conveyor::<u64>::with_options(team, Options::new().hops(1).loop_back(2080))?;
    words.chunks(ROUND_ITEMS).try_for_each(|_| conveyor.exchange([], |_| {}))
}

fn count(path: usize, items: usize) -> f64 {
    let record = tempfile::NamedTempFile::new().unwrap();
    let mut valgrind = Command::new("valgrind");
    valgrind
        .args(["--tool=cachegrind", "--cache-sim=no"])
        .arg(format!("--cachegrind-out-file={}", record.path().display()));
    valgrind.arg(std::env::current_exe().unwrap()).args([path, items].map(|it| it.to_string()));
    let run = valgrind.env("SHMEM_SYMMETRIC_SIZE", "1M").output().expect("this needs valgrind");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    let text = std::fs::read_to_string(record).unwrap();
    text.lines().find_map(|line| line.strip_prefix("summary: ")?.parse().ok()).unwrap()
}

fn main() -> Result<ExitCode> {
    if let [path, items] =
        Vec::from_iter(std::env::args().filter_map(|it| it.parse::<usize>().ok()))[..]
    {
        let mut random = fastrand::Rng::with_seed(1);
        let words = Vec::from_iter((0..2 * ITEMS).map(|_| random.u64(..)));
        return windrow::run(|pe| PATHS[path].1(pe.world(), &words[..items]))
            .map(|()| ExitCode::SUCCESS);
    }
    println!("| Path | Instructions | Limit |\n|---|---|---|");
    let mut has_grown = false;
    for (path, (name, _, limit)) in PATHS.into_iter().enumerate() {
        let units = if name == "empty round" { ITEMS / ROUND_ITEMS } else { ITEMS };
        let each = (count(path, 2 * ITEMS) - count(path, ITEMS)) / units as f64;
        has_grown |= each > limit && cfg!(target_arch = "x86_64");
        println!(
            "| {name} | {each:.1} | {limit}{} |",
            if each > limit { ", exceeded" } else { "" }
        );
    }
    Ok(ExitCode::from(u8::from(has_grown)))
}
