//! The memory of conveyors and queues does not grow with the items sent. This test has a process to
//! itself.

mod common;

use windrow::conveyor::Options;
use windrow::queue::{self, BytesOp, CommQueue, Op, Outbox, Update, WithBytes};
use windrow::{Conveyor, Queue, RequestReply};

/// Passes itself on to PE 0, with some bytes.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Relayed(u64);

impl Op for Relayed {
    type State<'a> = ();
    type Sends = WithBytes<Self>;

    fn apply(self, (): &mut (), out: &mut Outbox<WithBytes<Self>>) {
        out.push_bytes(0, self, &[0; 100][..self.0 as usize % 100]);
    }
}

impl BytesOp for Relayed {
    type State<'a> = ();
    type Sends = ();

    fn apply(self, _: &[u8], (): &mut (), _: &mut Outbox<()>) {}
}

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
        let small = queue::Options::new().conveyor(options.buffer_bytes(4096));
        let mut stages = Queue::<(Relayed, WithBytes<Relayed>)>::with_options(pe.world(), small)?;
        let words = pe.alloc::<u64>(1)?;
        let mut batches = CommQueue::new(pe);
        let shapes = [one_way.shape(), two_way.shape(), stages.shape()];
        let allowed = 4 * shapes.iter().map(|shape| shape.memory_bytes).sum::<usize>();
        let mut send = |count: u64| {
            // Half of all items go to PE 0, which cannot keep up.
            let items = || (0..count).map(|item| ((item % 2 * (item % 7)) as usize % 4, item));
            one_way.exchange(items(), |_| {})?;
            two_way.exchange(items(), |item| item, |_| {})?;
            let fewer = || items().take(count as usize / 8);
            stages.push_all(&mut (), fewer().map(|(to, item)| (to, Relayed(item))));
            stages.finish(&mut ())?;
            fewer().for_each(|(to, _)| batches.push(&words, to, 0, Update::Increment));
            batches.quiet();
            pe.world().max(resident_bytes())
        };
        let (little, much, most) = (send(10)?, send(1 << 20)?, send(1 << 23)?);
        assert!(most - little <= allowed, "grew by {} of {allowed}", most - little);
        assert!(most - much < 1 << 20, "8 times the items took {} more bytes", most - much);
        Ok(())
    });
}
