//! The containers, typed messages and streamed lines: against std's collections, and with bad input.

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use windrow::containers::{Array, Counter, DisjointSet, Layout, Map, Set, Sorter, finish_all};
use windrow::graph::Reader;
use windrow::queue::{Answered, Asked, Message, Op, Outbox, Question, Typed};
use windrow::{Error, ErrorKind, Pe, Queue, Result};

use crate::common::containers::{PROGRAMS, use_containers};
use crate::common::{assert_error, fails, job, seeded, try_job};

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn containers_and_sorts_agree_with_std(
        pes in 1..7_usize,
        hops in 1..4_usize,
        buffer_bytes in prop::sample::select(vec![256, 16 << 10]),
        most in prop::sample::select(vec![1, 30, 600]),
        seed: u64,
    ) {
        let all = move |pe: &Pe| (0..PROGRAMS.len()).try_for_each(|it| use_containers(pe, it, seed ^ it as u64, most));
        try_job(pes, &[("hops", hops), ("buffer-bytes", buffer_bytes)], all).unwrap();
    }
}

#[test]
fn a_sampled_sort_is_balanced_when_most_keys_are_equal_or_one_pe_has_all() {
    job(4, |pe| {
        let count = if pe.rank() == 2 { 200_000 } else { 0 };
        let items = Vec::from_iter(
            (0..count).map(|it: u32| if it.is_multiple_of(10) { it } else { 70_000 }),
        );
        let part = Sorter::new(pe.world()).plain_by_key(items, |&it| it)?;
        assert!((45_000..55_000).contains(&part.len()), "{}", part.len());
        let all = pe.world().collect(&part)?;
        assert!(all.is_sorted() && all.len() == 200_000);
        Ok(())
    });
}

#[test]
fn counts_of_more_keys_than_a_sender_holds_and_a_long_chain_of_unions_are_right() {
    job(3, |pe| {
        let (mut counts, mut sets) =
            (Counter::<u32>::new(pe.world())?, DisjointSet::<u32>::new(pe.world())?);
        (0..100_000).for_each(|it| counts.add(&(it % 50_000)));
        assert!(counts.len()? == 50_000 && counts.local()?.iter().all(|(_, &count)| count == 6));
        (pe.rank() as u32..30_000).step_by(3).for_each(|it| sets.union(&it, &(it + 1)));
        assert_eq!(pe.world().sum(sets.sizes()?.iter().map(|it| it.1).sum::<u64>())?, 30_001);
        assert_eq!(sets.set_count()?, 1);
        Ok(())
    });
}

#[test]
fn one_pe_may_update_several_containers_far_past_the_spill_limit() {
    let program = |pe: &Pe| {
        let (mut one, mut other) = (Set::<u64>::new(pe.world())?, Counter::<u64>::new(pe.world())?);
        for key in 0..if pe.rank() == 0 { 100_000 } else { 0 } {
            one.insert(&key);
            other.add(&key);
        }
        finish_all(pe.world(), &mut [&mut one, &mut other])?;
        Ok([one.len()?, other.len()?])
    };
    let lengths =
        try_job(2, &[("buffer-bytes", 1024), ("spill-limit", 64 << 10)], program).unwrap();
    assert_eq!(lengths[0], [100_000; 2]);
}

#[test]
fn large_items_are_sampled_sparingly_and_short_keys_stay_small() {
    job(2, |pe| {
        let items = Vec::from_iter((0..300_u32).map(|it| (it * 7 % 300, "x".repeat(100_000))));
        let gathered = pe.world().monitor().open("team.bytes")?;
        let part = Sorter::new(pe.world()).by_key(items, |it| it.0)?;
        assert!((250..350).contains(&part.len()) && gathered.read() < 10 << 20);
        let (mut set, long) = (Set::<String>::new(pe.world())?, "x".repeat(10_000));
        for short in 0..100 {
            set.insert(&long);
            set.insert(&short.to_string());
        }
        assert!(set.into_local()?.iter().all(|key| key.capacity() <= 2 * key.len() + 32));
        Ok(())
    });
}

#[test]
fn lines_come_from_pipes_in_turn_and_not_from_a_replaced_file() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second, log] = ["first", "second", "log"].map(|name| folder.path().join(name));
    let pipes = [first, second];
    assert!(std::process::Command::new("mkfifo").args(&pipes).status().unwrap().success());
    let written = pipes.clone();
    std::thread::spawn(move || {
        written.map(|pipe| std::fs::write(pipe, "line\n".repeat(100_000)).unwrap())
    });
    assert_eq!(
        job(2, move |pe| Ok(windrow::io::lines(pe.world(), &pipes)?.flatten().count())),
        [200_000, 0]
    );
    std::fs::write(&log, "one\ntwo\n").unwrap();
    fails(1, ErrorKind::Input, &["log", "replaced or cut short"], move |pe| {
        let mut lines = windrow::io::lines(pe.world(), &[&log])?;
        std::fs::write(&log, "")?;
        lines.try_for_each(|line| line.map(drop))
    });
}

