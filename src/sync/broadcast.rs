//! A channel on which every receiver gets every message.
//!
//! A send never waits. When the channel is full it drops the oldest message, and a receiver that
//! had not read that one is told how many it has missed.
//!
//! ```
//! use fibrant::sync::broadcast::{self, RecvError};
//!
//! let (tx, mut slow) = broadcast::channel(2);
//! for n in 1..=5 {
//!     tx.send(n).unwrap();
//! }
//! assert_eq!(slow.recv(), Err(RecvError::Lagged(3)));
//! assert_eq!(slow.recv(), Ok(4));
//! ```

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::error::Error;
use std::sync::Arc;
use std::task::Poll;
use std::{fmt, io, mem};

#[doc(no_inline)]
pub use super::channel::SendError;
use super::publisher::{Published, Publisher};
use crate::support::Shrink;
use crate::wait::{
    Limit, Object, WaitError, WaitKind, WaitList, WaitListGuard, WaitReason, WaitStrategy, Waiter,
    block, pend, switch_point,
};

static WAIT: WaitKind = WaitKind::new("broadcast", Object::Address);

/// A channel that keeps at most `capacity` messages for its slowest receiver.
///
/// # Panics
/// If `capacity` is zero.
#[track_caller]
pub fn channel<T: Clone>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a broadcast channel needs a capacity of at least one message");
    let slots = VecDeque::with_capacity(capacity.min(16));
    let state = State { slots, first: 0, capacity, senders: 0, receivers: 0 };
    let sender = Sender(Publisher::new(state));
    let receiver = sender.subscribe();
    (sender, receiver)
}

struct State<T> {
    /// The messages that somebody has yet to read.
    slots: VecDeque<Slot<T>>,
    /// The number of the first of them.
    first: u64,
    capacity: usize,
    senders: usize,
    receivers: usize,
}

impl<T> Published for State<T> {
    fn senders(&mut self) -> &mut usize {
        &mut self.senders
    }
}

struct Slot<T> {
    message: Message<T>,
    /// Receivers read in order, so only the first slots can run out of them.
    readers_left: usize,
}

/// A message is cloned outside the lock, so several readers have to share it.
enum Message<T> {
    Sole(T),
    Shared(Arc<T>),
}

impl<T> State<T> {
    fn pop(&mut self) -> Option<Message<T>> {
        let slot = self.slots.pop_front()?;
        self.first += 1;
        self.slots.shrink_if_sparse(0);
        Some(slot.message)
    }

    /// Counts one reader out of the slot at `index`, and gives it the message.
    fn read(&mut self, index: usize) -> Option<Message<T>> {
        let slot = self.slots.get_mut(index)?;
        slot.readers_left -= 1;
        match &slot.message {
            Message::Shared(message) if slot.readers_left > 0 => {
                Some(Message::Shared(Arc::clone(message)))
            }
            // Its last reader has read all before it, so it is the first.
            _ => self.pop(),
        }
    }
}

fn subscribe<T>(shared: &Arc<WaitList<State<T>>>) -> Receiver<T> {
    let mut state = shared.lock();
    state.receivers += 1;
    Receiver { shared: Arc::clone(shared), next: state.first + state.slots.len() as u64 }
}

/// Sends to all receivers. It can be cloned and shared.
pub struct Sender<T>(Publisher<State<T>>);

impl<T> Sender<T> {
    /// Sends `message` without waiting, and says to how many receivers.
    ///
    /// # Errors
    /// If there is none. Later sends succeed once one has subscribed.
    pub fn send(&self, message: T) -> Result<usize, SendError<T>> {
        switch_point();
        let mut state = self.0.lock();
        let readers_left = state.receivers;
        let message = match readers_left {
            0 => return Err(SendError::Closed(message)),
            1 => Message::Sole(message),
            _ => Message::Shared(Arc::new(message)),
        };
        // It is dropped outside the lock.
        let _oldest = if state.slots.len() == state.capacity { state.pop() } else { None };
        state.slots.push_back(Slot { message, readers_left });
        state.notify_all();
        Ok(readers_left)
    }

    /// A new receiver, which gets the messages that are sent from now on.
    pub fn subscribe(&self) -> Receiver<T> {
        switch_point();
        subscribe(&self.0)
    }

