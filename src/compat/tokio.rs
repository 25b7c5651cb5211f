//! tokio's futures inside tasks, and its I/O traits on fibrant's streams.
//!
//! Every thread of a processor is in the context of a tokio runtime, so a tokio-based future can be
//! built, awaited with [`wait`](crate::wait()) and dropped in any task. It obeys the task's deadline
//! and cancellation. On a plain thread, `wait` and `block_on` provide that context while they last.
//!
//! ```
//! use std::time::Duration;
//!
//! let slept = fibrant::run(|| {
//!     let nap = tokio::time::sleep(Duration::from_secs(60));
//!     fibrant::with_timeout(Duration::from_millis(5), || fibrant::wait(nap))
//! });
//! assert_eq!(slept, Err(fibrant::WaitError::TimedOut));
//! ```
//!
//! tokio's own sockets, timers and tasks run on that runtime's threads. It is one for the process,
//! and starts with the first processor, unless
//! [`ProcessorBuilder::tokio_handle`](crate::ProcessorBuilder::tokio_handle) names another.
//!
//! tokio's `block_on` and `Handle::enter` put state in the worker's thread, where other tasks would
//! see it. So a wait inside the first panics, and the guard of the second belongs inside
//! [`forbid_waits`](crate::forbid_waits).
//!
//! A driver that accepts a stream can be given a [`TcpStream`] or a [`UnixStream`] instead, and then
//! runs on the worker's own reactor, with no hop between threads.
//!
//! In the other direction nothing is needed: handles and `*_async` twins are futures under tokio.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use super::shared::{write_for_streams, writers_and_blocking};
use crate::io::Fd;
use crate::net::stream::Drain;
use crate::net::{TcpStream, UnixStream};
use crate::reactor::Direction;

macro_rules! read_for_streams {
    ($($stream:ty),*) => {$(
        impl AsyncRead for $stream {
            #[inline]
            fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
                // SAFETY: the kernel only writes to the buffer, and says how much.
                unsafe {
                    let poll = self.0.poll_call(cx, Direction::Read, |s| s.read_into_uninit(buf.unfilled_mut()));
                    poll.map_ok(|count| {
                        buf.assume_init(count);
                        buf.advance(count);
                    })
                }
            }
        }
    )*};
}

read_for_streams!(TcpStream, UnixStream);
write_for_streams!(
    AsyncWrite,
    poll_shutdown,
    fn is_write_vectored(&self) -> bool {
        true
    }
);
writers_and_blocking!(poll_shutdown);

impl<T: AsFd + Read + Unpin> AsyncRead for Fd<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll_reading(cx, buf.initialize_unfilled()).map_ok(|count| buf.advance(count))
    }
}

impl<T: AsyncRead + Unpin> Read for Blocking<T> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let mut buf = ReadBuf::new(buf);
        self.wait(|reader, cx| reader.poll_read(cx, &mut buf)).map(|()| buf.filled().len())
    }
}
