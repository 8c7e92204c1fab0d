//! Carries the containers' encoded keys and values, on a queue.
//!
//! A *field* is one encoded value behind its length. The fields for one PE are gathered into a *chunk*,
//! which is one op. So a handler sees many keys at once, and can prefetch their places.

use std::any::type_name;
use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};
use serde::Serialize;

use crate::encoding::{copy_short, decode, encode, with_encoding};
use crate::fabric::large_vec;
use crate::queue::{BytesOp, Options, Outbox, WithBytes};
use crate::rma::{Call, Team, type_fingerprint};
use crate::{Data, Error, Queue, Result};

/// A chunk is sent once it has this many bytes, or a quarter of a buffer if that is less.
const CHUNK_BYTES: usize = 8 << 10;
/// All chunks are sent once they have this many bytes together.
const MOST_HELD_BYTES: usize = 1 << 20;
/// Stands for a length that follows in four bytes.
const LONG: u8 = u8::MAX;

#[inline(always)]
pub(super) fn append_fields<const N: usize>(chunk: &mut Vec<u8>, fields: [&[u8]; N]) {
    const SHORT_BYTES: usize = 48;
    let (start, bytes) = (chunk.len(), fields.iter().map(|field| 1 + field.len()).sum::<usize>());
    if bytes > SHORT_BYTES {
        return fields.into_iter().for_each(|field| append_long_field(chunk, field));
    }
    // Growing once by a fixed size costs less than growing for each part.
    chunk.extend_from_slice(&[0; SHORT_BYTES]);
    let mut rest = &mut chunk[start..];
    for field in fields {
        rest[0] = field.len() as u8;
        copy_short(&mut rest[1..], field);
        rest = &mut rest[1 + field.len()..];
    }
    chunk.truncate(start + bytes);
}

fn append_long_field(chunk: &mut Vec<u8>, field: &[u8]) {
    if field.len() < LONG.into() {
        chunk.push(field.len() as u8);
    } else {
        chunk.push(LONG);
        chunk.extend((field.len() as u32).to_le_bytes());
    }
    chunk.extend_from_slice(field);
}

/// The fields of a chunk.
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = match self.0.split_first()? {
            (&LONG, rest) => {
                rest.split_first_chunk().map(|(it, rest)| (u32::from_le_bytes(*it), rest))?
            }
            (&length, rest) => (length.into(), rest),
        };
        let field;
        (field, self.0) = rest.split_at(length as usize);
        Some(field)
    }
}

/// Takes the replies to the fields of one chunk, in order.
pub(crate) struct Replies<'a, 'b> {
    out: &'a mut Outbox<'b, WithBytes<Reply>>,
    asker: usize,
    own_rank: usize,
    chunk_bytes: usize,
    chunk: Vec<u8>,
    field: Vec<u8>,
}

impl Replies<'_, '_> {
    #[inline]
    pub fn push(&mut self, reply: &impl Serialize) -> Result<()> {
        with_encoding(reply, &mut self.field, |field| append_fields(&mut self.chunk, [field]))?;
        if self.chunk.len() >= self.chunk_bytes {
            self.flush();
        }
        Ok(())
    }

    fn flush(&mut self) {
        if !self.chunk.is_empty() {
            self.out.push_bytes(self.asker, Reply(self.own_rank), &self.chunk);
            self.chunk.clear();
        }
    }
}

/// Handles a chunk from the PE with this rank.
pub(super) type OnChunk<'a> = dyn FnMut(usize, Fields<'_>, &mut Replies<'_, '_>) -> Result<()> + 'a;
type OnReply<'a> = dyn FnMut(usize, Fields<'_>) -> Result<()> + 'a;

struct Handlers<'a> {
    on_chunk: &'a mut OnChunk<'a>,
    on_reply: &'a mut OnReply<'a>,
    own_rank: usize,
    chunk_bytes: usize,
    error: &'a mut Option<Error>,
}

/// These two ops have their sender's rank.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Chunk(usize);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Reply(usize);

impl BytesOp for Chunk {
    type State<'a> = Handlers<'a>;
    type Sends = WithBytes<Reply>;

    fn apply(self, bytes: &[u8], handlers: &mut Handlers<'_>, out: &mut Outbox<'_, Self::Sends>) {
        let (&mut Handlers { own_rank, chunk_bytes, .. }, chunk, field) =
            (&mut *handlers, Vec::new(), Vec::new());
        let mut replies = Replies { out, asker: self.0, own_rank, chunk_bytes, chunk, field };
        // After an error, replies would no longer match their requests.
        if handlers.error.is_none() {
            *handlers.error = (handlers.on_chunk)(self.0, Fields(bytes), &mut replies).err();
            replies.flush();
        }
    }
}

impl BytesOp for Reply {
    type State<'a> = Handlers<'a>;
    type Sends = ();