    /// How many receivers there are.
    pub fn receiver_count(&self) -> usize {
        switch_point();
        self.0.lock().receivers
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Receives each message that is sent after it subscribed.
pub struct Receiver<T> {
    shared: Arc<WaitList<State<T>>>,
    /// The number of the next message for it.
    next: u64,
}

impl<T: Clone> Receiver<T> {
    /// Waits for the next message.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If it has missed messages; the next call then gives the oldest that is left. Also if all
    /// senders have gone and nothing is left, or the caller is interrupted first.
    pub fn recv(&mut self) -> Result<T, RecvError> {
        let next = Next { shared: &self.shared, next: &mut self.next };
        block(next, Limit::AMBIENT).map_err(RecvError::Interrupted)?
    }

    /// The twin of [`recv`](Self::recv). Dropping it loses no message.
    pub fn recv_async(&mut self) -> impl Future<Output = Result<T, RecvError>> {
        pend(Next { shared: &self.shared, next: &mut self.next })
    }

    /// Takes the next message if it is there.
    pub fn try_recv(&mut self) -> Result<T, TryRecvError> {
        switch_point();
        match take(self.shared.lock(), &mut self.next) {
            Ok(Ok(message)) => Ok(message),
            Ok(Err(RecvError::Lagged(missed))) => Err(TryRecvError::Lagged(missed)),
            Ok(Err(_)) => Err(TryRecvError::Closed),
            Err(_) => Err(TryRecvError::Empty),
        }
    }
}

impl<T> Receiver<T> {
    /// A new receiver, which gets the messages that are sent from now on.
    pub fn resubscribe(&self) -> Self {
        switch_point();
        subscribe(&self.shared)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.receivers -= 1;
        let unread = self.next.saturating_sub(state.first) as usize;
        state.slots.range_mut(unread..).for_each(|slot| slot.readers_left -= 1);
        let unwanted = state.slots.partition_point(|slot| slot.readers_left == 0);
        let unwanted: Vec<_> = (0..unwanted).map(|_| state.pop()).collect();
        drop(state);
        drop(unwanted);
    }
}

type Locked<'a, T> = WaitListGuard<'a, State<T>>;

/// Takes the message numbered `next`, or gives the lock back if it is still to come.
fn take<'a, T: Clone>(
    mut state: Locked<'a, T>,
    next: &mut u64,
) -> Result<Result<T, RecvError>, Locked<'a, T>> {
    let Some(index) = next.checked_sub(state.first) else {
        return Ok(Err(RecvError::Lagged(state.first - mem::replace(next, state.first))));
    };
    let message = match state.read(index as usize) {
        Some(message) => message,
        None if state.senders == 0 => return Ok(Err(RecvError::Closed)),
        None => return Err(state),
    };
    drop(state);
    *next += 1;
    Ok(Ok(match message {
        Message::Sole(message) => message,
        Message::Shared(message) if Arc::strong_count(&message) > 1 => T::clone(&message),
        Message::Shared(message) => Arc::unwrap_or_clone(message),
    }))
}

struct Next<'a, T> {
    shared: &'a WaitList<State<T>>,
    next: &'a mut u64,
}

impl<'a, T: Clone> WaitStrategy<'a> for Next<'a, T> {
    type Output = Result<T, RecvError>;

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Self::Output> {
        take(self.shared.lock(), self.next).map_or_else(
            |mut state| {
                state.enqueue(waiter);
                Poll::Pending
            },
            Poll::Ready,
        )
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WAIT.of(self.shared))
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("receivers", &self.receiver_count()).finish()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("next", &self.next).finish()
    }
}

/// Why no message was received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecvError {
    /// All senders have gone, and nothing is left.
    Closed,
    /// The receiver was too slow, and has missed this many messages.
    Lagged(u64),
    /// The wait was interrupted, and took nothing.
    Interrupted(WaitError),
}

impl fmt::Display for RecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str("the channel is closed"),
            Self::Lagged(missed) => write!(f, "the receiver has missed {missed} messages"),
            Self::Interrupted(error) => fmt::Display::fmt(error, f),
        }
    }
}

impl Error for RecvError {}

/// A closed channel is `UnexpectedEof`.
impl From<RecvError> for io::Error {
    fn from(error: RecvError) -> Self {
        match error {
            RecvError::Closed => Self::new(io::ErrorKind::UnexpectedEof, error),
            RecvError::Lagged(_) => Self::other(error),
            RecvError::Interrupted(interruption) => interruption.into(),
        }
    }
}

/// Why no message could be received at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// There is none yet.
    Empty,
    /// All senders have gone, and nothing is left.
    Closed,
    /// The receiver was too slow, and has missed this many messages.
    Lagged(u64),
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Empty => f.write_str("the channel is empty"),
            Self::Closed => fmt::Display::fmt(&RecvError::Closed, f),
            Self::Lagged(missed) => fmt::Display::fmt(&RecvError::Lagged(missed), f),
        }
    }
}

impl Error for TryRecvError {}
