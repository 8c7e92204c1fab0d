//! What a program tells its tools.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use super::Key;

/// What a control message carries.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Nothing.
    None,
    /// A whole number.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// Text.
    Text(String),
    /// Whatever the key's namespace says.
    Bytes(Vec<u8>),
}

/// A control message. A tool that wants to deal with it later keeps a clone, and lets go of it by
/// dropping that.
#[derive(Clone, Debug)]
pub struct Message(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    key: Key,
    value: Value,
    /// Nothing is sent on it: its receiver learns when it is dropped.
    _receipt_sender: Option<Sender<()>>,
}

impl Message {
    pub(super) fn new(key: Key, value: Value) -> Self {
        Self(Arc::new(Contents { key, value, _receipt_sender: None }))
    }

    pub(super) fn with_receipt(key: Key, value: Value) -> (Self, Receipt) {
        let (sender, receipt) = mpsc::channel();
        (Self(Arc::new(Contents { key, value, _receipt_sender: Some(sender) })), Receipt(receipt))
    }

    /// What it is about.
    pub fn key(&self) -> Key {
        self.0.key
    }

    /// What it carries.
    pub fn value(&self) -> &Value {
        &self.0.value
    }
}

/// What a tool does with a message that it has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flow {
    /// The next tool that is addressed gets it.
    Pass,
    /// No other tool does.
    Swallow,
}

/// Tells when every tool has let go of a message from [`Tools::post`](super::Tools::post).
#[derive(Debug)]
pub struct Receipt(Receiver<()>);

impl Receipt {
    /// Whether they have.
    pub fn is_complete(&self) -> bool {
        self.wait(Duration::ZERO)
    }

    /// Waits up to this long until they have, and says whether they did.
    pub fn wait(&self, most: Duration) -> bool {
        self.0.recv_timeout(most) == Err(RecvTimeoutError::Disconnected)
    }
}
