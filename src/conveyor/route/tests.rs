use super::*;

fn all_routes(ranks: usize, per_node: usize) -> impl Iterator<Item = Routes> {
    (1..=3).flat_map(move |hops| {
        Routes::along_nodes(ranks, hops, per_node).into_iter().chain([Routes::compact(ranks, hops)])
    })
}

/// The ranks that an item visits after its source, and the origin that it arrives with.
fn follow(routes: &Routes, source: usize, destination: usize) -> (Vec<usize>, usize) {
    let (mut link, mut tag) = match routes.hops {
        1 => (destination, source as u32),
        _ => (routes.first_step(source).link(destination).unwrap(), destination as u32),
    };
    let (mut at, mut path) = (source, Vec::new());
    for hop in 0..routes.hops {
        let next = routes.links(at, hop, Side::Sending)[link];
        let back = routes.links(next.rank, hop, Side::Receiving)[next.link];
        assert_eq!(back, Peer { rank: at, link }, "{routes:?}");
        (link, tag) = match routes.hops - hop {
            3 => routes.middle_step(next.rank, at).forward(tag),
            2 => routes.last_step(next.rank, at).forward(tag),
            _ => (link, tag),
        };
        at = next.rank;
        path.push(at);
    }
    (path, tag as usize)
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
                let (mut path, origin) = follow(&routes, source, destination);
                assert_eq!((path.pop(), origin), (Some(destination), source), "{routes:?}");
                path.iter().for_each(|&rank| forwarded[rank] += 1);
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
                let counts = |side| (0..ranks).map(move |rank| routes.links(rank, hop, side).len());
                let (sending, receiving) = (counts(Side::Sending), counts(Side::Receiving));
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
                let (path, origin) = follow(&routes, source, destination);
                assert_eq!((path.last(), origin), (Some(&destination), source), "{routes:?}");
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