    fn apply(self, bytes: &[u8], handlers: &mut Handlers<'_>, _: &mut Outbox<'_, ()>) {
        if handlers.error.is_none() {
            *handlers.error = (handlers.on_reply)(self.0, Fields(bytes)).err();
        }
    }
}

pub(crate) struct Stream<'team> {
    pub team: &'team Team,
    queue: Queue<'team, (WithBytes<Chunk>, WithBytes<Reply>)>,
    /// The unsent chunk for each rank.
    chunks: Vec<Vec<u8>>,
    chunk_bytes: usize,
    held_bytes: usize,
    /// Whether the queue has been pushed to since the last `finish`.
    is_open: bool,
    /// This PE's first error since the last `finish`.
    error: Option<Error>,
}

/// Collective: fails unless all members name the same type.
pub(super) fn agree_on_type<T>(team: &Team, what: &str) -> Result<()> {
    let text = format_args!(" {}", type_name::<T>());
    team.sync_on(&Call { what, arguments: &type_fingerprint::<T>(), text })
}

impl<'team> Stream<'team> {
    /// Collective. All members must name the same type `T`. Messages call the stream `name`.
    pub fn new<T>(team: &'team Team, name: &'static str) -> Result<Self> {
        agree_on_type::<T>(team, "makes a")?;
        let queue = Queue::with_options(team, Options::new().name(name))?;
        let (chunks, chunk_bytes) =
            (vec![Vec::new(); team.size()], CHUNK_BYTES.min(queue.shape().buffer_bytes / 4));
        Ok(Self { team, queue, chunks, chunk_bytes, held_bytes: 0, is_open: false, error: None })
    }

    /// Keeps an error for the next [`Stream::finish`].
    #[inline]
    pub fn check<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| _ = self.error.get_or_insert(error)).ok()
    }

    /// Sends fields to a rank. Meanwhile, `on_chunk` may get chunks that have come to this PE.
    #[inline(always)]
    pub fn push<const N: usize>(
        &mut self,
        rank: usize,
        fields: [&[u8]; N],
        on_chunk: &mut OnChunk<'_>,
    ) {
        if self.append(rank, fields) {
            self.send(Some(rank), on_chunk, &mut |_, _| Ok(()));
        }
    }

    /// Collective: completes all pushes, and returns the first error of any PE.
    pub fn finish(&mut self, on_chunk: &mut OnChunk<'_>) -> Result<()> {
        self.complete(on_chunk, &mut |_, _| Ok(()))
    }

    /// Gives `on_chunk` the chunks that have come, and does not wait.
    pub fn serve(&mut self, on_chunk: &mut OnChunk<'_>) {
        self.with_queue(on_chunk, &mut |_, _| Ok(()), |queue, _, handlers| {
            queue.progress(handlers)
        });
    }

    /// Collective: discards what is in flight, as [`Queue::reset`] does.
    pub fn reset(&mut self) -> Result<()> {
        self.chunks.fill(Vec::new());
        self.with_queue(&mut |_, _, _| Ok(()), &mut |_, _| Ok(()), |queue, _, handlers| {
            queue.reset(handlers)
        })?;
        (self.held_bytes, self.is_open, self.error) = (0, false, None);
        Ok(())
    }

    /// Collective: gets a reply to each request, in order. Nothing may be in flight.
    ///
    /// `address` encodes a request, and returns its rank. On that rank, `serve` pushes one reply for each field.
    pub fn ask<Q, R: Data>(
        &mut self,
        requests: impl IntoIterator<Item = Q>,
        mut address: impl FnMut(Q, &mut Vec<u8>) -> Result<usize>,
        mut serve: impl FnMut(Fields<'_>, &mut Replies<'_, '_>) -> Result<()>,
    ) -> Result<Vec<R>> {
        // Each rank replies in the order of its requests, so the ranks alone give the order of all replies.
        let mut received = Vec::from_iter(self.chunks.iter().map(|_| VecDeque::new()));
        let on_reply = &mut |rank: usize, mut fields: Fields<'_>| {
            fields.try_for_each(|field| decode(field).map(|reply| received[rank].push_back(reply)))
        };
        let on_chunk: &mut OnChunk<'_> = &mut |_, fields, replies| serve(fields, replies);
        let (mut ranks, mut field) = (Vec::new(), Vec::new());
        for request in requests {
            let Some(rank) = self.check(address(request, &mut field)) else { break };
            ranks.push(rank as u32);
            if self.append(rank, [&field]) {
                self.send(Some(rank), on_chunk, on_reply);
            }
        }
        self.complete(on_chunk, on_reply)?;
        let next =
            |rank: u32| received[rank as usize].pop_front().expect("each request has its reply");
        let mut replies = large_vec(ranks.len());
        replies.extend(ranks.into_iter().map(next));
        Ok(replies)
    }

    /// Collective: [`Stream::ask`] for the value at each `(rank, offset)`. On that rank, `serve` pushes one reply
    /// for the offset.
    pub fn fetch<R: Data>(
        &mut self,
        places: impl IntoIterator<Item = Result<(usize, usize)>>,
        mut serve: impl FnMut(usize, &mut Replies<'_, '_>) -> Result<()>,
    ) -> Result<Vec<R>> {
        let address = |place: Result<(usize, usize)>, bytes: &mut Vec<u8>| {
            let (rank, offset) = place?;
            encode(&offset, bytes).map(|()| rank)
        };
        self.ask(places, address, |mut offsets, replies| {
            offsets.try_for_each(|offset| serve(decode(offset)?, replies))
        })
    }

    /// Returns whether it is time to send.
    #[inline(always)]
    fn append<const N: usize>(&mut self, rank: usize, fields: [&[u8]; N]) -> bool {
        let chunk = &mut self.chunks[rank];
        self.held_bytes -= chunk.len();
        append_fields(chunk, fields);
        self.held_bytes += chunk.len();
        // The first chunk goes at once, so that the queue can report a container that is dropped unread.
        chunk.len() >= self.chunk_bytes || self.held_bytes >= MOST_HELD_BYTES || !self.is_open
    }

    /// Sends the chunk for one rank; or all chunks, if there is no rank or they are too many bytes.
    #[inline(never)]
    fn send(
        &mut self,
        rank: Option<usize>,
        on_chunk: &mut OnChunk<'_>,
        on_reply: &mut OnReply<'_>,
    ) {
        let only = rank.filter(|_| self.held_bytes < MOST_HELD_BYTES);
        self.held_bytes = only.map_or(0, |rank| self.held_bytes - self.chunks[rank].len());
        self.is_open = true;
        self.with_queue(on_chunk, on_reply, |queue, chunks, handlers| {
            for rank in only.map_or(0..chunks.len(), |rank| rank..rank + 1) {
                if !chunks[rank].is_empty() {
                    queue.push_bytes(handlers, rank, Chunk(handlers.own_rank), &chunks[rank]);
                    chunks[rank].clear();
                    chunks[rank].shrink_to(if only.is_some() {
                        2 * handlers.chunk_bytes
                    } else {
                        0
                    });
                }
            }
        });
    }

    fn complete(&mut self, on_chunk: &mut OnChunk<'_>, on_reply: &mut OnReply<'_>) -> Result<()> {
        self.send(None, on_chunk, on_reply);
        self.is_open = false;
        self.with_queue(on_chunk, on_reply, |queue, _, handlers| queue.finish(handlers))?;
        self.team.agree(self.error.take().map_or(Ok(()), Err))
    }

    fn with_queue<T>(
        &mut self,
        on_chunk: &mut OnChunk<'_>,
        on_reply: &mut OnReply<'_>,
        body: impl FnOnce(
            &mut Queue<'team, (WithBytes<Chunk>, WithBytes<Reply>)>,
            &mut [Vec<u8>],
            &mut Handlers<'_>,
        ) -> T,
    ) -> T {
        let (own_rank, chunk_bytes, error) = (self.team.rank(), self.chunk_bytes, &mut self.error);
        body(
            &mut self.queue,
            &mut self.chunks,
            &mut Handlers { on_chunk, on_reply, own_rank, chunk_bytes, error },
        )
    }
}

