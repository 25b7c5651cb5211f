//! The `futures` family's I/O traits on fibrant's streams, `Stream`s of messages and ticks, and
//! std's traits on anything that has theirs.
//!
//! ```
//! use fibrant::compat::futures::iter;
//! use futures::StreamExt;
//!
//! let (tx, rx) = fibrant::sync::channel::bounded(1);
//! fibrant::spawn(move || (1..=3).try_for_each(|n| tx.send(n)));
//! let squares = rx.into_stream().map(|n| n * n);
//! assert_eq!(iter(squares).sum::<Result<u32, _>>(), Ok(14));
//! ```

#![forbid(unsafe_code)]

use std::io::{self, IoSliceMut, Read, Write};
use std::iter::FusedIterator;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_io::{AsyncBufRead, AsyncRead, AsyncWrite};
use futures_util::stream::{FusedStream, Stream, StreamExt, unfold};

use super::shared::{write_for_streams, writers_and_blocking};
use crate::io::Fd;
use crate::net::stream::Drain;
use crate::net::{TcpStream, UnixStream};
use crate::reactor::Direction;
use crate::sync::{broadcast, channel, watch};
use crate::time::Interval;
use crate::wait::{WaitError, wait};

macro_rules! read_for_streams {
    ($($stream:ty),*) => {$(
        impl AsyncRead for $stream {
            fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut [u8]) -> Poll<io::Result<usize>> {
                self.0.poll_call(cx, Direction::Read, |socket| socket.read_into(buf))
            }

            fn poll_read_vectored(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &mut [IoSliceMut<'_>],
            ) -> Poll<io::Result<usize>> {
                self.0.poll_call(cx, Direction::Read, |socket| socket.read_into_slices(bufs))
            }
        }
    )*};
}

read_for_streams!(TcpStream, UnixStream);
write_for_streams!(AsyncWrite, poll_close);
writers_and_blocking!(poll_close);

impl<T: AsFd + Read + Unpin> AsyncRead for Fd<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_reading(cx, buf)
    }
}

impl<T: AsyncRead + Unpin> Read for Blocking<T> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.wait(|reader, cx| reader.poll_read(cx, buf))
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.wait(|reader, cx| reader.poll_read_vectored(cx, bufs))
    }
}

/// A stream's items, each awaited with [`wait`](crate::wait()). An interruption is yielded once,
/// and ends it; pass `&mut stream` to go on with the stream afterwards.
pub fn iter<S: Stream>(stream: S) -> impl FusedIterator<Item = Result<S::Item, WaitError>> {
    let mut stream = Some(Box::pin(stream));
    let next = move || {
        let item = wait(stream.as_mut()?.next()).transpose();
        stream.take_if(|_| !matches!(item, Some(Ok(_))));
        item
    };
    std::iter::from_fn(next).fuse()
}

/// A wait keeps its place in a list, and so has to be pinned. One allocation serves all the items.
fn stream_of<S, T, F: Future<Output = Option<(T, S)>>>(
    source: S,
    next: impl FnMut(S) -> F,
) -> impl FusedStream<Item = T> + Unpin {
    Box::pin(unfold(source, next).fuse())
}

impl<T> channel::Receiver<T> {
    /// The messages, until the channel is closed and empty. Needs the `futures-io` feature.
    pub fn into_stream(self) -> impl FusedStream<Item = T> + Unpin {
        stream_of(self, async |rx| Some((rx.recv_async().await.ok()?, rx)))
    }
}

impl<T: Clone> broadcast::Receiver<T> {
    /// The messages, until all senders have gone. An `Err` is the number that were missed. Needs
    /// the `futures-io` feature.
    pub fn into_stream(self) -> impl FusedStream<Item = Result<T, u64>> + Unpin {
        stream_of(self, async |mut rx| match rx.recv_async().await {
            Ok(message) => Some((Ok(message), rx)),
            Err(broadcast::RecvError::Lagged(missed)) => Some((Err(missed), rx)),
            Err(_) => None,
        })
    }
}

impl<T> watch::Receiver<T> {
    /// The latest value each time that there is one it has not seen, until all senders have gone.
    /// Needs the `futures-io` feature.
    pub fn into_stream(self) -> impl FusedStream<Item = Arc<T>> + Unpin {
        stream_of(self, async |mut rx| {
            rx.changed_async().await.ok()?;
            Some((rx.borrow_and_update(), rx))
        })
    }
}

impl Interval {
    /// The ticks, without end. Needs the `futures-io` feature.
    pub fn into_stream(self) -> impl FusedStream<Item = Instant> + Unpin {
        stream_of(self, async |mut ticks| Some((ticks.tick_async().await, ticks)))
    }
}
