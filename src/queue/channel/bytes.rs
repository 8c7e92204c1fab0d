//! A channel's pushes of ops that carry bytes, and the record format of such an op in a backlog.

use super::Channel;
use crate::conveyor::Item;
use crate::error::size;

/// The most bytes that an op can carry: 1 GiB.
pub const MAX_OP_BYTES: usize = 1 << 30;
/// The header of a record: the destination and the item's length. The item follows, which is the op
/// and then its bytes.
const HEADER_BYTES: usize = size_of::<[u32; 2]>();

/// The length of an op's record in a backlog. The op takes about as much of a send buffer.
pub(crate) fn record_bytes(op: &[u8], bytes: &[u8]) -> usize {
    HEADER_BYTES + op.len() + bytes.len()
}

/// Appends the record of an op and its bytes.
pub(crate) fn append(records: &mut Vec<u8>, destination: usize, op: &[u8], bytes: &[u8]) {
    let header = [destination, op.len() + bytes.len()].map(|field| field as u32);
    for part in [bytemuck::bytes_of(&header), op, bytes] {
        records.extend_from_slice(part);
    }
}

/// The destination and the item of the first record, if there is one.
fn first_record(records: &[u8]) -> Option<(usize, &[u8])> {
    let (header, rest) = records.split_at_checked(HEADER_BYTES)?;
    let [destination, length]: [u32; 2] = bytemuck::pod_read_unaligned(header);
    Some((destination as usize, &rest[..length as usize]))
}

/// The message for a byte string that is longer than [`MAX_OP_BYTES`].
pub(crate) fn too_long(bytes: &[u8]) -> String {
    let (length, max) = (bytes.len(), size(MAX_OP_BYTES));
    format!("pushed an op with {length} bytes, and the limit is {max}")
}

impl Channel {
    /// The fast path: writes the op to an open send buffer. False if the caller must use
    /// [`Channel::push_bytes`].
    #[inline]
    #[track_caller]
    pub(crate) fn push_bytes_fast<O: Item>(
        &mut self,
        destination: usize,
        op: O,
        bytes: &[u8],
    ) -> bool {
        self.backlog.is_empty()
            && self.engine.write_elastic(destination, [bytemuck::bytes_of(&op), bytes])
    }

    /// Pushes an op, to the backlog if need be. Reports a misuse if `bytes` is too long.
    #[track_caller]
    pub(crate) fn push_bytes(&mut self, destination: usize, op: &[u8], bytes: &[u8]) {
        if bytes.len() > MAX_OP_BYTES {
            self.engine.runtime().misuse(format_args!("{}", too_long(bytes)));
        }
        self.push_parts(destination, op, bytes);
    }

    #[track_caller]
    fn push_parts(&mut self, destination: usize, op: &[u8], bytes: &[u8]) {
        if !(self.backlog.is_empty() && self.engine.push_elastic(destination, [op, bytes])) {
            self.engine.check_destination(destination);
            let is_large = self.engine.is_large(op.len() + bytes.len());
            append(self.backlog.reserve(record_bytes(op, bytes), is_large), destination, op, bytes);
            self.backlog_ops += 1;
        }
    }

    /// Pushes each record that a worker thread has made.
    pub(crate) fn unpack_bytes(&mut self, mut records: &[u8]) {
        while let Some((destination, item)) = first_record(records) {
            self.push_parts(destination, &[], item);
            records = &records[record_bytes(&[], item)..];
        }
    }

    /// Moves ops from the backlog to the send buffers, until one finds no room.
    pub(crate) fn drain_bytes(&mut self) {
        while let Some((destination, item)) = self.backlog.front().and_then(first_record) {
            let (length, record) = (item.len(), record_bytes(&[], item));
            if self.engine.is_large(length) {
                let take = || self.backlog.remove(record).expect("a large item has its own chunk");
                if !self.engine.push_large(destination, length, take) {
                    return;
                }
            } else if self.engine.push_elastic(destination, [&[], item]) {
                self.backlog.remove(record);
            } else {
                return;
            }
            self.backlog_ops -= 1;
        }
    }
}
