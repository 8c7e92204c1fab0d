//! Times the containers and the sort on two PEs, beside the same work without them: on one thread with
//! `FxHashMap`, or for the sort on two threads with rayon. Each answer is compared with that of the other side.
//! Peak memory is measured in a fresh process for each side, and leaves out the input.
//!
//! `cargo bench --bench containers -- [WORK...] [OPERATIONS]`. `WINDROW_FABRIC=ofi` uses TCP, and `WINDROW_PES` divides
//! the operations among more PEs.

use std::time::Instant;

use rayon::slice::ParallelSliceMut;
use rustc_hash::FxHashMap;
use windrow::containers::{Counter, DisjointSet, Map, Sorter};
use windrow::{Pe, Result};

const THREADS: usize = 2;
const ROUNDS: usize = 5;
const WORKS: [&str; 7] = ["words", "strings", "numbers", "unions", "chain", "sort", "equal"];

/// One PE's input.
enum Input {
    Words(Vec<String>),
    Strings(Vec<String>),
    Numbers(Vec<u64>),
    Unions(Vec<[u64; 2]>),
    Elements(Vec<[u64; 2]>),
}

fn input(work: &str, rank: usize, pes: usize, total: usize) -> Input {
    let count = total / pes;
    let (mut random, own) =
        (fastrand::Rng::with_seed(rank as u64), rank * count..(rank + 1) * count);
    let elements = 5 * count as u64;
    match work {
        "words" => Input::Words(
            own.map(|_| format!("word{}", 1e6_f64.powf(random.f64()) as u64)).collect(),
        ),
        "strings" => Input::Strings(own.map(|_| format!("{:016x}", random.u64(..))).collect()),
        "numbers" => Input::Numbers(own.map(|_| random.u64(..)).collect()),
        "unions" => {
            Input::Unions(own.map(|_| [(); 2].map(|()| random.u64(..total as u64 / 2))).collect())
        }
        // One path, whose links alternate between the PEs.
        "chain" => Input::Unions(
            (0..count).map(|it| (it * pes + rank) as u64).map(|it| [it, it + 1]).collect(),
        ),
        "sort" => Input::Elements((0..elements).map(|it| [random.u64(..), it]).collect()),
        _ => Input::Elements((0..elements).map(|it| [7, it]).collect()),
    }
}

/// Returns the seconds, and a number that stands for the answer. Dropping the answer is not timed.
fn distributed(pe: &Pe, input: &Input) -> Result<(f64, u64)> {
    let world = pe.world();
    let copy = if let Input::Elements(elements) = input { elements.clone() } else { Vec::new() };
    world.barrier()?;
    let start = Instant::now();
    let stop = |answer: u64| Ok((world.max(start.elapsed().as_secs_f64())?, answer));
    match input {
        Input::Words(words) => {
            let mut counts = Counter::<String>::new(world)?;
            words.iter().for_each(|word| counts.add(word));
            let (seconds, _) = stop(counts.len()?)?;
            Ok((seconds, world.sum(counts.local()?.iter().map(|(_, it)| it * it).sum::<u64>())?))
        }
        Input::Strings(keys) => {
            let mut map = Map::<String, u64>::new(world)?;
            keys.iter().zip(0..).for_each(|(key, value)| map.insert(key, value));
            stop(map.len()?)
        }
        Input::Numbers(keys) => {
            let mut map = Map::<u64, u64>::new(world)?;
            keys.iter().zip(0..).for_each(|(key, value)| map.insert(key, value));
            stop(map.len()?)
        }
        Input::Unions(pairs) => {
            let mut sets = DisjointSet::<u64>::new(world)?;
            pairs.iter().for_each(|[one, other]| sets.union(one, other));
            stop(sets.set_count()?)
        }
        Input::Elements(_) => {
            let sorted = Sorter::new(world).plain_by_key(copy, |element| element[0])?;
            let (seconds, _) = stop(0)?;
            Ok((seconds, world.sum(checksum(&sorted, world.prefix_sum(sorted.len() as u64)?.0))?))
        }
    }
}

fn checksum(sorted: &[[u64; 2]], first: u64) -> u64 {
    sorted.iter().zip(first..).map(|(it, at)| it[0].wrapping_mul(at)).fold(0, u64::wrapping_add)
}

