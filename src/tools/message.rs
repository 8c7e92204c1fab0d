//! Control messages, which a program sends to its tools.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use super::Key;

/// The payload of a control message.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No payload.
    None,
    /// A whole number.
    Integer(i64),
    /// A floating-point number.
    Float(f64),
    /// Text.
    Text(String),
    /// Bytes, in a format that the key's namespace defines.
    Bytes(Vec<u8>),
}

/// A control message. To handle a message later, a tool keeps a clone, and drops the clone when it
/// is done.
#[derive(Clone, Debug)]
pub struct Message(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    key: Key,
    value: Value,
    /// Never used to send. Dropping it disconnects the channel, which completes the [`Receipt`].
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

    /// The message's subject.
    pub fn key(&self) -> Key {
        self.0.key
    }

    /// The message's payload.
    pub fn value(&self) -> &Value {
        &self.0.value
    }
}

/// Whether a message goes on down the stack after a tool has seen it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flow {
    /// The message goes on to the next tool that it is addressed to.
    Pass,
    /// No later tool gets the message.
    Swallow,
}

/// Tells when every tool has dropped a message that was sent by
/// [`Tools::post`](super::Tools::post).
#[derive(Debug)]
pub struct Receipt(Receiver<()>);

impl Receipt {
    /// Whether every tool has dropped the message.
    pub fn is_complete(&self) -> bool {
        self.wait(Duration::ZERO)
    }

    /// Waits for at most `most` until every tool has dropped the message. Returns false on a
    /// timeout.
    pub fn wait(&self, most: Duration) -> bool {
        self.0.recv_timeout(most) == Err(RecvTimeoutError::Disconnected)
    }
}
