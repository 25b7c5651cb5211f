//! The stream of a listener's connections.

#![forbid(unsafe_code)]

use std::{fmt, io};

use super::TcpStream;
use crate::io::Pauses;
use crate::support::warn;
use crate::time::sleep;
use crate::wait::WaitError;

/// A listener's connections, from [`TcpListener::incoming`](super::TcpListener::incoming) or
/// [`UnixListener::incoming`](super::UnixListener::incoming).
///
/// A server can stop at the first error that this yields. It skips connections that failed before
/// they were accepted. When descriptors or buffers run out it pauses and tries again, and the
/// connections wait in the listener's queue. An interruption is yielded once, and ends it.
#[must_use = "iterators do nothing unless they are consumed"]
pub struct Incoming<'a, S = TcpStream> {
    listener: Option<&'a dyn Listener<S>>,
    has_warned: bool,
}

pub(super) trait Listener<S>: fmt::Debug + Sync {
    fn accept_stream(&self) -> io::Result<S>;
}

impl<'a, S> Incoming<'a, S> {
    pub(super) fn new(listener: &'a dyn Listener<S>) -> Self {
        Self { listener: Some(listener), has_warned: false }
    }
}

impl<S> Iterator for Incoming<'_, S> {
    type Item = io::Result<S>;

    fn next(&mut self) -> Option<io::Result<S>> {
        let listener = self.listener?;
        let mut pauses = Pauses::new();
        let error = loop {
            let error = match listener.accept_stream() {
                Ok(stream) => return Some(Ok(stream)),
                Err(error) => error,
            };
            match error.raw_os_error() {
                // Linux reports a new connection's own network errors from `accept`.
                Some(
                    libc::ECONNABORTED
                    | libc::ECONNRESET
                    | libc::EPROTO
                    | libc::ENOPROTOOPT
                    | libc::ENETDOWN
                    | libc::ENETUNREACH
                    | libc::EHOSTDOWN
                    | libc::EHOSTUNREACH
                    | libc::ETIMEDOUT,
                ) => {}
                Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM | libc::ENOSPC) => {
                    if !std::mem::replace(&mut self.has_warned, true) {
                        warn(format_args!("{listener:?} has to pause accepting: {error}"));
                    }
                    if let Err(interruption) = sleep(pauses.next()) {
                        break interruption.into();
                    }
                }
                _ => break error,
            }
        };
        if WaitError::from_io(&error).is_some() {
            self.listener = None;
        }
        Some(Err(error))
    }
}

impl<S> std::iter::FusedIterator for Incoming<'_, S> {}

impl<S> fmt::Debug for Incoming<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Incoming").field(&self.listener).finish()
    }
}
