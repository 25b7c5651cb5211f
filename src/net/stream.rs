//! Reading and writing, for every kind of stream socket.

#![forbid(unsafe_code)]

use std::io::{self, IoSlice};
use std::os::fd::AsFd;

use socket2::SockRef;

/// A write to a closed connection has to be an error, whatever the program does with `SIGPIPE`.
/// Apple's systems have an option for that, which std and socket2 set.
#[cfg(not(target_vendor = "apple"))]
const NO_SIGPIPE: libc::c_int = libc::MSG_NOSIGNAL;
#[cfg(target_vendor = "apple")]
const NO_SIGPIPE: libc::c_int = 0;

/// The kernel refuses more slices than this in one call.
pub(super) const MOST_SLICES: usize = 1024;

#[inline]
pub(super) fn send(socket: &impl AsFd, buf: &[u8]) -> io::Result<usize> {
    SockRef::from(socket).send_with_flags(buf, NO_SIGPIPE)
}

pub(super) fn send_vectored(socket: &impl AsFd, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    SockRef::from(socket).send_vectored_with_flags(&bufs[..bufs.len().min(MOST_SLICES)], NO_SIGPIPE)
}

/// Declares `Read`, `Write` and their twins. If a `short_read_drains` the socket, the next read
/// waits for an edge without asking the kernel, so that a request costs one read and not two.
macro_rules! stream_io {
    ($name:ident, $std:ty, short_read_drains: $drains:literal) => {
        const _: () = {
            use std::io::{self, IoSlice, IoSliceMut, Read, Write};

            use $crate::io::Done;
            use $crate::net::stream::{MOST_SLICES, send, send_vectored};
            use $crate::reactor::Direction;

            #[inline]
            fn done(count: usize, room: usize) -> Done<usize> {
                Done { value: count, drained: $drains && 0 < count && count < room }
            }

            #[inline]
            fn read(mut socket: &$std, buf: &mut [u8]) -> io::Result<Done<usize>> {
                socket.read(buf).map(|count| done(count, buf.len()))
            }

            fn read_vectored(
                mut socket: &$std,
                bufs: &mut [IoSliceMut<'_>],
            ) -> io::Result<Done<usize>> {
                let room = bufs.iter().take(MOST_SLICES).map(|buf| buf.len()).sum();
                socket.read_vectored(bufs).map(|count| done(count, room))
            }

            impl $name {
                /// The twin of `read`. Dropping it loses nothing.
                pub fn read_async(
                    &self,
                    buf: &mut [u8],
                ) -> impl Future<Output = io::Result<usize>> + Send {
                    self.0.call_draining_async(Direction::Read, |socket| read(socket, buf))
                }

                /// The twin of `read_vectored`. Dropping it loses nothing.
                pub fn read_vectored_async(
                    &self,
                    bufs: &mut [IoSliceMut<'_>],
                ) -> impl Future<Output = io::Result<usize>> + Send {
                    self.0
                        .call_draining_async(Direction::Read, |socket| read_vectored(socket, bufs))
                }

                /// The twin of `read_exact`. Dropping it loses count of what it has read.
                pub async fn read_exact_async(&self, mut buf: &mut [u8]) -> io::Result<()> {
                    while !buf.is_empty() {
                        match self.read_async(buf).await? {
                            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                            count => buf = &mut buf[count..],
                        }
                    }
                    Ok(())
                }

                /// The twin of `write`. If it is dropped, nothing has been written.
                pub fn write_async(
                    &self,
                    buf: &[u8],
                ) -> impl Future<Output = io::Result<usize>> + Send {
                    self.0.call_async(Direction::Write, |socket| send(socket, buf))
                }

                /// The twin of `write_vectored`. If it is dropped, nothing has been written.
                pub fn write_vectored_async(
                    &self,
                    bufs: &[IoSlice<'_>],
                ) -> impl Future<Output = io::Result<usize>> + Send {
                    self.0.call_async(Direction::Write, |socket| send_vectored(socket, bufs))
                }

                /// The twin of `write_all`. Dropping it loses count of what it has written.
                pub async fn write_all_async(&self, mut buf: &[u8]) -> io::Result<()> {
                    while !buf.is_empty() {
                        match self.write_async(buf).await? {
                            0 => return Err(io::ErrorKind::WriteZero.into()),
                            count => buf = &buf[count..],
                        }
                    }
                    Ok(())
                }
            }

            impl $crate::io::Duplex for $name {
                fn read_some(
                    &self,
                    buf: &mut [u8],
                ) -> impl Future<Output = io::Result<usize>> + Send {
                    self.read_async(buf)
                }

                fn write_some(&self, buf: &[u8]) -> impl Future<Output = io::Result<usize>> + Send {
                    self.write_async(buf)
                }

                fn close_write(&self) -> io::Result<()> {
                    self.shutdown(std::net::Shutdown::Write)
                }
            }

            impl Read for &$name {
                fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
                    self.0.call_draining(Direction::Read, |socket| read(socket, buf))
                }

                fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
                    self.0.call_draining(Direction::Read, |socket| read_vectored(socket, bufs))
                }
            }

            impl Write for &$name {
                fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
                    self.0.call(Direction::Write, |socket| send(socket, buf))
                }

                fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
                    self.0.call(Direction::Write, |socket| send_vectored(socket, bufs))
                }

                fn flush(&mut self) -> io::Result<()> {
                    Ok(())
                }
            }

            $crate::io::forward_read!($name);
            $crate::io::forward_write!($name);
        };
    };
}
pub(super) use stream_io;
