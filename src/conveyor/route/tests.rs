use super::*;

fn all_routes(ranks: usize, per_node: usize) -> impl Iterator<Item = Routes> {
    (1..=3).flat_map(move |hops| {
        Routes::along_nodes(ranks, hops, per_node).into_iter().chain([Routes::compact(ranks, hops)])
    })
}

/// The ranks that an item visits after its source, and the origin that it arrives with.
fn follow(routes: &Routes, source: usize, destination: usize) -> ([usize; 3], usize) {
    let (mut link, mut tag) = match routes.hops {
        1 => (destination, source as u32),
        _ => (routes.first_step(source).link(destination).unwrap(), destination as u32),
    };
    let (mut at, mut path) = (source, [destination; 3]);
    for (hop, stop) in path[..routes.hops].iter_mut().enumerate() {
        let next = routes.link(at, hop, LinkSide::Sending, link).unwrap();
        let back = routes.link(next.rank, hop, LinkSide::Receiving, next.link).unwrap();
        assert_eq!(back, Peer { rank: at, link }, "{routes:?}");
        (link, tag) = match routes.hops - hop {
            3 => routes.middle_step(next.rank, at).forward(tag),
            2 => routes.last_step(next.rank, at).forward(tag),
            _ => (link, tag),
        };
        at = next.rank;
        *stop = at;
    }
    (path, tag as usize)
}

/// Checks that an item arrives on its last hop, with its origin.
fn forwarders(
    routes: &Routes,
    source: usize,
    destination: usize,
) -> impl Iterator<Item = usize> + use<> {
    let (path, origin) = follow(routes, source, destination);
    assert_eq!((path[routes.hops - 1], origin), (destination, source), "{routes:?}");
    path.into_iter().take(routes.hops - 1)
}

/// What each member of a group forwards when each rank sends one item to each. It follows only
/// those to and from one member, as the others' take the same forwarders; the test of small jobs
/// shows that.
fn loads(routes: &Routes, group: usize) -> Vec<usize> {
    let (first, size) = (group * routes.group, routes.size_of(group));
    let (member, mut loads) = (first + size - 1, vec![0; size]);
    for other in 0..routes.ranks {
        loads[forwarders(routes, other, member).last().unwrap() - first] += size;
        let mut outward = forwarders(routes, member, other);
        if routes.hops == 3 {
            loads[outward.next().unwrap() - first] += size;
        }
    }
    loads
}

#[test]
fn up_to_a_million_ranks_none_forwards_more_than_twice_the_mean() {
    // Many nodes, few, one PE to each, and a short last one.
    let shapes = [
        (65_536, 32),
        (65_537, 32),
        (20_000, 7000),
        (5000, 512),
        (100_001, 1),
        (1_000_000, 1),
        (1_000_003, 96),
        (1 << 20, 500_000),
    ];
    for (ranks, per_node) in shapes {
        for hops in [2, 3] {
            let routes =
                Routes::along_nodes(ranks, hops, per_node).unwrap_or(Routes::compact(ranks, hops));
            for group in [0, routes.groups() - 1] {
                let most = loads(&routes, group).into_iter().max().unwrap();
                assert!(most <= 2 * (hops - 1) * ranks, "{routes:?}: {most}");
            }
        }
    }
}

#[test]
fn every_pair_arrives_and_no_rank_forwards_more_than_twice_the_mean() {
    for ranks in 1..=40 {
        let mut shapes: Vec<_> = (1..=ranks).flat_map(|size| all_routes(ranks, size)).collect();
        shapes.sort_by_key(|routes| (routes.hops, routes.group));
        shapes.dedup();
        for routes in shapes {
            let mut forwarded = vec![0; ranks];
            for (source, destination) in (0..ranks * ranks).map(|n| (n / ranks, n % ranks)) {
                forwarders(&routes, source, destination).for_each(|rank| forwarded[rank] += 1);
            }
            for group in (0..routes.groups()).filter(|_| routes.hops > 1) {
                assert_eq!(
                    loads(&routes, group),
                    forwarded[group * routes.group..][..routes.size_of(group)]
                );
            }
            let mean = (routes.hops - 1) * ranks;
            assert!(forwarded.iter().all(|&count| count <= 2 * mean), "{routes:?}: {forwarded:?}");
        }
    }
}

#[test]
fn both_ends_know_every_link_and_the_stated_most_is_exact() {
    for (ranks, per_node) in (1..=70).flat_map(|ranks| [2, 3, 8].map(|size| (ranks, size))) {
        for routes in all_routes(ranks, per_node) {
            for hop in 0..routes.hops {
                let counts = |side| (0..ranks).map(move |rank| routes.peers(rank, hop, side).len());
                let (sending, receiving) = (counts(LinkSide::Sending), counts(LinkSide::Receiving));
                assert_eq!(sending.clone().sum::<usize>(), receiving.clone().sum::<usize>());
                assert_eq!(sending.chain(receiving).max(), Some(routes.most_links(hop)));
            }
        }
    }
}

#[test]
fn large_jobs_route_correctly() {
    let mut random = fastrand::Rng::with_seed(1);
    for (ranks, per_node) in [(65_536, 32), (65_537, 32), (1_000_003, 96), (MOST_RANKS, 128)] {
        for routes in all_routes(ranks, per_node).filter(|routes| routes.hops > 1) {
            for destination in
                (0..100).map(|_| random.usize(..ranks)).chain([0, ranks - 1]).collect::<Vec<_>>()
            {
                let source = random.usize(..ranks);
                assert_eq!(forwarders(&routes, source, destination).count(), routes.hops - 1);
            }
        }
    }
}

#[test]
fn routes_along_nodes_cross_the_network_once_with_few_links() {
    for (hops, links) in [(2, 2080), (3, 128)] {
        let routes = Routes::along_nodes(65_536, hops, 32).unwrap();
        assert_eq!((0..hops).map(|hop| routes.most_links(hop)).sum::<usize>(), links);
        let (path, _) = follow(&routes, 77, 50_000);
        let mut nodes: Vec<_> = [77].iter().chain(&path).map(|rank| rank / 32).collect();
        nodes.dedup();
        assert_eq!(nodes, [77 / 32, 50_000 / 32]);
    }
}
