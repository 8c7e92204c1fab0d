//! A program on each container.

use windrow::containers::{
    self, Array, Bag, Counter, DisjointSet, Layout, Map, Plain, Set, Sorter,
};

#[test]
fn each_container_keeps_its_calls() {
    super::job(2, |pe| {
        let (world, rank) = (pe.world(), pe.rank() as u64);
        let mut lists = Map::<String, Vec<u64>>::of_lists(world)?;
        lists.push("a", 7);
        assert_eq!(lists.get_all(["a"])?, [Some(vec![7, 7])]);
        let mut set = Set::<Plain<u64>>::new(world)?;
        set.insert(&Plain(rank));
        assert_eq!(set.contains_all(&[Plain(1), Plain(2)])?, [true, false]);
        let mut counts = Counter::<char>::new(world)?;
        "aba".chars().for_each(|it| counts.add(&it));
        assert_eq!(counts.top(1)?, [('a', 4)]);
        let mut sets = DisjointSet::<u64>::new(world)?;
        sets.union(&rank, &9);
        assert_eq!(sets.set_count()?, 1);
        let mut array = Array::new(world, Layout::cyclic(world, 3), 1_u64)?;
        array.scan(|before, own| before + own)?;
        assert_eq!(array.gather([2])?, [3]);
        let mut bag = Bag::new(world);
        bag.extend(0..4 * rank);
        bag.rebalance()?;
        let sorted = Sorter::new(world).stable().by_key(bag.into_local(), |it| 9 - it)?;
        assert_eq!(world.collect_values(&sorted)?.concat(), [3, 2, 1, 0]);
        assert_eq!(containers::top_k(world, sorted, 1, Ord::cmp)?, [3]);
        Ok(())
    });
}
