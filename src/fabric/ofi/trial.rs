//! Tries whether a provider's writes carry completion data, by a write from an endpoint to itself.
//!
//! Providers claim more than they do. cxi refuses the flag on `fi_writemsg`. opx before libfabric 2.1
//! takes the flag and drops the data, so a conveyor's buffer would never be noticed. verbs
//! reports the data as a message if the user has turned shared receive buffers on.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use super::packet::{Packet, RawBuffer};
use super::raw_endpoint::{FiResult, RawEndpoint, RmaKind};
use super::sys::FI_REMOTE_WRITE;
use crate::ulimit;

/// Uses all four bytes that a flag may need.
const DATA: u32 = 0xd1ce_f1a6;
/// Longer than the writes that providers put into a command.
const BYTES: usize = 2 << 10;
/// The whole trial takes at most this long. Failing the trial costs only speed.
const DEADLINE: Duration = Duration::from_secs(5);
/// The data is taken for lost this many pauses after a later write has been delivered.
const LATE_PAUSES: u32 = 200;
const PAUSE: Duration = Duration::from_micros(50);

/// Whether a write's completion data arrives whole. Any error means no.
pub(super) fn delivers_write_data(mut endpoint: RawEndpoint, packets: Vec<Packet>) -> bool {
    run(&mut endpoint, packets).unwrap_or(false)
}

fn run(endpoint: &mut RawEndpoint, mut packets: Vec<Packet>) -> FiResult<bool> {
    let target = RawBuffer::copy_of(&[0; BYTES]);
    let address = if endpoint.needs.virtual_addresses { target.start.addr() as u64 } else { 0 };
    let registration = endpoint.register_owned(target, FI_REMOTE_WRITE)?;
    let remote = (address, registration.key());
    endpoint.registrations.push(registration);
    let own = endpoint.insert(&[&endpoint.name()?])?[0];

    // Where a provider asks for FI_RX_CQ_DATA, completion data uses up a receive.
    let (mut unposted, mut free) = (packets.pop(), packets.pop());
    let mut writes = [RmaKind::WriteWithData(DATA), RmaKind::Write].into_iter().peekable();
    let (start, mut completions, mut late_pauses) = (Instant::now(), Vec::new(), 0);
    // Without a free descriptor, a provider over TCP would wait for its connection in silence.
    while late_pauses < LATE_PAUSES && start.elapsed() < DEADLINE && !ulimit::lacks_descriptors(1) {
        if let Some(packet) = unposted.take() {
            unposted = endpoint.receive(packet)?;
        }
        match (free.take(), writes.peek()) {
            (Some(packet), Some(&kind)) => {
                let local = endpoint.buffer_of(&packet, BYTES.min(endpoint.needs.most_bytes));
                // SAFETY: `local` lies in the packet, which the endpoint holds until the write is over.
                free = unsafe { endpoint.post_rma(kind, own, remote, local, packet) }?;
                writes.next_if(|_| free.is_none());
            }
            (packet, _) => {
                late_pauses += u32::from(packet.is_some());
                free = packet;
            }
        }
        endpoint.poll(&mut completions)?;
        for completion in completions.drain(..) {
            match completion.data {
                Some(data) => return Ok(data == DATA),
                None => free = completion.packet,
            }
        }
        std::thread::sleep(PAUSE);
    }
    Ok(false)
}
