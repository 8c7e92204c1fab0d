//! Counts the words of text files. A word is a run of bytes between ASCII white space.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;

use windrow::queue::{BytesOp, Outbox, Queue, WithBytes};
use windrow::{Result, Team};

#[derive(Debug, PartialEq)]
struct Answer {
    words: u64,
    distinct: usize,
    commonest: Vec<(Vec<u8>, u64)>,
}

type Counts = HashMap<Vec<u8>, u64>;

windrow::plain_data! {
    /// Adds to the count of the word that comes with it.
    struct Add(u64);
}

impl BytesOp for Add {
    type State<'a> = Counts;
    type Sends = ();

    fn apply(self, word: &[u8], counts: &mut Counts, _: &mut Outbox<()>) {
        *counts.entry(word.to_vec()).or_default() += self.0;
    }
}

fn run(team: &Team, paths: &[PathBuf]) -> Result<Answer> {
    let mut read = Counts::new();
    windrow::read_lines(team, paths, |line| {
        for word in line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
            *read.entry(word.to_vec()).or_default() += 1;
        }
        Ok(())
    })?;

    let mut queue = Queue::<WithBytes<Add>>::new(team)?;
    let mut owned = Counts::new();
    for (word, times) in read {
        queue.push_bytes(&mut owned, team.owner_of(&word), Add(times), &word);
    }
    queue.finish(&mut owned)?;
    let (words, distinct) = (team.sum(owned.values().sum())?, team.sum(owned.len())?);

    // Each of the ten commonest is among its owner's ten commonest.
    let mut finalists = Counts::new();
    for (word, times) in top_ten(owned) {
        (0..team.size()).for_each(|rank| queue.push_bytes(&mut finalists, rank, Add(times), &word));
    }
    queue.finish(&mut finalists)?;
    Ok(Answer { words, distinct, commonest: top_ten(finalists) })
}

fn top_ten(counts: Counts) -> Vec<(Vec<u8>, u64)> {
    let mut all = Vec::from_iter(counts);
    all.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
    all.truncate(10);
    all
}

#[test]
fn words_are_counted_as_a_serial_program_counts_them() -> Result<()> {
    let large = (0..5000).map(|n| format!("w{}{}", n * n % 101, [" ", "\r\n"][n % 2])).collect();
    let small = Vec::from_iter((0..40).map(|n| "né ".repeat(n % 4) + &"x".repeat(n % 7)));
    let folder = tempfile::tempdir()?;
    for texts in [vec![large, "z".repeat(100_000)], small, vec![]] {
        let paths = Vec::from_iter((0..texts.len()).map(|n| folder.path().join(n.to_string())));
        paths.iter().zip(&texts).try_for_each(|(path, text)| std::fs::write(path, text))?;

        let mut all = Vec::from_iter(texts.iter().flat_map(|text| text.split_ascii_whitespace()));
        all.sort();
        let runs = all.chunk_by(|a, b| a == b).map(|run| (run[0].into(), run.len() as u64));
        let mut runs = Vec::from_iter(runs);
        runs.sort_by_key(|run| u64::MAX - run.1);
        let commonest = runs.iter().take(10).cloned().collect();
        let expected = Answer { words: all.len() as u64, distinct: runs.len(), commonest };

        for pes in [1, 3, 4] {
            let paths = paths.clone();
            for answer in crate::job(pes, move |pe| run(pe.world(), &paths)) {
                assert_eq!(answer, expected, "{pes} PEs");
            }
        }
    }
    Ok(())
}