/// Collective: sends each `(rank, item)`, and gives `receive` each item that arrives, with its origin. The
/// items from one origin arrive in order.
pub(crate) fn exchange<T: Data>(
    team: &Team,
    items: impl IntoIterator<Item = (usize, impl std::borrow::Borrow<T>)>,
    mut receive: impl FnMut(usize, T),
) -> Result<()> {
    let (mut stream, mut field) = (Stream::new::<Vec<T>>(team, "exchange")?, Vec::new());
    let on_chunk: &mut OnChunk<'_> = &mut |origin, mut fields, _| {
        fields.try_for_each(|field| decode(field).map(|item| receive(origin, item)))
    };
    for (rank, item) in items {
        if stream.check(encode(item.borrow(), &mut field)).is_some() {
            stream.push(rank, [&field], on_chunk);
        }
    }
    stream.finish(on_chunk)
}

/// Collective: as [`exchange`], but returns the items in order of origin.
pub(super) fn exchange_in_order<T: Data>(
    team: &Team,
    items: impl IntoIterator<Item = (usize, T)>,
) -> Result<Vec<T>> {
    let (mut parts, mut own) = (Vec::from_iter((0..team.size()).map(|_| Vec::new())), Vec::new());
    let remote = items.into_iter().filter_map(|(rank, item)| match rank == team.rank() {
        true => {
            own.push(item);
            None
        }
        false => Some((rank, item)),
    });
    exchange(team, remote, |origin, item| parts[origin].push(item))?;
    parts[team.rank()] = own;
    let mut all = Vec::with_capacity(parts.iter().map(Vec::len).sum());
    parts.into_iter().for_each(|part| all.extend(part));
    Ok(all)
}
