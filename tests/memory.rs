//! A conveyor's memory does not grow with the items sent. This test has a process to itself.

mod common;

use windrow::conveyor::Options;
use windrow::{Conveyor, RequestReply};

fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

#[test]
fn memory_stays_within_what_the_shape_says() {
    common::job(4, |pe| {
        let options = Options::new().hops(3);
        let mut one_way = Conveyor::<u64>::with_options(pe.world(), options)?;
        let mut two_way = RequestReply::<u64, u64>::with_options(pe.world(), options)?;
        let allowed = 4 * (one_way.shape().memory_bytes + two_way.shape().memory_bytes);
        let mut send = |count: u64| {
            // Half of all items go to PE 0, which cannot keep up.
            let items = || (0..count).map(|item| ((item % 2 * (item % 7)) as usize % 4, item));
            one_way.exchange(items(), |_| {})?;
            two_way.exchange(items(), |item| item, |_| {})?;
            pe.world().max(resident_bytes())
        };
        let (little, much, most) = (send(10)?, send(1 << 20)?, send(1 << 23)?);
        assert!(most - little <= allowed, "grew by {} of {allowed}", most - little);
        assert!(most - much < 1 << 20, "8 times the items took {} more bytes", most - much);
        Ok(())
    });
}
