//! A connection on a Unix socket.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::{self as std_net, SocketAddr};
use std::path::Path;

use socket2::{Domain, SockAddr, Type};

use super::socket::{delegate, open, socket_basics, socket_transfers};
use super::stream::stream_io;
use crate::io::{Pollable, retry};
use crate::wait::wait_own;

/// A connection on a Unix socket, like [`std::os::unix::net::UnixStream`].
///
/// ```
/// use std::io::{Read, Write};
///
/// let (mut near, mut far) = fibrant::net::UnixStream::pair()?;
/// fibrant::spawn(move || far.write_all(b"hi"));
/// assert_eq!(near.read_to_end(&mut Vec::new())?, 2);
/// # std::io::Result::Ok(())
/// ```
pub struct UnixStream(pub(crate) Pollable<std_net::UnixStream>);

socket_basics!(UnixStream, std_net::UnixStream);
socket_transfers!(UnixStream);
stream_io!(UnixStream);

impl UnixStream {
    /// Connects to the socket at `path`. It waits only while the listener's queue is full.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn connect(path: impl AsRef<Path>) -> io::Result<Self> {
        wait_own(Self::connect_async(path))?
    }

    /// Like [`connect`](Self::connect), to an address that may be an abstract one.
    pub fn connect_addr(address: &SocketAddr) -> io::Result<Self> {
        wait_own(Self::connect_addr_async(address))?
    }

    /// The twin of [`connect`](Self::connect). If it is dropped, it has not connected.
    pub async fn connect_async(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::connect_addr_async(&SocketAddr::from_pathname(path)?).await
    }

    /// The twin of [`connect_addr`](Self::connect_addr). If it is dropped, it has not connected.
    pub async fn connect_addr_async(address: &SocketAddr) -> io::Result<Self> {
        let (socket, address) = (open(Domain::UNIX, Type::STREAM)?, to_raw(address)?);
        retry(|| socket.connect(&address)).await?;
        Ok(Self(Pollable::new(socket.into())))
    }

    /// Two sockets that are connected to each other.
    #[inline(never)]
    pub fn pair() -> io::Result<(Self, Self)> {
        let (a, b) = std_net::UnixStream::pair()?;
        Ok((Self::from_new(a)?, Self::from_new(b)?))
    }

    /// Cheaper than `from_std`, since a new socket has no timeouts to take over.
    pub(super) fn from_new(stream: std_net::UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true).map(|()| Self(Pollable::new(stream)))
    }

    delegate! {
        /// This end's address.
        fn local_addr() -> SocketAddr;
        /// The other end's address.
        fn peer_addr() -> SocketAddr;
    }

    /// Ends reading, writing or both. Calls that are waiting to do so return.
    ///
    /// Linux has no event for a writer whose buffer is full when only that direction is shut down
    /// elsewhere, by the peer or through a clone. It waits until the peer reads or closes.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.call_once(|socket| socket.shutdown(how)).inspect(|()| self.0.recheck())
    }
}

fn to_raw(address: &SocketAddr) -> io::Result<SockAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = std::os::linux::net::SocketAddrExt::as_abstract_name(address) {
        use std::os::unix::ffi::OsStrExt;
        return SockAddr::unix(std::ffi::OsStr::from_bytes(&[b"\0", name].concat()));
    }
    SockAddr::unix(address.as_pathname().unwrap_or(Path::new("")))
}
