//! Why a message was not sent or received.

use std::error::Error;
use std::{fmt, io};

use crate::wait::WaitError;

const CLOSED: &str = "the channel is closed";

/// Why a message was not sent. It holds the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendError<T> {
    /// The channel is closed.
    Closed(T),
    /// The wait for room was interrupted.
    Interrupted(T, WaitError),
}

impl<T> SendError<T> {
    /// The message that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Closed(message) | Self::Interrupted(message, _)) = self;
        message
    }

    /// Whether the channel is closed.
    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Closed(_))
    }

    /// What interrupted the wait, if something did.
    pub fn interruption(&self) -> Option<WaitError> {
        match self {
            Self::Closed(_) => None,
            Self::Interrupted(_, error) => Some(*error),
        }
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed(_) => f.write_str("Closed(..)"),
            Self::Interrupted(_, error) => write!(f, "Interrupted(.., {error:?})"),
        }
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed(_) => f.write_str(CLOSED),
            Self::Interrupted(_, error) => fmt::Display::fmt(error, f),
        }
    }
}

impl<T> Error for SendError<T> {}

/// A closed channel is `BrokenPipe`.
impl<T> From<SendError<T>> for io::Error {
    fn from(error: SendError<T>) -> Self {
        let closed = || Self::new(io::ErrorKind::BrokenPipe, CLOSED);
        error.interruption().map_or_else(closed, Self::from)
    }
}

/// Why a message could not be sent at once. It holds the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrySendError<T> {
    /// There is no room. For a rendezvous: no receiver is waiting.
    Full(T),
    /// The channel is closed.
    Closed(T),
}

impl<T> TrySendError<T> {
    /// The message that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Full(message) | Self::Closed(message)) = self;
        message
    }
}

impl<T> fmt::Debug for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Full(_)) { "Full(..)" } else { "Closed(..)" })
    }
}

impl<T> fmt::Display for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Full(_)) { "the channel is full" } else { CLOSED })
    }
}

impl<T> Error for TrySendError<T> {}

/// Why no message was received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecvError {
    /// The channel is closed, and has nothing left.
    Closed,
    /// The wait was interrupted, and took nothing.
    Interrupted(WaitError),
}

impl RecvError {
    /// Whether the channel is closed.
    pub fn is_closed(&self) -> bool {
        *self == Self::Closed
    }

    /// What interrupted the wait, if something did.
    pub fn interruption(&self) -> Option<WaitError> {
        match self {
            Self::Closed => None,
            Self::Interrupted(error) => Some(*error),
        }
    }
}

impl From<WaitError> for RecvError {
    fn from(error: WaitError) -> Self {
        Self::Interrupted(error)
    }
}

impl fmt::Display for RecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str(CLOSED),
            Self::Interrupted(error) => fmt::Display::fmt(error, f),
        }
    }
}

impl Error for RecvError {}

/// A closed channel is `UnexpectedEof`.
impl From<RecvError> for io::Error {
    fn from(error: RecvError) -> Self {
        let closed = || Self::new(io::ErrorKind::UnexpectedEof, error);
        error.interruption().map_or_else(closed, Self::from)
    }
}

/// Why no message could be received at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// There is none yet.
    Empty,
    /// The channel is closed, and has nothing left.
    Closed,
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Empty { "the channel is empty" } else { CLOSED })
    }
}

impl Error for TryRecvError {}
