//! One PE's part in one hop: a sender, a receiver, and the relay that joins the receiver of one hop
//! to the sender of the next.

mod receiver;
mod relay;
mod replies;
mod sender;

pub(super) use receiver::HopReceiver;
pub(crate) use receiver::ReceiveBuffer;
pub(super) use relay::Relay;
pub(super) use sender::HopSender;
