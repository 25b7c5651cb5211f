//! What all kinds of socket share. Each wraps std's type of the same name in a `Pollable`.
//!
//! Functions that make system calls are not inlined, for the reason given at `call_once`.

use std::io;
use std::os::fd::AsFd;

use socket2::{Domain, SockRef, Socket, Type};

use crate::io::Pollable;
use crate::reactor::Direction;

/// A new socket in non-blocking mode.
#[inline(never)]
pub(super) fn open(domain: Domain, kind: Type) -> io::Result<Socket> {
    #[cfg(target_os = "linux")]
    return Socket::new(domain, kind.nonblocking(), None);
    #[cfg(not(target_os = "linux"))]
    Socket::new(domain, kind, None).and_then(|socket| socket.set_nonblocking(true).map(|()| socket))
}

/// Takes over a socket from elsewhere, with the timeouts that it has.
#[inline(never)]
pub(super) fn adopt<T: AsFd>(socket: T) -> (Pollable<T>, io::Result<()>) {
    let socket = Pollable::new(socket);
    let raw = SockRef::from(socket.get());
    let configured = raw.set_nonblocking(true).and_then(|()| {
        socket.set_timeout(Direction::Read, raw.read_timeout()?);
        socket.set_timeout(Direction::Write, raw.write_timeout()?);
        Ok(())
    });
    (socket, configured)
}

/// Gives a socket up, in the mode that its user sees.
#[inline(never)]
pub(super) fn release<T: AsFd>(socket: Pollable<T>) -> (T, io::Result<()>) {
    let (socket, blocking) = socket.into_inner();
    let restored = SockRef::from(&socket).set_nonblocking(!blocking);
    (socket, restored)
}

/// Declares the methods and traits of every socket.
macro_rules! socket_basics {
    ($name:ident, $std:ty) => {
        impl $name {
            /// Takes over a socket from std, or from `socket2` by way of std, with its timeouts.
            pub fn from_std(socket: $std) -> std::io::Result<Self> {
                let (socket, configured) = super::socket::adopt(socket);
                configured.map(|()| Self(socket))
            }

            /// Gives the socket to std, in blocking mode. It stays in non-blocking mode if that
            /// was asked for, or if a clone of it is still in use here.
            pub fn into_std(self) -> std::io::Result<$std> {
                let (socket, restored) = super::socket::release(self.0);
                restored.map(|()| socket)
            }

            /// Another handle to the same socket, with a descriptor of its own.
            pub fn try_clone(&self) -> std::io::Result<Self> {
                Ok(Self(self.0.duplicate(self.0.call_once(<$std>::try_clone)?)))
            }

            /// Takes the pending error, `SO_ERROR`.
            pub fn take_error(&self) -> std::io::Result<Option<std::io::Error>> {
                self.0.call_once(<$std>::take_error)
            }

            /// Has the blocking-looking calls fail with `WouldBlock` instead of waiting.
            pub fn set_nonblocking(&self, nonblocking: bool) -> std::io::Result<()> {
                self.0.set_nonblocking(nonblocking);
                Ok(())
            }

            /// Waits until there is something to read or accept, or an error to report. As with
            /// epoll, it can return when there is nothing, and will if others use the socket too.
            ///
            /// It [takes](crate#interruption), so an interrupted caller fails at once.
            pub fn readable(&self) -> std::io::Result<()> {
                self.0.ready($crate::reactor::Direction::Read)
            }

            /// The twin of [`readable`](Self::readable). Dropping it loses nothing.
            ///
            /// An async task that awaits this between requests holds no stack while it is idle,
            /// and can still handle each request with blocking-looking calls.
            pub fn readable_async(&self) -> impl Future<Output = std::io::Result<()>> + Send {
                self.0.ready_async($crate::reactor::Direction::Read)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.call_once(|socket| socket.fmt(f))
            }
        }

        impl std::os::fd::AsFd for $name {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.0.get().as_fd()
            }
        }

        impl std::os::fd::AsRawFd for $name {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                self.0.get().as_raw_fd()
            }
        }

        /// If the descriptor is not a socket, its first use says so.
        impl From<std::os::fd::OwnedFd> for $name {
            fn from(fd: std::os::fd::OwnedFd) -> Self {
                Self(super::socket::adopt(fd.into()).0)
            }
        }

        impl From<$name> for std::os::fd::OwnedFd {
            fn from(socket: $name) -> Self {
                super::socket::release(socket.0).0.into()
            }
        }

        impl std::os::fd::FromRawFd for $name {
            unsafe fn from_raw_fd(fd: std::os::fd::RawFd) -> Self {
                // SAFETY: the caller gives up an open descriptor.
                unsafe { std::os::fd::OwnedFd::from_raw_fd(fd) }.into()
            }
        }

        impl std::os::fd::IntoRawFd for $name {
            fn into_raw_fd(self) -> std::os::fd::RawFd {
                std::os::fd::OwnedFd::from(self).into_raw_fd()
            }
        }
    };
}
pub(super) use socket_basics;

