//! Random programs on the containers and the sort, which check themselves against std's collections. Every
//! PE draws the operations of all PEs from one seed, and carries out its own.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use windrow::containers::{
    self, Array, Bag, Counter, DisjointSet, Layout, Map, Set, Sorter, Spread,
};
use windrow::rma::Team;
use windrow::{Pe, Result};

pub const PROGRAMS: [fn(&Team, &mut Draw) -> Result<()>; 7] =
    [map, visits, counter, bag, array, sets, sort];

/// Runs one of [`PROGRAMS`], with up to `most` operations on each PE.
pub fn use_containers(pe: &Pe, program: usize, seed: u64, most: usize) -> Result<()> {
    let mut random = Rng::with_seed(seed);
    let keys = [1, 3, 40, 3000][random.usize(..4)];
    PROGRAMS[program](pe.world(), &mut Draw { random, keys, most, pes: pe.size() })
}

pub struct Draw {
    random: Rng,
    keys: u64,
    most: usize,
    pes: usize,
}

/// The lengths include none, and some past a small buffer.
fn name(number: u64) -> String {
    "k".repeat([0, 1, 20, 300][number as usize % 4] * usize::from(number < 9))
        + &number.to_string()[usize::from(number == 0)..]
}

impl Draw {
    /// Operations as rank, key and a random number. Some PEs have none.
    fn operations(&mut self) -> Vec<(usize, u64, u64)> {
        let counts = Vec::from_iter(
            (0..self.pes).map(|_| self.random.usize(..=self.most) * self.random.usize(..3).min(1)),
        );
        let ranks = counts
            .into_iter()
            .enumerate()
            .flat_map(|(rank, count)| std::iter::repeat_n(rank, count));
        ranks.map(|rank| (rank, self.random.u64(..self.keys), self.random.u64(..1000))).collect()
    }

    /// Some keys that an operation may have had, and one that none has.
    fn asked(&self, team: &Team) -> Vec<u64> {
        (team.rank() as u64..self.keys).take(self.most).chain([self.keys, 0]).collect()
    }
}

