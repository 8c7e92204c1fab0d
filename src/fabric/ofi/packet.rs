//! The registered buffers in which messages are sent and received.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Arc;

use super::sys::fi_context2;
use super::wire::MESSAGE_BYTES;

/// The first packets of a pool carry this PE's operations, and the rest receive messages.
pub(super) const SEND_PACKETS: usize = 320;
pub(super) const PACKETS: usize = SEND_PACKETS + 128;
/// A packet is the provider's scratch space followed by a message.
const PACKET_WORDS: usize = (size_of::<fi_context2>() + MESSAGE_BYTES).div_ceil(8);

/// Zeroed memory that a provider may read and write, and that is reached only through `start`.
/// Clones share the memory, and keep it allocated.
#[derive(Clone)]
pub(super) struct RawBuffer {
    pub start: *mut u64,
    pub bytes: usize,
    _memory: Arc<Vec<u64>>,
}

impl RawBuffer {
    fn new(mut words: Vec<u64>) -> Self {
        Self { start: words.as_mut_ptr(), bytes: size_of_val(&*words), _memory: Arc::new(words) }
    }

    pub fn copy_of(data: &[u8]) -> Self {
        let mut words = vec![0; data.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut words)[..data.len()].copy_from_slice(data);
        Self::new(words)
    }

    /// For a pool: the index of the packet that a completion's context names, if any.
    pub fn packet_index(&self, context: *mut c_void) -> Option<usize> {
        let offset = context.addr().wrapping_sub(self.start.addr());
        (offset < self.bytes).then_some(offset / (PACKET_WORDS * 8))
    }
}

/// The sole handle to one buffer of a pool. An endpoint takes the handle for as long as the
/// provider may use the buffer.
pub(super) struct Packet {
    pool: RawBuffer,
    index: usize,
}

impl Packet {
    /// A new pool, and its packets in order. Its pages take no memory until messages touch them.
    pub fn new_pool() -> (RawBuffer, Vec<Self>) {
        let pool = RawBuffer::new(vec![0; PACKETS * PACKET_WORDS]);
        (pool.clone(), (0..PACKETS).map(|index| Self { pool: pool.clone(), index }).collect())
    }

    pub fn index(&self) -> usize {
        self.index
    }

    /// The provider's scratch space, whose address also names an operation when it completes.
    pub fn context(&self) -> *mut c_void {
        self.pool.start.wrapping_add(self.index * PACKET_WORDS).cast()
    }

    /// The address of the message, which is a multiple of 8.
    pub fn start(&self) -> *mut u8 {
        self.context().wrapping_byte_add(size_of::<fi_context2>()).cast()
    }

    pub fn message(&mut self) -> &mut [u8; MESSAGE_BYTES] {
        // SAFETY: the bytes lie in the pool, which `self` keeps allocated. No other packet covers
        // them, and the provider uses them only while an endpoint holds `self`.
        unsafe { &mut *self.start().cast() }
    }
}
