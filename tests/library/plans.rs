//! The hops and buffers that a conveyor gets, in jobs too large to run.

use windrow::conveyor::{Options, Shape};
use windrow::{Conveyor, Result, Settings};

fn shape(pes: usize, per_node: usize, options: Options) -> Result<Shape> {
    let job = Settings::default().with("pes", pes)?.with("pes-per-node", per_node)?;
    Conveyor::<u64>::shape_in(&job, options)
}

#[test]
fn hops_grow_with_the_job_and_the_default_budget_holds() {
    for (ranks, per_node, hops) in
        [(2, 2, 1), (256, 256, 1), (4096, 32, 2), (65_536, 32, 3), (1_000_000, 1, 3)]
    {
        let shape = shape(ranks, per_node, Options::new()).unwrap();
        assert_eq!(shape.hops, hops, "{ranks} PEs");
        assert!(shape.memory_bytes <= 16 << 20 && shape.buffer_bytes >= 4096);
    }
}

#[test]
fn buffers_are_larger_across_a_network_while_they_fit() {
    for (ranks, per_node, kib) in [(8, 8, 64), (8, 4, 128), (2, 1, 128), (24, 1, 64)] {
        let shape = shape(ranks, per_node, Options::new()).unwrap();
        assert_eq!(shape.buffer_bytes, kib << 10, "{ranks} PEs, {per_node} to a node");
    }
}

#[test]
fn buffers_within_a_node_shrink_as_the_links_grow() {
    for (ranks, kib) in [(16, 64), (32, 32), (64, 16), (256, 8)] {
        assert_eq!(
            shape(ranks, ranks, Options::new()).unwrap().buffer_bytes,
            kib << 10,
            "{ranks} PEs"
        );
    }
}

#[test]
fn a_budget_is_kept_or_the_conveyor_is_refused() {
    let large = shape(65_536, 32, Options::new().memory_budget(4_000_000)).unwrap();
    assert!(large.memory_bytes <= 4_000_000 && large.links == 128, "{large:?}");
    let refusal = shape(65_536, 32, Options::new().memory_budget(10_000)).unwrap_err();
    assert!(refusal.to_string().contains("memory budget"), "{refusal}");
}

#[test]
fn a_buffer_size_that_was_asked_for_beats_the_default_budget() {
    let shape = shape(16, 16, Options::new().hops(1).buffer_bytes(4 << 20)).unwrap();
    assert_eq!(shape.buffer_bytes, 4 << 20);
}

#[test]
fn jobs_past_the_limits_are_refused() {
    assert!(shape((1 << 16) + 1, 32, Options::new().hops(1)).is_err());
    assert!(shape((1 << 22) + 1, 32, Options::new()).is_err());
    assert!(shape(4, 4, Options::new().hops(4)).is_err());
}