/// Declares the methods of every socket that carries data.
macro_rules! socket_transfers {
    ($name:ident) => {
        impl $name {
            /// Limits how long each blocking-looking read waits, after which it is `TimedOut`.
            ///
            /// # Errors
            /// `InvalidInput` for a zero duration.
            pub fn set_read_timeout(
                &self,
                timeout: Option<std::time::Duration>,
            ) -> std::io::Result<()> {
                self.0.call_once(|socket| socket.set_read_timeout(timeout))?;
                self.0.set_timeout($crate::reactor::Direction::Read, timeout);
                Ok(())
            }

            /// Like [`set_read_timeout`](Self::set_read_timeout), for each write.
            pub fn set_write_timeout(
                &self,
                timeout: Option<std::time::Duration>,
            ) -> std::io::Result<()> {
                self.0.call_once(|socket| socket.set_write_timeout(timeout))?;
                self.0.set_timeout($crate::reactor::Direction::Write, timeout);
                Ok(())
            }

            /// The read timeout.
            pub fn read_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
                Ok(self.0.timeout($crate::reactor::Direction::Read))
            }

            /// The write timeout.
            pub fn write_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
                Ok(self.0.timeout($crate::reactor::Direction::Write))
            }

            /// Waits until there is room to write, or an error to report.
            ///
            /// It [delivers](crate#interruption), so an interrupted caller fails only if it has to
            /// wait.
            pub fn writable(&self) -> std::io::Result<()> {
                self.0.ready($crate::reactor::Direction::Write)
            }

            /// The twin of [`writable`](Self::writable). Dropping it loses nothing.
            pub fn writable_async(&self) -> impl Future<Output = std::io::Result<()>> + Send {
                self.0.ready_async($crate::reactor::Direction::Write)
            }
        }
    };
}
pub(super) use socket_transfers;

/// Declares methods that std's socket answers without waiting.
macro_rules! delegate {
    ($($(#[$doc:meta])* fn $method:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        $(#[$doc])*
        pub fn $method(&self, $($argument: $type),*) -> std::io::Result<$output> {
            self.0.call_once(|socket| socket.$method($($argument),*))
        }
    )*};
}
pub(super) use delegate;

/// The docs on how a call in this direction is interrupted.
macro_rules! interruption_of {
    (Read) => {
        "It [takes](crate#interruption), so an interrupted caller fails at once."
    };
    (Write) => {
        "It [delivers](crate#interruption), so an interrupted caller fails only if it has to wait."
    };
}
pub(super) use interruption_of;

/// Declares calls that wait for readiness, each with its twin.
macro_rules! transfer {
    ($(
        $(#[$doc:meta])*
        $direction:ident fn $method:ident | $twin:ident($($argument:ident: $type:ty),*) -> $output:ty
            = $call:expr;
    )*) => {$(
        $(#[$doc])*
        ///
        #[doc = $crate::net::socket::interruption_of!($direction)]
        /// If it is interrupted, it has had no effect.
        pub fn $method(&self, $($argument: $type),*) -> std::io::Result<$output> {
            self.0.call($crate::reactor::Direction::$direction, $call)
        }

        #[doc = concat!("The twin of [`Self::", stringify!($method), "`].")]
        /// If it is dropped, it has had no effect.
        pub fn $twin(
            &self,
            $($argument: $type),*
        ) -> impl Future<Output = std::io::Result<$output>> + Send {
            self.0.call_async($crate::reactor::Direction::$direction, $call)
        }
    )*};
}
pub(super) use transfer;
