//! Queues with any number of senders and receivers.
//!
//! Each message goes to one receiver, and each sender's messages arrive in order. A running task
//! may overtake those who wait, but never for long: no sender or receiver is starved. The channel
//! closes when either side's last handle is dropped; receivers still get what was sent before that.
//!
//! ```
//! use fibrant::sync::channel;
//!
//! let (tx, rx) = channel::bounded(2);
//! fibrant::spawn(move || (1..=4).try_for_each(|n| tx.send(n)));
//! assert_eq!(rx.iter().sum::<Result<u32, _>>(), Ok(10));
//! ```

#![forbid(unsafe_code)]

mod error;
mod receiver;
mod sender;
mod shared;

use std::sync::Arc;

pub use error::{RecvError, SendError, TryRecvError, TrySendError};
pub use receiver::{IntoIter, Iter, Receiver};
pub use sender::{Permit, Sender};
use shared::Shared;

/// A channel that holds at most `capacity` messages. With 0 it is a rendezvous: a send returns
/// only once a receiver has taken the message.
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(Shared::new(capacity));
    (Sender(Arc::clone(&shared), capacity), Receiver(shared))
}

/// A channel whose sends never wait for room.
pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    bounded(shared::UNBOUNDED)
}
