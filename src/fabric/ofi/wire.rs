//! The format of messages between PEs, and the checks that a message must pass before it is acted
//! on.
//!
//! Small puts and gets, signals and all atomics are messages that the target's processor carries
//! out. So they need no special support from a provider, never tear, and are atomic with respect to
//! the PEs of the target's node.

use bytemuck::{Pod, Zeroable};

use crate::fabric::{AccessWidth, Address, Atomic, BATCH_WORDS, Region, Signal, SignalOp, batch};

pub(super) const HEADER_BYTES: usize = size_of::<Header>();
/// A read or write of up to this many bytes is a message. So is a longer write that is copied as it
/// is posted, if it has a signal that cannot travel as completion data.
pub(super) const PAYLOAD_BYTES: usize = 512;
pub(super) const MESSAGE_BYTES: usize = HEADER_BYTES + BATCH_WORDS * size_of::<u64>();

/// One endpoint of a PE.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Peer {
    pub pe: usize,
    pub resource: u8,
}

impl Peer {
    /// The PE's primary endpoint, which serves requests.
    pub fn primary(pe: usize) -> Self {
        Self { pe, resource: 0 }
    }
}

/// What a message asks of its target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Body<'a> {
    Write {
        at: Address,
        width: AccessWidth,
        data: &'a [u8],
        signal: Option<Signal>,
    },
    /// Up to 8 bytes come back as a [`Reply`], and up to [`PAYLOAD_BYTES`] as `Results`.
    Read {
        at: Address,
        width: AccessWidth,
        bytes: usize,
    },
    Atomic {
        at: Address,
        width: AccessWidth,
        op: Atomic,
    },
    /// `results` is the number of words that the batch returns.
    Batch {
        entries: &'a [u64],
        results: usize,
    },
    /// The values for the receiver's batch or read that had this id.
    Results {
        id: u64,
        words: &'a [u64],
    },
    /// Replies to requests that the receiver has sent. An empty list is the reply to a ping.
    Replies(&'a [Reply]),
    Ping,
    /// The token that detects a deadlock.
    Token(&'a [u8]),
    /// The name of a secondary endpoint, to which the receiver can then send replies.
    Name(&'a [u8]),
    /// The encoded error that has ended an owned job.
    Failure(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Reply {
    pub id: u64,
    /// The value that a read or an atomic returns.
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Message<'a> {
    /// The target's secret, which only the job's PEs know.
    pub cookie: u64,
    pub source: Peer,
    /// The id that the reply must carry; zero if no reply is wanted.
    pub id: u64,
    pub body: Body<'a>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    cookie: u64,
    id: u64,
    offset: u64,
    operands: [u64; 2],
    /// The source's PE, shifted left by 8 bits, and its resource in the low byte.
    source: u32,
    kind: u8,
    /// The kind of atomic or signal.
    op: u8,
    width: u8,
    /// The region of the data in bit 0, and of the signal in bit 1.
    regions: u8,
}

/// What a receiver checks each message against.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub cookie: u64,
    pub pes: usize,
    /// The size of each region.
    pub regions: [usize; 2],
}

#[derive(Debug, PartialEq)]
pub(super) enum DecodeError {
    /// The message is too short for a header, or has the wrong cookie.
    NotFromJob,
    Malformed,
}

impl Bounds {
    /// The address, if `bytes` from `offset` are whole, aligned words of `width` inside the region.
    /// Only bit 0 of `region` counts.
    pub fn address(
        &self,
        region: u8,
        offset: u64,
        bytes: usize,
        width: AccessWidth,
    ) -> Option<Address> {
        let (region, offset) = (Region::ALL[usize::from(region & 1)], offset as usize);
        let inside = offset.checked_add(bytes)? <= self.regions[region as usize];
        (inside && (offset | bytes).is_multiple_of(width as usize))
            .then_some(Address { region, offset })
    }
}

impl<'a> Message<'a> {
    /// Writes the message to `out`, and returns its length.
    pub fn encode(&self, out: &mut [u8; MESSAGE_BYTES]) -> usize {
        let (cookie, id) = (self.cookie, self.id);
        let source = (self.source.pe as u32) << 8 | u32::from(self.source.resource);
        let plain = |kind| Header { cookie, id, source, kind, ..Header::zeroed() };
        let access = |kind, at: Address, width: AccessWidth, op, operands| Header {
            offset: at.offset as u64,
            regions: at.region as u8,
            width: width as u8,
            op,
            operands,
            ..plain(kind)
        };
        let (header, payload): (_, &[u8]) = match self.body {
            Body::Write { at, width, data, signal: None } => {
                (access(0, at, width, 0, [0; 2]), data)
            }
            Body::Write { at, width, data, signal: Some(signal) } => {
                let (op, value) = match signal.op {
                    SignalOp::Set(value) => (1, value),
                    SignalOp::Add(value) => (2, value),
                    SignalOp::Raise(flags) => (3, flags),
                };
                let header = access(0, at, width, op, [value, signal.at.offset as u64]);
                (Header { regions: header.regions | (signal.at.region as u8) << 1, ..header }, data)
            }
            Body::Read { at, width, bytes } => (access(1, at, width, 0, [bytes as u64, 0]), &[]),
            Body::Atomic { at, width, op } => {
                let (op, operands) = op.encode();
                (access(2, at, width, op, operands), &[])
            }
            Body::Replies(replies) => (plain(3), bytemuck::cast_slice(replies)),
            Body::Ping => (plain(4), &[]),
            Body::Token(token) => (plain(5), token),
            Body::Name(name) => (plain(8), name),
            Body::Failure(error) => (plain(9), error),
            Body::Batch { entries, .. } => (plain(6), bytemuck::cast_slice(entries)),
            Body::Results { id, words } => {
                (Header { operands: [id, 0], ..plain(7) }, bytemuck::cast_slice(words))
            }
        };
        out[..HEADER_BYTES].copy_from_slice(bytemuck::bytes_of(&header));
        out[HEADER_BYTES..][..payload.len()].copy_from_slice(payload);
        HEADER_BYTES + payload.len()
    }

    /// Checks and decodes a message. Every address in the result lies in its region. `bytes` must
    /// be aligned to 8.
    pub fn decode(bytes: &'a [u8], bounds: &Bounds) -> Result<Self, DecodeError> {
        let (header, payload) =
            bytes.split_at_checked(HEADER_BYTES).ok_or(DecodeError::NotFromJob)?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        let Header { cookie, id, source, .. } = header;
        if cookie != bounds.cookie {
            return Err(DecodeError::NotFromJob);
        }
        let source = Peer { pe: source as usize >> 8, resource: source as u8 };
        let body = header.body(payload, bounds).filter(|_| source.pe < bounds.pes);
        Ok(Self { cookie, source, id, body: body.ok_or(DecodeError::Malformed)? })
    }
}

impl Header {
    fn body<'a>(&self, payload: &'a [u8], bounds: &Bounds) -> Option<Body<'a>> {
        let width = AccessWidth::ALL.into_iter().find(|&width| width as u8 == self.width);
        let at = |bytes| bounds.address(self.regions, self.offset, bytes, width?);
        let [value, other] = self.operands;
        Some(match self.kind {
            0 => {
                let ops = [SignalOp::Set(value), SignalOp::Add(value), SignalOp::Raise(value)];
                let signal = match usize::from(self.op).checked_sub(1) {
                    Some(op) => Some(Signal {
                        at: bounds.address(self.regions >> 1, other, 8, AccessWidth::Eight)?,
                        op: *ops.get(op)?,
                    }),
                    None => None,
                };
                Body::Write { at: at(payload.len())?, width: width?, data: payload, signal }
            }
            1 if value <= PAYLOAD_BYTES as u64 => {
                Body::Read { at: at(value as usize)?, width: width?, bytes: value as usize }
            }
            2 => Body::Atomic {
                at: at(width? as usize)?,
                width: width?,
                op: Atomic::decode(self.op, self.operands)?,
            },
            3 => Body::Replies(bytemuck::try_cast_slice(payload).ok()?),
            4 => Body::Ping,
            5 => Body::Token(payload),
            6 => {
                let entries = bytemuck::try_cast_slice(payload).ok()?;
                let results = batch::check(entries, bounds.regions[Region::Heap as usize])?;
                Body::Batch { entries, results }
            }
            7 => Body::Results { id: value, words: bytemuck::try_cast_slice(payload).ok()? },
            8 => Body::Name(payload),
            9 => Body::Failure(payload),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOUNDS: Bounds = Bounds { cookie: 77, pes: 4, regions: [1024, 256] };

    fn samples() -> impl Iterator<Item = Message<'static>> {
        let (at, width) = (Address { region: Region::Heap, offset: 1008 }, AccessWidth::Four);
        let flags = Address { region: Region::Arena, offset: 248 };
        let signal = Some(Signal { at: flags, op: SignalOp::Raise(4) });
        let bodies = [
            Body::Write { at, width, data: &[9; 16], signal },
            Body::Read { at, width, bytes: 8 },
            Body::Atomic { at, width, op: Atomic::CompareSwap { expected: 1, new: 2 } },
            Body::Replies(&[Reply { id: 1, value: 2 }]),
            Body::Results { id: 3, words: &[4, 5] },
            Body::Ping,
            Body::Name(&[6; 128]),
        ];
        let source = Peer { pe: 3, resource: 9 };
        bodies.into_iter().map(move |body| Message { cookie: 77, source, id: 5, body })
    }

    fn is_inside(at: Address, bytes: usize, width: AccessWidth) -> bool {
        at.offset + bytes <= BOUNDS.regions[at.region as usize]
            && (at.offset | bytes).is_multiple_of(width as usize)
    }

    #[test]
    fn a_message_survives_the_wire_and_a_damaged_one_reaches_no_stray_memory() {
        let (mut words, mut random) = ([0_u64; MESSAGE_BYTES / 8], fastrand::Rng::with_seed(1));
        let buffer: &mut [u8; MESSAGE_BYTES] = bytemuck::cast_mut(&mut words);
        for message in samples() {
            let length = message.encode(buffer);
            assert_eq!(Message::decode(&buffer[..length], &BOUNDS), Ok(message));
            let other_job = Bounds { cookie: 78, ..BOUNDS };
            assert_eq!(
                Message::decode(&buffer[..length], &other_job),
                Err(DecodeError::NotFromJob)
            );
            for _ in 0..20_000 {
                let length = message.encode(buffer) + random.usize(..2) * random.usize(..40);
                buffer[random.usize(8..HEADER_BYTES)] = random.u8(..) >> random.u8(..8);
                let Ok(damaged) = Message::decode(&buffer[..length], &BOUNDS) else { continue };
                assert!(damaged.source.pe < BOUNDS.pes);
                assert!(match damaged.body {
                    Body::Write { at, width, data, signal } => {
                        is_inside(at, data.len(), width)
                            && signal.is_none_or(|it| is_inside(it.at, 8, AccessWidth::Eight))
                    }
                    Body::Read { at, width, bytes } =>
                        bytes <= PAYLOAD_BYTES && is_inside(at, bytes, width),
                    Body::Atomic { at, width, .. } => is_inside(at, width as usize, width),
                    _ => true,
                });
            }
        }
    }
}