/// As [`distributed`], for the inputs of all PEs in one process.
fn local(inputs: &[Input]) -> (f64, u64) {
    let (mut counts, mut numbers) =
        (FxHashMap::<String, u64>::default(), FxHashMap::<u64, u64>::default());
    let (mut parents, mut elements) = (Vec::<u32>::new(), Vec::new());
    for input in inputs {
        if let Input::Elements(own) = input {
            elements.extend_from_slice(own);
        }
    }
    let start = Instant::now();
    for input in inputs {
        match input {
            Input::Words(words) => words.iter().for_each(|word| match counts.get_mut(word) {
                Some(count) => *count += 1,
                None => _ = counts.insert(word.clone(), 1),
            }),
            Input::Strings(keys) => {
                keys.iter().zip(0..).for_each(|(key, it)| _ = counts.insert(key.clone(), it))
            }
            Input::Numbers(keys) => {
                keys.iter().zip(0..).for_each(|(&key, it)| _ = numbers.insert(key, it))
            }
            Input::Unions(pairs) => {
                for pair in pairs {
                    let [one, other] = pair.map(|key| {
                        let mut at = *numbers.entry(key).or_insert(parents.len() as u64) as usize;
                        parents.extend((at == parents.len()).then_some(at as u32));
                        while parents[at] as usize != at {
                            parents[at] = parents[parents[at] as usize];
                            at = parents[at] as usize;
                        }
                        at
                    });
                    parents[one.max(other)] = one.min(other) as u32;
                }
            }
            Input::Elements(_) => {}
        }
    }
    elements.par_sort_unstable_by_key(|element| element[0]);
    let seconds = start.elapsed().as_secs_f64();
    let answer = match inputs[0] {
        Input::Words(_) => counts.values().map(|it| it * it).sum(),
        Input::Strings(_) | Input::Numbers(_) => (counts.len() + numbers.len()) as u64,
        Input::Unions(_) => (0..).zip(parents).filter(|(own, parent)| own == parent).count() as u64,
        Input::Elements(_) => checksum(&elements, 0),
    };
    (seconds, answer)
}

/// A field of /proc/self/status, in MB.
fn megabytes(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
    let kib = status.split_whitespace().skip_while(|word| *word != field).nth(1);
    kib.and_then(|it| it.parse::<f64>().ok()).expect("the field is there") * 1024.0 / 1e6
}

/// Runs one side in a fresh process, and returns the growth of that process's peak memory in MB. The
/// process also prints its seconds.
fn peak(side: &str, work: &str, count: usize) -> Result<String> {
    let mut child = std::process::Command::new(std::env::current_exe()?);
    let output = child.args([side, work, &count.to_string()]).output()?;
    Ok(String::from_utf8_lossy(&output.stdout).split(' ').next().unwrap_or_default().into())
}

fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args());
    let count = words.iter().find_map(|word| word.parse().ok()).unwrap_or(4_000_000);
    let pes = windrow::Settings::from_env()?.pes().unwrap_or(THREADS);
    let named =
        Vec::from_iter(WORKS.into_iter().filter(|work| words.iter().any(|word| word == work)));
    rayon::ThreadPoolBuilder::new()
        .num_threads(THREADS)
        .build_global()
        .expect("there is no pool yet");
    if let Some(side @ ("--peak" | "--local-peak")) = words.get(1).map(String::as_str) {
        let inputs = Vec::from_iter((0..pes).map(|rank| input(named[0], rank, pes, count)));
        let before = megabytes("VmRSS:");
        let (seconds, _) = match side {
            "--peak" => windrow::run_threads(pes, |pe| distributed(pe, &inputs[pe.rank()]))?[0],
            _ => local(&inputs),
        };
        println!("{:.0} {seconds:.2}", megabytes("VmHWM:") - before);
        return Ok(());
    }
    println!("| Work | Windrow, ms | One process, ms | Ratio | Windrow, MB | One process, MB |");
    println!("|---|---|---|---|---|---|");
    for work in if named.is_empty() { WORKS.to_vec() } else { named } {
        let (inputs, mut times) =
            (Vec::from_iter((0..pes).map(|rank| input(work, rank, pes, count))), [vec![], vec![]]);
        for _ in 0..ROUNDS {
            let ours = windrow::run_threads(pes, |pe| distributed(pe, &inputs[pe.rank()]))?[0];
            let theirs = local(&inputs);
            assert_eq!(ours.1, theirs.1, "the answers to {work} differ");
            times[0].push(ours.0);
            times[1].push(theirs.0);
        }
        let [ours, theirs] = times
            .map(|mut seconds| 1e3 * *seconds.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        let peaks = [peak("--peak", work, count)?, peak("--local-peak", work, count)?].join(" | ");
        println!("| {work} | {ours:.1} | {theirs:.1} | {:.2} | {peaks} |", ours / theirs);
    }
    Ok(())
}
