//! A program that has started its own processes, and lends its all-gather.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Kind, Launcher, failure};
use crate::Result;
use crate::fabric::launch::abort::{AbortHandle, Exit};

pub(crate) struct Host<F> {
    rank: usize,
    size: usize,
    all_gather: RefCell<F>,
    /// From the last `share`, in order of rank.
    cards: RefCell<Vec<u8>>,
    exit: Arc<Exit>,
}

impl<F: FnMut(&[u8], &mut [u8]) -> Result<()>> Host<F> {
    pub fn new(rank: usize, size: usize, all_gather: F) -> Result<Self> {
        if rank >= size {
            return Err(failure(format!("rank {rank} is out of range in a job of {size}")));
        }
        let exit = Arc::new(Exit::new(rank, true, |_| {}));
        Ok(Self {
            rank,
            size,
            all_gather: RefCell::new(all_gather),
            cards: RefCell::default(),
            exit,
        })
    }
}

impl<F: FnMut(&[u8], &mut [u8]) -> Result<()>> Launcher for Host<F> {
    fn kind(&self) -> Kind {
        Kind::Host
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn abort_handle(&self) -> AbortHandle {
        AbortHandle::Process(self.exit.clone())
    }

    fn share(&self, card: &[u8]) -> Result<()> {
        // An all-gather of nothing need not wait for anyone.
        let (card, mut cards) =
            (if card.is_empty() { &[0] } else { card }, self.cards.borrow_mut());
        cards.resize(card.len() * self.size, 0);
        (self.all_gather.borrow_mut())(card, &mut cards)?;
        let is_in_place = cards[self.rank * card.len()..].starts_with(card);
        is_in_place
            .then_some(())
            .ok_or_else(|| failure("the all-gather did not put this PE's bytes at its rank"))
    }

    fn read(&self, rank: usize, into: &mut [u8]) -> Result<()> {
        into.copy_from_slice(&self.cards.borrow()[rank * into.len()..][..into.len()]);
        Ok(())
    }
}