#[test]
fn a_keys_owner_never_changes() {
    let owned = job(5, |pe| {
        let mut set = Set::<(String, u32)>::new(pe.world())?;
        set.insert(&("Ada".into(), 300));
        Ok((set.local()?.len(), pe.world().owner_of(b"\x03Ada\xac\x02") == pe.rank()))
    });
    assert!(owned.iter().all(|&(len, is_owner)| len == usize::from(is_owner)));
}

#[derive(Default)]
struct Log {
    texts: Vec<String>,
    replies: Vec<(usize, Vec<String>)>,
    pings: usize,
}

#[derive(Serialize, Deserialize)]
struct Relay {
    path: Vec<usize>,
    text: String,
}

impl Message for Relay {
    type State<'a> = Log;
    type Sends = Typed<Relay>;

    fn apply(mut self, log: &mut Log, out: &mut Outbox<Self::Sends>) {
        match self.path.pop() {
            Some(next) => out.send(next, &self),
            None => log.texts.push(self.text),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Texts(char);

impl Question for Texts {
    type State<'a> = Log;
    type Reply = Vec<String>;

    fn answer(self, log: &mut Log) -> Vec<String> {
        log.texts.iter().filter(|text| text.starts_with(self.0)).cloned().collect()
    }

    fn receive(tag: usize, reply: Vec<String>, log: &mut Log) {
        log.replies.push((tag, reply));
    }
}

windrow::plain_data! { struct Ping(u8); }

impl Op for Ping {
    type State<'a> = Log;
    type Sends = ();

    fn apply(self, log: &mut Log, _: &mut Outbox<()>) {
        log.pings += usize::from(self.0);
    }
}

#[test]
fn typed_ops_their_replies_and_plain_ops_share_a_queue() {
    job(3, |pe| {
        let mut queue =
            Queue::<(Typed<Relay>, Asked<Texts>, Answered<Texts>, Ping)>::new(pe.world())?;
        let (mut log, text) =
            (Log::default(), |rank: usize| rank.to_string().repeat(1 + 100_000 * rank));
        queue.send(&mut log, 0, &Relay { path: vec![1, 2, 0], text: text(pe.rank()) });
        queue.push_to_all(&mut log, Ping(2));
        queue.finish(&mut log)?;
        assert_eq!((log.texts.len(), log.pings), (if pe.rank() == 1 { 3 } else { 0 }, 6));
        queue.ask(&mut log, 1, 7, &Texts('2'));
        queue.ask(&mut log, 1, 8, &Texts('x'));
        queue.finish(&mut log)?;
        assert!(log.replies == [(7, vec![text(2)]), (8, vec![])]);
        let gathered = pe.world().gather_values(2, &text(pe.rank()))?;
        assert!(gathered == if pe.rank() == 2 { [0, 1, 2].map(text).to_vec() } else { vec![] });
        Ok(())
    });
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(u8),
}

impl Message for Untagged {
    type State<'a> = ();
    type Sends = ();

    fn apply(self, (): &mut (), _: &mut Outbox<()>) {}
}

/// Its encoding has as many MiB.
#[derive(Deserialize)]
struct Large(usize);

impl Serialize for Large {
    fn serialize<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        out.serialize_bytes(&vec![0; self.0 << 20])
    }
}

#[test]
fn a_bad_value_is_one_error_on_every_pe_and_the_container_goes_on() {
    job(2, |pe| {
        use std::os::unix::ffi::OsStrExt;
        let (world, is_faulty) = (pe.world(), pe.rank() == 1);
        let mut paths = Map::<std::path::PathBuf, u8>::new(world)?;
        let path = std::ffi::OsStr::from_bytes(if is_faulty { b"\xff" } else { b"a" });
        paths.insert(std::path::Path::new(path), 1);
        assert_error(&paths.len().unwrap_err(), ErrorKind::Input, &["cannot encode", "Path"]);
        paths.insert(std::path::Path::new("b"), 2);
        assert_eq!(paths.get_all([std::path::Path::new("b")])?, [Some(2)]);

        let mut set = Set::<Untagged>::new(world)?;
        set.insert(&Untagged::Number(1));
        assert_error(
            &set.finish().unwrap_err(),
            ErrorKind::Input,
            &["cannot decode", "Untagged", "`untagged`"],
        );
        let mut large = Map::<u8, Large>::new(world)?;
        is_faulty.then(|| large.insert(&0, Large(257)));
        assert_error(
            &large.finish().unwrap_err(),
            ErrorKind::Input,
            &["257.0 MiB", "limit of 256.0 MiB"],
        );
        let mut array = Array::new(world, Layout::cyclic(world, 3), 0_u8)?;
        array.set(2 + pe.rank() as u64, 1);
        assert_error(&array.finish().unwrap_err(), ErrorKind::Input, &["no index 3"]);
        assert_error(
            &array.gather([4 * pe.rank() as u64]).unwrap_err(),
            ErrorKind::Input,
            &["no index 4"],
        );
        assert_error(&world.gather_values(2, &0).unwrap_err(), ErrorKind::Misuse, &["no rank 2"]);
        Ok(())
    });
}

#[test]
fn misuse_is_one_message() {
    fails(2, ErrorKind::Mismatch, &["u32", "u64"], |pe| match pe.rank() {
        0 => Set::<u32>::new(pe.world()).map(drop),
        _ => Set::<u64>::new(pe.world()).map(drop),
    });
    fails(2, ErrorKind::Mismatch, &["String", "u8"], |pe| match pe.rank() {
        0 => pe.world().broadcast_value(0, &mut String::new()),
        _ => pe.world().broadcast_value(0, &mut 0_u8),
    });
    fails(2, ErrorKind::Misuse, &["dropped", "container"], |pe| {
        Set::<u8>::new(pe.world()).map(|mut set| set.insert(&1))
    });
    fails(2, ErrorKind::Input, &["cannot decode", "Untagged"], |pe| {
        let mut queue = Queue::<Typed<Untagged>>::new(pe.world())?;
        queue.send(&mut (), 0, &Untagged::Number(1));
        queue.finish(&mut ())
    });
}

#[test]
fn a_kept_map_answers_after_a_failed_query() {
    job(3, |pe| {
        let mut map = Map::<u32, u32>::new(pe.world())?;
        (0..1000).for_each(|key| map.insert(&key, key + 1));
        map.finish()?;
        let failed = pe.query(|pe| match pe.rank() {
            1 => Err(Error::new(ErrorKind::Input, "a bad query")),
            _ => map.get_all(&Vec::from_iter(0..1000)),
        });
        assert_error(&failed.unwrap_err(), ErrorKind::Input, &["a bad query"]);
        map.reset()?;
        assert_eq!(map.get_all(&[5, 1000])?, [Some(6), None]);
        Ok(())
    });
}

#[test]
fn a_program_pushes_as_it_reads_and_knows_each_lines_place() {
    use std::io::Write;
    let folder = tempfile::tempdir().unwrap();
    let paths = ["long", "empty", "short.gz", "one"].map(|name| folder.path().join(name));
    let text = |count: u64| {
        String::from_iter((1..=count).map(|it| format!("{it}{}", ["\n", "\r\n"][it as usize % 2])))
    };
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(text(50).as_bytes()).unwrap();
    for (path, bytes) in
        paths.iter().zip([text(40_000).into(), vec![], gzip.finish().unwrap(), b"1".to_vec()])
    {
        std::fs::write(path, bytes).unwrap();
    }
    let program = move |pe: &Pe| {
        let mut places = Set::<(std::path::PathBuf, u64)>::new(pe.world())?;
        for line in windrow::io::lines(pe.world(), &paths)? {
            let line = line?;
            assert_eq!(line.parse(), Ok(line.number()));
            places.insert(&(line.path().into(), line.number()));
        }
        places.len()
    };
    for pes in [1, 4] {
        assert_eq!(try_job(pes, &[("buffer-bytes", 1024)], program.clone()).unwrap()[0], 40_051);
    }
    let bad = folder.path().join("bad");
    std::fs::write(&bad, [text(999).as_bytes(), b"\xff\n"].concat()).unwrap();
    let read = |path: std::path::PathBuf| {
        move |pe: &Pe| -> Result<()> {
            let outcome =
                windrow::io::lines(pe.world(), &[&path])?.try_for_each(|line| line.map(drop));
            pe.world().agree(outcome)
        }
    };
    fails(3, ErrorKind::Input, &["bad:1000:", "not UTF-8"], read(bad));
    fails(3, ErrorKind::Input, &["missing", "No such file"], read(folder.path().join("missing")));
}

#[test]
fn graphs_take_values_from_maps_and_give_answers_by_label() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("friends.csv");
    std::fs::write(&path, "from,to\nAda,Bo\nAda,Cy\nBo,Cy\n").unwrap();
    job(4, move |pe| {
        let (world, graph) = (pe.world(), Reader::new().read(pe.world(), &path)?);
        let (labels, layout) = (&graph.labels, graph.matrix.rows());
        assert_eq!(labels.find_all(world, layout, ["Cy", "Di", "Ada"])?, [Some(2), None, Some(0)]);
        let mut ages = Map::<String, u64>::new(world)?;
        ages.insert("Bo", 40);
        let own = labels.look_up(world, layout, &mut ages)?;
        assert_eq!(own, Vec::from_iter(layout.local_indices().map(|it| (it == 1).then_some(40))));
        let degrees = (0..layout.local_len()).map(|it| graph.matrix.row(it).len()).collect();
        assert_eq!(
            labels.to_map(world, layout, degrees)?.get_all(["Ada", "Cy"])?,
            [Some(2), Some(0)]
        );
        Ok(())
    });
}
