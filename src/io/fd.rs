//! Any descriptor that can be polled.

#![forbid(unsafe_code)]

use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::process::Stdio;

use super::Pollable;
use crate::reactor::Direction;
use crate::support::os::{swap_nonblocking, without_sigpipe};
use crate::wait::in_callback;

/// A pipe, as its reading and its writing end.
///
/// ```
/// use std::io::{Read, Write};
///
/// let (mut reader, mut writer) = fibrant::io::pipe()?;
/// fibrant::spawn(move || writer.write_all(b"through a pipe"));
/// let mut text = String::new();
/// reader.read_to_string(&mut text)?;
/// assert_eq!(text, "through a pipe");
/// # std::io::Result::Ok(())
/// ```
#[inline(never)]
pub fn pipe() -> io::Result<(Fd<PipeReader>, Fd<PipeWriter>)> {
    let (reader, writer) = io::pipe()?;
    Ok((Fd::known_pollable(reader)?, Fd::known_pollable(writer)?))
}

/// Makes the calls on a descriptor wait instead of blocking: a pipe, a terminal, an `eventfd`, an
/// `inotify` instance, or a socket that belongs to a C library.
///
/// It is `Read` and `Write` where `T` is, and a write to a reader who has gone is an error, never
/// a `SIGPIPE`. For other calls there are [`read_with`](Self::read_with) and
/// [`write_with`](Self::write_with).
///
/// This puts the descriptor in non-blocking mode, and with it all its duplicates, in other
/// processes too. [`into_inner`](Self::into_inner) puts the mode back, and a drop does not, since
/// another `Fd` may rely on it. For standard input use [`stdin`](super::stdin), which leaves the
/// mode alone.
///
/// ```
/// use std::io::{ErrorKind, Read};
/// use std::time::Duration;
///
/// let (reader, _silent_writer) = std::io::pipe()?;
/// let mut reader = fibrant::io::Fd::new(reader)?;
/// let read = fibrant::with_timeout(Duration::from_millis(2), || reader.read(&mut [0; 64]));
/// assert_eq!(read.unwrap_err().kind(), ErrorKind::TimedOut);
/// # std::io::Result::Ok(())
/// ```
pub struct Fd<T> {
    pollable: Pollable<T>,
    was_nonblocking: bool,
}

impl<T: AsFd> Fd<T> {
    /// Wraps `inner`, which must go on naming the same descriptor.
    ///
    /// # Errors
    /// `Unsupported` if the descriptor cannot be polled, as a regular file cannot. Use
    /// [`fs::File`](crate::fs::File) for that.
    pub fn new(inner: T) -> io::Result<Self> {
        let pollable = Pollable::new(inner);
        pollable.register().map_err(|error| match error.raw_os_error() {
            Some(libc::EPERM) => io::Error::new(
                io::ErrorKind::Unsupported,
                "the descriptor cannot be polled; for a regular file use fibrant::fs::File",
            ),
            _ => error,
        })?;
        Self::switch_mode(pollable)
    }

    pub(crate) fn known_pollable(inner: T) -> io::Result<Self> {
        Self::switch_mode(Pollable::new(inner))
    }

    fn switch_mode(pollable: Pollable<T>) -> io::Result<Self> {
        Ok(Self { was_nonblocking: swap_nonblocking(pollable.get().as_fd(), true)?, pollable })
    }

    /// The wrapped value.
    pub fn get_ref(&self) -> &T {
        self.pollable.get()
    }

    /// The wrapped value, with its descriptor back in the mode that it came in.
    pub fn into_inner(self) -> T {
        let (inner, _) = self.pollable.into_inner();
        // It cannot fail on a descriptor for which it has worked before.
        let _ = swap_nonblocking(inner.as_fd(), self.was_nonblocking);
        inner
    }

