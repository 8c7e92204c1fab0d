//! The substrate and conveyors assume no more of a fabric than its contract gives.

#[path = "../../../tests/common/mod.rs"]
mod common;

use proptest::prelude::*;

use self::common::programs::{self, traffic};
use super::{Laggard, Network};
use crate::fabric::launch::Launcher;
use crate::fabric::start::join_machine;
use crate::{Pe, Result, Settings};

fn job(
    pes: usize,
    per_node: usize,
    seed: u64,
    program: impl Fn(&Pe) -> Result<()> + Send + Sync + 'static,
) {
    common::in_time(move || {
        let settings = Settings::default().with("pes-per-node", per_node)?.with("fabric", "shm")?;
        let network = Network::default();
        let join = |launcher: &dyn Launcher, settings: &Settings| {
            let (shm, _) = join_machine(launcher, settings)?;
            Ok(Box::new(Laggard::new(shm, network.clone(), seed)) as _)
        };
        crate::job::spawn_all(pes, &settings, join, program)
    })
    .unwrap();
}

proptest! {
    #![proptest_config(common::seeded(40))]

    #[test]
    fn items_arrive_once_and_in_order(traffic in traffic()) {
        job(traffic.pes, traffic.per_node, traffic.seed, move |pe| traffic.deliver(pe));
    }

    #[test]
    fn replies_come_in_order(traffic in traffic()) {
        job(traffic.pes, traffic.per_node, traffic.seed, move |pe| traffic.ask(pe));
    }

    #[test]
    fn the_substrate_keeps_its_promises(pes in 1..12_usize, seed: u64) {
        job(pes, pes, seed, |pe| programs::one_sided(pe).and_then(|()| programs::collectives(pe)));
    }
}
