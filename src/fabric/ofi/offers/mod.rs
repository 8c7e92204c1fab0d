//! Finds out what libfabric offers on this machine, and chooses a provider and a card.

pub(super) mod cards;
pub(super) mod choice;
pub(super) mod library;
pub(super) mod variables;