    /// Makes a call that reads, and waits and repeats it for as long as it fails with `WouldBlock`.
    /// The call itself must not wait, and panics if it tries.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn read_with<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.pollable.call(Direction::Read, |inner| in_callback(|| call(inner)))
    }

    /// Like [`read_with`](Self::read_with), for a call that writes.
    ///
    /// It [delivers](crate#interruption), so an interrupted caller fails only if it has to wait.
    pub fn write_with<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.pollable.call(Direction::Write, |inner| writing(|| call(inner)))
    }

    /// The twin of [`read_with`](Self::read_with). Dropping it loses nothing.
    pub fn read_with_async<R>(
        &self,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> impl Future<Output = io::Result<R>> {
        self.pollable.call_async(Direction::Read, move |inner| in_callback(|| call(inner)))
    }

    /// The twin of [`write_with`](Self::write_with). If it is dropped, nothing has been written.
    pub fn write_with_async<R>(
        &self,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> impl Future<Output = io::Result<R>> {
        self.pollable.call_async(Direction::Write, move |inner| writing(|| call(inner)))
    }

    /// Waits until a read would not block. This suits a C library that does its own reading: it
    /// returns for as long as anything is left, however much has been read since it last did.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn readable(&self) -> io::Result<()> {
        self.pollable.ready(Direction::Read)
    }

    /// Waits until a write would not block.
    ///
    /// It [delivers](crate#interruption), so an interrupted caller fails only if it has to wait.
    pub fn writable(&self) -> io::Result<()> {
        self.pollable.ready(Direction::Write)
    }

    /// The twin of [`readable`](Self::readable). Dropping it loses nothing.
    pub fn readable_async(&self) -> impl Future<Output = io::Result<()>> {
        self.pollable.ready_async(Direction::Read)
    }

    /// The twin of [`writable`](Self::writable). Dropping it loses nothing.
    pub fn writable_async(&self) -> impl Future<Output = io::Result<()>> {
        self.pollable.ready_async(Direction::Write)
    }

    /// The twin of `read`. Dropping it loses nothing.
    pub fn read_async(&mut self, buf: &mut [u8]) -> impl Future<Output = io::Result<usize>>
    where
        T: Read,
    {
        self.pollable.call_mut_async(Direction::Read, |inner| in_callback(|| inner.read(buf)))
    }

    /// The twin of `write`. If it is dropped, nothing has been written.
    pub fn write_async(&mut self, buf: &[u8]) -> impl Future<Output = io::Result<usize>>
    where
        T: Write,
    {
        let write = |inner: &mut T| writing(|| inner.write(buf));
        self.pollable.call_mut_async(Direction::Write, write)
    }

    fn write_mut<R>(&mut self, mut call: impl FnMut(&mut T) -> io::Result<R>) -> io::Result<R> {
        self.pollable.call_mut(Direction::Write, |inner| writing(|| call(inner)))
    }
}

/// Makes the user's call that writes. A wait in it would leave `SIGPIPE` blocked for other tasks.
fn writing<R>(call: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
    without_sigpipe(|| in_callback(call))
}

#[cfg(any(feature = "tokio", feature = "futures-io"))]
mod polling {
    use std::task::{Context, Poll};

    use super::*;
    use crate::io::Done;

    impl<T: AsFd> Fd<T> {
        pub(crate) fn poll_reading(
            &mut self,
            cx: &mut Context<'_>,
            buf: &mut [u8],
        ) -> Poll<io::Result<usize>>
        where
            T: Read,
        {
            self.pollable.poll_call(cx, Direction::Read, |inner| {
                in_callback(|| inner.read(buf)).map(Done::plain)
            })
        }

        pub(crate) fn poll_writing<R>(
            &mut self,
            cx: &mut Context<'_>,
            mut call: impl FnMut(&mut T) -> io::Result<R>,
        ) -> Poll<io::Result<R>> {
            let call = |inner: &mut T| writing(|| call(inner)).map(Done::plain);
            self.pollable.poll_call(cx, Direction::Write, call)
        }
    }
}

impl<T: AsFd + Read> Read for Fd<T> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.pollable.call_mut(Direction::Read, |inner| in_callback(|| inner.read(buf)))
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.pollable.call_mut(Direction::Read, |inner| in_callback(|| inner.read_vectored(bufs)))
    }
}

impl<T: AsFd + Write> Write for Fd<T> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.write_mut(|inner| inner.write(buf))
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.write_mut(|inner| inner.write_vectored(bufs))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_mut(T::flush)
    }
}

impl<'a, T: AsFd> Read for &'a Fd<T>
where
    &'a T: Read,
{
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let mut inner = self.get_ref();
        self.read_with(|_| inner.read(buf))
    }
}

impl<'a, T: AsFd> Write for &'a Fd<T>
where
    &'a T: Write,
{
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        let mut inner = self.get_ref();
        self.write_with(|_| inner.write(buf))
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut inner = self.get_ref();
        self.write_with(|_| inner.flush())
    }
}

impl<T: AsFd> AsFd for Fd<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.get_ref().as_fd()
    }
}

impl<T: AsFd> AsRawFd for Fd<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

/// For making one child's output another's input.
impl<T: AsFd + Into<Stdio>> From<Fd<T>> for Stdio {
    fn from(fd: Fd<T>) -> Self {
        fd.into_inner().into()
    }
}

impl<T: AsFd> fmt::Debug for Fd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fd").field(&self.as_raw_fd()).finish()
    }
}
