//! Items of any size, in pieces that fit a buffer. A piece of the greatest length says that its item
//! goes on in the next from that PE.

use std::collections::HashMap;

use windrow::raw::Untyped;

use super::Aligned;

#[derive(Default)]
pub struct Elastic {
    pub bound: usize,
    /// The rest of an item that has been taken from the program: its target, and from where on it is
    /// still to be sent.
    unsent: Option<(usize, Vec<u8>, usize)>,
    /// By source, the start of an item.
    partial: HashMap<usize, Vec<u8>>,
    /// The source and size of the last pulled item, while it can be put back.
    last: Option<(usize, usize)>,
    pub is_unpulled: bool,
    /// Has that item until the program has taken it, so that the one before stays where it is.
    staged: Aligned,
    is_staged: bool,
    /// The engine is told only once all is sent.
    pub is_done: bool,
}

/// Pushes pieces, and returns how many bytes have gone, unless that is all.
fn push_pieces(engine: &mut Untyped, pe: usize, item: &[u8]) -> Option<usize> {
    let most = engine.most_piece_bytes();
    (0..=item.len())
        .step_by(most)
        .find(|&at| !engine.push_piece(pe, &item[at..item.len().min(at + most)]))
}

impl Elastic {
    pub fn new(bound: usize) -> Self {
        Self { bound, ..Self::default() }
    }

    pub fn begin(&mut self) {
        *self = Self::new(self.bound);
    }

    /// Whether nothing is left unsent.
    fn send_rest(&mut self, engine: &mut Untyped) -> bool {
        if let Some((pe, rest, start)) = self.unsent.take() {
            self.unsent =
                push_pieces(engine, pe, &rest[start..]).map(|sent| (pe, rest, start + sent));
        }
        self.unsent.is_none()
    }

    pub fn push(&mut self, engine: &mut Untyped, pe: usize, item: &[u8]) -> bool {
        if !self.send_rest(engine) {
            return false;
        }
        match push_pieces(engine, pe, item) {
            Some(0) => return false,
            Some(sent) => self.unsent = Some((pe, item[sent..].to_vec(), 0)),
            None => {}
        }
        true
    }

    /// Puts the item that [`Elastic::peek`] has found into `held`.
    pub fn take(&mut self, held: &mut Aligned) {
        self.is_unpulled = false;
        if std::mem::take(&mut self.is_staged) {
            std::mem::swap(held, &mut self.staged);
        }
    }

    /// The source and size of the next item.
    pub fn peek(&mut self, engine: &mut Untyped) -> Option<(usize, usize)> {
        if self.is_unpulled {
            return self.last;
        }
        let most = engine.most_piece_bytes();
        self.last = None;
        while self.last.is_none() {
            let (from, piece) = engine.pull_piece()?;
            if piece.len() == most {
                self.partial.entry(from).or_default().extend_from_slice(piece);
                continue;
            }
            let mut start = self.partial.remove(&from);
            start.iter_mut().for_each(|start| start.extend_from_slice(piece));
            let item = start.as_deref().unwrap_or(piece);
            self.staged.keep(item);
            (self.last, self.is_staged, self.is_unpulled) = (Some((from, item.len())), true, true);
        }
        self.last
    }

    pub fn unpull(&mut self) -> bool {
        self.last.is_some() && !std::mem::replace(&mut self.is_unpulled, true)
    }

    /// Returns whether the session goes on.
    pub fn advance(&mut self, engine: &mut Untyped, done: bool) -> bool {
        self.is_done = done;
        self.last.take_if(|_| !self.is_unpulled);
        let is_sent = self.send_rest(engine);
        engine.advance(done && is_sent) | self.is_unpulled
    }
}
