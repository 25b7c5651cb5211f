//! Joining two connections, as a proxy does.

#![forbid(unsafe_code)]

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::select::try_both;
use crate::time::Sleep;
use crate::time::timeout_at;
use crate::wait::{Deadline, coarse_now, fresh_now, wait_own};

/// A buffer grows as reads fill it, so that a quiet connection is small and a busy one is fast.
const FIRST_BUFFER: usize = 2 << 10;
const LARGEST_BUFFER: usize = 64 << 10;

/// A buffer that no read has filled for this long starts again from the first size.
const BUFFER_AGE: Duration = Duration::from_secs(1);

/// A connection that can be read and written at once, and whose writing side can be closed.
pub trait Duplex: Sync {
    /// Whether dropping a pending [`read_some`](Self::read_some) loses nothing. If so, a connection
    /// that has fallen quiet gives its buffer back without waiting for the next read to end.
    const READ_CAN_BE_DROPPED: bool = false;

    /// Reads once. Zero means that the other end has finished writing.
    fn read_some(&self, buf: &mut [u8]) -> impl Future<Output = io::Result<usize>> + Send;

    /// Writes once.
    fn write_some(&self, buf: &[u8]) -> impl Future<Output = io::Result<usize>> + Send;

    /// Tells the other end that nothing more will be written.
    fn close_write(&self) -> io::Result<()>;
}

/// Copies from `a` to `b` and from `b` to `a` until both have ended, and gives the two counts of
/// bytes in that order. When one ends, the other's writing side is closed, and the opposite
/// direction goes on.
///
/// It [takes](crate#interruption), so an interrupted caller fails at once.
///
/// # Errors
/// The first error in either direction, or an interruption. `TimedOut` if no byte has moved either
/// way for `idle_limit`, which also covers a peer that has stopped reading. What had been read and
/// not yet written is then lost.
///
/// ```
/// use std::io::{self, Write};
/// use std::net::Shutdown;
/// use fibrant::net::UnixStream;
///
/// let ((mut client, front), (back, server)) = (UnixStream::pair()?, UnixStream::pair()?);
/// let proxy = fibrant::spawn(move || fibrant::io::copy_bidirectional(&front, &back, None));
/// fibrant::spawn(move || io::copy(&mut &server, &mut &server));
///
/// client.write_all(b"echo")?;
/// client.shutdown(Shutdown::Write)?;
/// assert_eq!(io::read_to_string(client)?, "echo");
/// assert_eq!(proxy.join().unwrap()?, (4, 4));
/// # std::io::Result::Ok(())
/// ```
pub fn copy_bidirectional(
    a: &impl Duplex,
    b: &impl Duplex,
    idle_limit: Option<Duration>,
) -> io::Result<(u64, u64)> {
    wait_own(copy_bidirectional_async(a, b, idle_limit))?
}

/// The twin of [`copy_bidirectional`]. Dropping it loses what had been read and not yet written.
pub async fn copy_bidirectional_async(
    a: &impl Duplex,
    b: &impl Duplex,
    idle_limit: Option<Duration>,
) -> io::Result<(u64, u64)> {
    let idle = IdleLimit { limit: idle_limit, expiry: Deadline::NEVER.as_nanos().into() };
    idle.postpone();
    crate::select_async! {
        counts = try_both(copy(a, b, &idle), copy(b, a, &idle)) => counts,
        () = idle.expired() => Err(io::Error::new(io::ErrorKind::TimedOut, "the connection is idle")),
    }
}

async fn copy<F: Duplex>(from: &F, to: &impl Duplex, idle: &IdleLimit) -> io::Result<u64> {
    let (mut buffer, mut total, mut shrink_at) = (vec![0; FIRST_BUFFER], 0, Deadline::NEVER);
    loop {
        if shrink_at != Deadline::NEVER && shrink_at <= coarse_now() {
            (buffer, shrink_at) = (vec![0; FIRST_BUFFER], Deadline::NEVER);
        }
        let give_up_at = if F::READ_CAN_BE_DROPPED { shrink_at } else { Deadline::NEVER };
        let Ok(read) = timeout_at(give_up_at, from.read_some(&mut buffer)).await else { continue };
        let count = read?;
        idle.postpone();
        if count == 0 {
            // If that end has gone altogether, the opposite direction says whether that matters.
            return match to.close_write() {
                Err(error) if error.kind() != io::ErrorKind::NotConnected => Err(error),
                _ => Ok(total),
            };
        }
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            match to.write_some(rest).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => rest = &rest[written..],
            }
            idle.postpone();
        }
        total += count as u64;
        if count == buffer.len() {
            buffer.resize((2 * count).min(LARGEST_BUFFER), 0);
            shrink_at = coarse_now().plus(BUFFER_AGE);
        }
    }
}

struct IdleLimit {
    limit: Option<Duration>,
    /// Atomic only so that the future is `Send`: one poll makes all the accesses.
    expiry: AtomicU64,
}

impl IdleLimit {
    fn postpone(&self) {
        if let Some(limit) = self.limit {
            self.expiry.store(fresh_now().plus(limit).as_nanos(), Relaxed);
        }
    }

    /// The timer is moved only when it fires, and not for each transfer.
    async fn expired(&self) {
        let expiry = || Deadline::from_nanos(self.expiry.load(Relaxed));
        while !expiry().is_reached() {
            Sleep::until(expiry()).await;
        }
    }
}
