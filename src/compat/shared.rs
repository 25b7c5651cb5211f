//! The I/O traits of tokio, futures and hyper differ in little but their names.

#![forbid(unsafe_code)]

/// Implements a write trait for both kinds of stream. `$close` is its name for shutting down.
macro_rules! write_for_streams {
    ($trait:path, $close:ident $(, $extra:item)?) => {
        $crate::compat::shared::write_for_streams!(@one $crate::net::TcpStream, $trait, $close $(, $extra)?);
        $crate::compat::shared::write_for_streams!(@one $crate::net::UnixStream, $trait, $close $(, $extra)?);
    };
    (@one $stream:ty, $trait:path, $close:ident $(, $extra:item)?) => {
        impl $trait for $stream {
            #[inline]
            fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                self.0.poll_call(cx, Direction::Write, |s| $crate::net::stream::send(s, buf).map($crate::io::Done::plain))
            }

            #[inline]
            fn poll_write_vectored(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[io::IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.0.poll_call(cx, Direction::Write, |socket| {
                    $crate::net::stream::send_vectored(socket, bufs).map($crate::io::Done::plain)
                })
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn $close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(self.shutdown(std::net::Shutdown::Write))
            }

            $($extra)?
        }
    };
}
pub(super) use write_for_streams;

/// Implements a write trait for `Fd`, and declares `Blocking` with its `Write` and `BufRead`.
#[cfg(any(feature = "tokio", feature = "futures-io"))]
macro_rules! writers_and_blocking {
    ($close:ident) => {
        /// Closing only flushes. A pipe's reader sees the end when the `Fd` is dropped.
        impl<T: AsFd + Write + Unpin> AsyncWrite for Fd<T> {
            fn poll_write(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.poll_writing(cx, |inner| inner.write(buf))
            }

            fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.poll_writing(cx, T::flush)
            }

            fn $close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                AsyncWrite::poll_flush(self, cx)
            }
        }

        /// Gives an async reader or writer std's `Read`, `BufRead` and `Write`. Each call is a
        /// [`wait`](crate::wait()): reads [take](crate#interruption), and the others deliver. For a
        /// value that is not `Unpin`, wrap a pinned pointer to it.
        #[derive(Debug)]
        pub struct Blocking<T>(pub T);

        impl<T: Unpin> Blocking<T> {
            fn wait<R>(
                &mut self,
                mut poll: impl FnMut(Pin<&mut T>, &mut Context<'_>) -> Poll<io::Result<R>>,
            ) -> io::Result<R> {
                $crate::wait::wait(std::future::poll_fn(|cx| poll(Pin::new(&mut self.0), cx)))?
            }

            fn deliver<R>(
                &mut self,
                mut poll: impl FnMut(Pin<&mut T>, &mut Context<'_>) -> Poll<io::Result<R>>,
            ) -> io::Result<R> {
                $crate::wait::wait_to_deliver(std::future::poll_fn(|cx| {
                    poll(Pin::new(&mut self.0), cx)
                }))?
            }
        }

        impl<T: AsyncWrite + Unpin> Blocking<T> {
            /// Flushes the writer, and tells it that nothing more will be written.
            pub fn close(&mut self) -> io::Result<()> {
                self.deliver(T::$close)
            }
        }

        impl<T: AsyncWrite + Unpin> Write for Blocking<T> {
            fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
                self.deliver(|writer, cx| writer.poll_write(cx, buf))
            }

            fn write_vectored(&mut self, bufs: &[io::IoSlice<'_>]) -> io::Result<usize> {
                self.deliver(|writer, cx| writer.poll_write_vectored(cx, bufs))
            }

            fn flush(&mut self) -> io::Result<()> {
                self.deliver(T::poll_flush)
            }
        }

        impl<T: AsyncBufRead + Unpin> io::BufRead for Blocking<T> {
            fn fill_buf(&mut self) -> io::Result<&[u8]> {
                // The buffer cannot be borrowed out of a closure, so a full one is asked for again.
                if self.wait(|reader, cx| reader.poll_fill_buf(cx).map_ok(<[u8]>::is_empty))? {
                    return Ok(&[]);
                }
                let cx = &mut Context::from_waker(std::task::Waker::noop());
                match Pin::new(&mut self.0).poll_fill_buf(cx) {
                    Poll::Ready(buffer) => buffer,
                    Poll::Pending => Err(io::Error::other("the reader has lost its buffer")),
                }
            }

            fn consume(&mut self, count: usize) {
                Pin::new(&mut self.0).consume(count);
            }
        }
    };
}
#[cfg(any(feature = "tokio", feature = "futures-io"))]
pub(super) use writers_and_blocking;
