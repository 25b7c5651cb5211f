//! Reading and writing, for every kind of stream socket.
//!
//! The common calls go through rustix. glibc's are points of thread cancellation, which costs each
//! of them two atomic operations.

#![forbid(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::net::{RecvFlags, SendFlags};
use socket2::SockRef;

use crate::io::Done;
use crate::support::os::{Iovec, receive};

/// A write to a closed connection has to be an error, whatever the program does with `SIGPIPE`.
/// Apple's systems have an option for that, which std and socket2 set.
#[cfg(not(target_vendor = "apple"))]
const NO_SIGPIPE: libc::c_int = libc::MSG_NOSIGNAL;
#[cfg(target_vendor = "apple")]
const NO_SIGPIPE: libc::c_int = 0;

/// The kernel refuses more slices than this in one call.
const MOST_SLICES: usize = 1024;

const BYTES_PER_CALL: usize = 4096;

#[inline]
pub(crate) fn send(socket: &impl AsFd, buf: &[u8]) -> io::Result<usize> {
    Ok(charged(rustix::net::send(socket, buf, SendFlags::from_bits_retain(NO_SIGPIPE as _))?))
}

pub(crate) fn send_vectored(socket: &impl AsFd, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    let bufs = &bufs[..bufs.len().min(MOST_SLICES)];
    SockRef::from(socket).send_vectored_with_flags(bufs, NO_SIGPIPE).map(charged)
}

/// A large transfer counts as many calls, so that a task which streams yields about as often as
/// any other. A reader on the same worker then also finds the data still in the cache.
#[inline]
fn charged(bytes: usize) -> usize {
    crate::wait::charge(bytes / BYTES_PER_CALL);
    bytes
}

/// Reads whose result says whether they have drained the socket. The next read then waits for an
/// edge without asking the kernel, so that a request costs one read and not two.
pub(crate) trait Drain {
    fn read_into(&self, buf: &mut [u8]) -> io::Result<Done<usize>> {
        self.read_into_slices(&mut [IoSliceMut::new(buf)])
    }

    fn read_into_slices(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<Done<usize>>;

    #[cfg(any(feature = "tokio", feature = "hyper"))]
    fn read_into_uninit(&self, buf: &mut [std::mem::MaybeUninit<u8>]) -> io::Result<Done<usize>>;
}

#[inline]
fn drained_if_short(count: usize, room: usize) -> Done<usize> {
    Done { value: charged(count), drained: 0 < count && count < room }
}

fn usable<'s, 'b>(bufs: &'s mut [IoSliceMut<'b>]) -> (&'s mut [IoSliceMut<'b>], usize) {
    let slices = bufs.len().min(MOST_SLICES);
    let room = bufs[..slices].iter().map(|buf| buf.len()).sum();
    (&mut bufs[..slices], room)
}

impl Drain for std::net::TcpStream {
    #[inline]
    fn read_into(&self, buf: &mut [u8]) -> io::Result<Done<usize>> {
        let (_, count) = rustix::net::recv(self, &mut *buf, RecvFlags::empty())?;
        Ok(drained_if_short(count, buf.len()))
    }

    fn read_into_slices(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<Done<usize>> {
        let (bufs, room) = usable(bufs);
        (&*self).read_vectored(bufs).map(|count| drained_if_short(count, room))
    }

    #[cfg(any(feature = "tokio", feature = "hyper"))]
    #[inline]
    fn read_into_uninit(&self, buf: &mut [std::mem::MaybeUninit<u8>]) -> io::Result<Done<usize>> {
        let (_, count) = rustix::net::recv(self, &mut *buf, RecvFlags::empty())?;
        Ok(drained_if_short(count, buf.len()))
    }
}

impl Drain for UnixStream {
    fn read_into_slices(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<Done<usize>> {
        let (bufs, room) = usable(bufs);
        read_unix(self, bufs, room)
    }

    #[cfg(any(feature = "tokio", feature = "hyper"))]
    fn read_into_uninit(&self, buf: &mut [std::mem::MaybeUninit<u8>]) -> io::Result<Done<usize>> {
        let room = buf.len();
        read_unix(self, &mut [socket2::MaybeUninitSlice::new(buf)], room)
    }
}

/// A read also stops short where descriptors or credentials come with the data. Linux says so.
fn read_unix(socket: &UnixStream, bufs: &mut [impl Iovec], room: usize) -> io::Result<Done<usize>> {
    let (count, cut_short) = receive(socket.as_fd(), bufs)?;
    Ok(drained_if_short(count, if cut_short || !cfg!(target_os = "linux") { count } else { room }))
}

/// Declares `Read`, `Write` and their twins.
macro_rules! stream_io {
    ($name:ident) => {
        const _: () = {
            use std::io::{self, IoSlice, IoSliceMut, Read, Write};

            use $crate::net::stream::{Drain, send, send_vectored};
            use $crate::reactor::Direction;

            impl $name {
                /// The twin of `read`. Dropping it loses nothing.
                pub fn read_async(
                    &self,
                    buf: &mut [u8],
                ) -> impl Future<Output = io::Result<usize>> + Send {
                    self.0.call_draining_async(Direction::Read, |socket| socket.read_into(buf))
                }

                /// The twin of `read_vectored`. Dropping it loses nothing.
                pub fn read_vectored_async(
                    &self,
                    bufs: &mut [IoSliceMut<'_>],
                ) -> impl Future<Output = io::Result<usize>> + Send {
                    self.0.call_draining_async(Direction::Read, |socket| {
                        socket.read_into_slices(bufs)
                    })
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
                const READ_CAN_BE_DROPPED: bool = true;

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
                    self.0.call_draining(Direction::Read, |socket| socket.read_into(buf))
                }

                fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
                    self.0.call_draining(Direction::Read, |socket| socket.read_into_slices(bufs))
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