fn own(team: &Team, all: &[(usize, u64, u64)]) -> Vec<(u64, u64)> {
    all.iter().filter(|it| it.0 == team.rank()).map(|it| (it.1, it.2)).collect()
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

fn everyones<T: windrow::Data + Ord>(team: &Team, own: Vec<T>) -> Result<Vec<T>> {
    Ok(sorted(team.collect_values(&own)?.into_iter().flatten()))
}

fn map(team: &Team, draw: &mut Draw) -> Result<()> {
    let mut map = Map::<String, u64>::with_merge(team, |old, new| *old += new)?;
    let (mut set, mut model) = (Set::<u64>::new(team)?, BTreeMap::new());
    for phase in 0..3 {
        // One PE updates each key, so that the order is known; but all PEs merge in the second phase.
        let operations = draw.operations().into_iter().map(|(rank, key, value)| match phase {
            1 => (rank == team.rank(), key, value, 0),
            _ => (key as usize % team.size() == team.rank(), key, value, value % 3),
        });
        let operations = Vec::from_iter(operations);
        for &(is_own, key, value, kind) in &operations {
            match kind {
                0 => *model.entry(key).or_default() += value,
                1 => _ = model.insert(key, value),
                _ => _ = model.remove(&key),
            }
            match kind {
                _ if !is_own => {}
                0 => map.merge(&name(key), value),
                1 => map.insert(&name(key), value),
                _ => map.remove(&name(key)),
            }
        }
        let asked = draw.asked(team);
        let names = Vec::from_iter(asked.iter().copied().map(name));
        assert_eq!(
            map.get_all(&names)?,
            Vec::from_iter(asked.iter().map(|key| model.get(key).copied()))
        );
        for &(_, key, _, kind) in operations.iter().filter(|it| it.0) {
            if kind == 2 { set.remove(&key) } else { set.insert(&key) }
        }
        assert_eq!(
            set.contains_all(&asked)?,
            Vec::from_iter(asked.iter().map(|key| model.contains_key(key)))
        );
        assert_eq!([map.len()?, set.len()?], [model.len() as u64; 2]);
    }
    let shard = map.local()?;
    assert!(
        shard.iter().all(|(key, value)| shard.get(key) == Some(value))
            && shard.get("none").is_none()
    );
    assert_eq!(everyones(team, set.into_local()?)?, sorted(model.keys().copied()));
    assert_eq!(
        everyones(team, map.into_local()?)?,
        sorted(model.into_iter().map(|(key, it)| (name(key), it)))
    );
    Ok(())
}

fn visits(team: &Team, draw: &mut Draw) -> Result<()> {
    let (walks, keys, mut model) = (draw.operations(), draw.keys, BTreeMap::<u64, u64>::new());
    for &(_, start, steps) in &walks {
        (0..=steps % 5).for_each(|step| *model.entry((start + step) % keys).or_default() += 1);
    }
    let mut map = Map::<u64, u64>::new(team)?;
    map.visit(
        own(team, &walks).into_iter().map(|(key, it)| (key, it % 5)),
        |key, value, steps, visits| {
            value.map_or_else(|| visits.insert(1), |value| *value += 1);
            if steps > 0 {
                visits.send(&((key + 1) % keys), steps - 1);
            }
        },
    )?;
    let is_kept = |key: &u64| !key.is_multiple_of(3);
    let removals = model.keys().filter(|key| team.rank() == 0 && !is_kept(key));
    map.visit(removals.map(|key| (key, ())), |_, _, (), visits| visits.remove())?;
    assert_eq!(
        everyones(team, map.into_local()?)?,
        sorted(model.into_iter().filter(|it| is_kept(&it.0)))
    );

    let (left, right, mut rows) = (draw.operations(), draw.operations(), Vec::new());
    let mut groups = BTreeMap::<u64, Vec<u64>>::new();
    left.iter().for_each(|&(_, key, value)| groups.entry(key).or_default().push(value));
    let found = containers::group_by(team, own(team, &left))?
        .into_iter()
        .map(|(key, it)| (key, sorted(it)));
    assert_eq!(
        everyones(team, found.collect())?,
        sorted(groups.iter().map(|(&key, it)| (key, sorted(it.clone()))))
    );
    containers::join(team, own(team, &left), own(team, &right), |key, one, other| {
        rows.push(key + one * other)
    })?;
    let joined = right.iter().flat_map(|(_, key, other)| {
        groups.get(key).into_iter().flatten().map(move |one| key + one * other)
    });
    assert_eq!(team.sum(rows.iter().sum::<u64>())?, joined.sum::<u64>());
    let distinct = containers::unique(team, own(team, &left).into_iter().map(|it| it.0))?;
    assert_eq!(everyones(team, distinct)?, sorted(groups.into_keys()));
    Ok(())
}

fn counter(team: &Team, draw: &mut Draw) -> Result<()> {
    let (mut counts, mut model) = (Counter::<String>::new(team)?, BTreeMap::<String, u64>::new());
    for k in [3, 1000] {
        let operations = draw.operations();
        for &(_, key, value) in operations.iter().filter(|it| it.2 % 3 > 0) {
            *model.entry(name(key)).or_default() += value % 3;
        }
        own(team, &operations)
            .into_iter()
            .for_each(|(key, value)| counts.add_many(&name(key), value % 3));
        let mut top = Vec::from_iter(model.clone());
        top.sort_by_key(|it| u64::MAX - it.1);
        top.truncate(k);
        assert_eq!(counts.top(k)?, top);
    }
    let names = Vec::from_iter(draw.asked(team).into_iter().map(name));
    assert_eq!(
        counts.get_all(&names)?,
        Vec::from_iter(names.iter().map(|it| model.get(it).copied().unwrap_or(0)))
    );
    assert_eq!(counts.len()?, model.len() as u64);
    Ok(())
}

fn bag(team: &Team, draw: &mut Draw) -> Result<()> {
    let (items, mut bag) = (draw.operations(), Bag::new(team));
    let all = Vec::from_iter(items.iter().map(|it| (name(it.1), it.2)));
    own(team, &items).into_iter().for_each(|(key, value)| bag.add((name(key), value)));
    let balanced = all.len() / team.size()..=all.len().div_ceil(team.size());
    bag.rebalance()?;
    assert!(balanced.contains(&bag.local().len()) && bag.len()? == all.len() as u64);
    assert_eq!(team.collect_values(bag.local())?.concat(), all);
    bag.shuffle(5)?;
    assert!(balanced.contains(&bag.local().len()));
    let shuffled = team.collect_values(bag.local())?.concat();
    assert!(all.len() < 20 || shuffled != all);
    assert_eq!(sorted(shuffled), sorted(all));
    Ok(())
}

fn array(team: &Team, draw: &mut Draw) -> Result<()> {
    let spread = [Spread::Cyclic, Spread::Block, Spread::Hashed][draw.random.usize(..3)];
    let mut model = vec![(1, 0); draw.keys as usize];
    let layout = Layout::new(team, draw.keys, spread);
    let mut array = Array::with_merge(team, layout, (1_u64, 0_u64), |old, new| old.1 += new.1)?;
    for (_, index, value) in draw.operations() {
        model[index as usize] = (value, 1);
        if index as usize % team.size() == team.rank() {
            array.set(index, (value, 1));
        }
    }
    array.finish()?;
    let updates = draw.operations();
    updates.iter().for_each(|&(_, index, value)| model[index as usize].1 += value);
    own(team, &updates).into_iter().for_each(|(index, value)| array.update(index, (0, value)));
    // Composing linear functions is associative, and not commutative.
    let compose = |f: &(u64, u64), g: &(u64, u64)| ((f.0 * g.0) % 1009, (f.1 * g.0 + g.1) % 1009);
    array.scan(compose)?;
    (1..model.len()).for_each(|at| model[at] = compose(&model[at - 1], &model[at]));
    let asked = Vec::from_iter(draw.asked(team).into_iter().filter(|&it| it < draw.keys));
    assert_eq!(
        array.gather(asked.clone())?,
        Vec::from_iter(asked.iter().map(|&it| model[it as usize]))
    );
    assert_eq!(array.local()?, Vec::from_iter(layout.local_indices().map(|it| model[it as usize])));
    Ok(())
}

fn sets(team: &Team, draw: &mut Draw) -> Result<()> {
    let (mut sets, mut labels) =
        (DisjointSet::<String>::new(team)?, BTreeMap::<String, u64>::new());
    for _ in 0..3 {
        for (rank, one, value) in draw.operations() {
            let other = (one + value) % draw.keys;
            let [kept, lost] = [one, other].map(|key| *labels.entry(name(key)).or_insert(key));
            labels.values_mut().filter(|label| **label == lost).for_each(|label| *label = kept);
            if rank == team.rank() {
                sets.union(&name(one), &name(other));
            }
        }
        let names = Vec::from_iter(draw.asked(team).into_iter().map(name));
        let found = sets.find_all(&names)?;
        let sizes = everyones(
            team,
            sets.sizes()?.into_iter().map(|(key, size)| (key.clone(), size)).collect(),
        )?;
        for (name, root) in names.iter().zip(&found) {
            assert_eq!(labels.get(name), root.as_ref().map(|root| &labels[root]));
            assert!(root.iter().all(|root| sizes.iter().any(|it| it.0 == *root)));
        }
        let size_of = |label| labels.values().filter(|&&it| it == label).count() as u64;
        assert!(sizes.iter().all(|(root, size)| size_of(labels[root]) == *size));
        let distinct = BTreeSet::from_iter(labels.values());
        assert_eq!(BTreeSet::from_iter(sizes.iter().map(|it| &labels[&it.0])), distinct);
        assert_eq!([sets.set_count()?, sizes.len() as u64], [distinct.len() as u64; 2]);
    }
    Ok(())
}

fn sort(team: &Team, draw: &mut Draw) -> Result<()> {
    let items = draw.operations();
    let (mine, mut all) = (own(team, &items), Vec::from_iter(items.iter().map(|it| (it.1, it.2))));
    all.sort_by_key(|it| it.0);
    for (sorter, is_stable) in [(Sorter::new(team), false), (Sorter::new(team).stable(), true)] {
        let plain = sorter
            .plain_by_key(mine.iter().map(|&it| <[u64; 2]>::from(it)).collect(), |it| it[0])?;
        for part in
            [sorter.by_key(mine.clone(), |it| it.0)?, plain.into_iter().map(Into::into).collect()]
        {
            assert!(
                part.len() <= all.len().div_ceil(team.size()) * 11 / 10 + 1,
                "{} of {}",
                part.len(),
                all.len()
            );
            let found = team.collect_values(&part)?.concat();
            assert!(found.is_sorted_by_key(|it| it.0) && (!is_stable || found == all));
            assert_eq!(sorted(found), sorted(all.clone()));
        }
    }
    let top = containers::top_k(team, mine, 4, Ord::cmp)?;
    assert_eq!(top, Vec::from_iter(sorted(all).into_iter().rev().take(4)));
    Ok(())
}
