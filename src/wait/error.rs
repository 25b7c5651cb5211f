//! How an interrupted wait is reported.

#![forbid(unsafe_code)]

use std::error::Error;
use std::{fmt, io};

/// Why a wait was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaitError {
    /// The task is cancelled. [`task::cancel_reason`](crate::task::cancel_reason) says why.
    Cancelled,
    /// A deadline has come.
    TimedOut,
}

impl WaitError {
    /// The interruption that caused `error`, if one did.
    ///
    /// ```
    /// use std::io;
    /// use fibrant::WaitError;
    ///
    /// let error = io::Error::from(WaitError::Cancelled);
    /// assert_eq!(WaitError::from_io(&error), Some(WaitError::Cancelled));
    /// assert_eq!(WaitError::from_io(&io::ErrorKind::TimedOut.into()), None);
    /// ```
    pub fn from_io(error: &io::Error) -> Option<Self> {
        let inner = error.get_ref()?;
        inner.downcast_ref().copied().or_else(|| Self::from_io(inner.downcast_ref()?))
    }
}

impl fmt::Display for WaitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancelled => "the task was cancelled",
            Self::TimedOut => "the wait timed out",
        })
    }
}

impl Error for WaitError {}

/// Gives `TimedOut` or `Other`. Never `Interrupted` or `WouldBlock`, which callers would retry.
impl From<WaitError> for io::Error {
    fn from(error: WaitError) -> Self {
        let kind = match error {
            WaitError::Cancelled => io::ErrorKind::Other,
            WaitError::TimedOut => io::ErrorKind::TimedOut,
        };
        Self::new(kind, error)
    }
}
