//! Waiting for what the kernel has no event for, by trying again.

#![forbid(unsafe_code)]

use std::io;
use std::time::Duration;

use crate::time::sleep_async;

/// Pauses that double, from short enough to go unnoticed to long enough to cost nothing.
pub(crate) struct Pauses(Duration);

impl Pauses {
    const LONGEST: Duration = Duration::from_millis(50);

    pub(crate) fn new() -> Self {
        Self(Duration::from_micros(50))
    }

    pub(crate) fn next(&mut self) -> Duration {
        self.0 = (2 * self.0).min(Self::LONGEST);
        self.0
    }
}

/// Repeats `attempt` for as long as it would block.
pub(crate) async fn retry<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut pauses = Pauses::new();
    loop {
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result,
        }
        sleep_async(pauses.next()).await;
    }
}
