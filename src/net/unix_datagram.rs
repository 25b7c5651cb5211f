//! Datagrams on a Unix socket.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::{self as std_net, SocketAddr};
use std::path::Path;
use std::time::Duration;

use super::socket::{delegate, socket_basics, socket_transfers, transfer};
use super::stream::send;
use crate::io::{Pollable, retry};
use crate::reactor::Direction;
use crate::wait::{Effect, Limit, fresh_now, wait_own_with};

/// A Unix datagram socket, like [`std::os::unix::net::UnixDatagram`].
///
/// ```
/// let (near, far) = fibrant::net::UnixDatagram::pair()?;
/// let receiver = fibrant::spawn(move || far.recv(&mut [0; 64]));
/// near.send(b"ping")?;
/// assert_eq!(receiver.join().unwrap()?, 4);
/// # std::io::Result::Ok(())
/// ```
pub struct UnixDatagram(Pollable<std_net::UnixDatagram>);

socket_basics!(UnixDatagram, std_net::UnixDatagram);
socket_transfers!(UnixDatagram);

impl UnixDatagram {
    /// Makes a socket file at `path`, and binds to it. Dropping the socket leaves the file.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Binds to `address`, which may be an abstract one.
    #[inline(never)]
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        Self::from_std(std_net::UnixDatagram::bind_addr(address)?)
    }

    /// A socket with no address.
    #[inline(never)]
    pub fn unbound() -> io::Result<Self> {
        Self::from_std(std_net::UnixDatagram::unbound()?)
    }

    /// Two sockets that are connected to each other.
    #[inline(never)]
    pub fn pair() -> io::Result<(Self, Self)> {
        let (a, b) = std_net::UnixDatagram::pair()?;
        Ok((Self::from_std(a)?, Self::from_std(b)?))
    }

    /// Fixes the peer for `send` and `recv`. It does not wait.
    pub fn connect(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Sends a datagram to the socket at `path`. If it is interrupted, nothing is sent.
    ///
    /// It [delivers](crate#interruption), so an interrupted caller fails only if it has to wait.
    pub fn send_to(&self, buf: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        self.send_to_addr(buf, &SocketAddr::from_pathname(path)?)
    }

    /// Like [`send_to`](Self::send_to), to an address that may be an abstract one.
    pub fn send_to_addr(&self, buf: &[u8], address: &SocketAddr) -> io::Result<usize> {
        if self.0.is_nonblocking() {
            return self.0.call_once(|socket| socket.send_to_addr(buf, address));
        }
        let timeout = self.0.timeout(Direction::Write).unwrap_or(Duration::MAX);
        let limit = Limit::until(fresh_now().plus(timeout));
        wait_own_with(Effect::Delivers, limit, self.send_to_addr_async(buf, address))?
    }

    /// The twin of [`send_to`](Self::send_to). If it is dropped, nothing has been sent.
    pub async fn send_to_async(&self, buf: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        self.send_to_addr_async(buf, &SocketAddr::from_pathname(path)?).await
    }

    /// The twin of [`send_to_addr`](Self::send_to_addr). If it is dropped, nothing has been sent.
    pub async fn send_to_addr_async(&self, buf: &[u8], address: &SocketAddr) -> io::Result<usize> {
        // A socket's readiness says nothing about a target that it is not connected to.
        retry(|| self.0.get().send_to_addr(buf, address)).await
    }

    transfer! {
        /// Sends a datagram to the connected peer.
        Write fn send | send_async(buf: &[u8]) -> usize = |socket| send(socket, buf);
    }

    /// Receives a datagram. What does not fit is discarded. If it is interrupted, none is lost.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.recv_from(buf).map(|(count, _)| count)
    }

    /// Like [`recv`](Self::recv), with the sender's address.
    pub fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.0.call(Direction::Read, |_| self.try_recv_from(buf))
    }

    /// The twin of [`recv`](Self::recv). Dropping it loses nothing.
    pub async fn recv_async(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.recv_from_async(buf).await.map(|(count, _)| count)
    }

    /// The twin of [`recv_from`](Self::recv_from). Dropping it loses nothing.
    pub fn recv_from_async(
        &self,
        buf: &mut [u8],
    ) -> impl Future<Output = io::Result<(usize, SocketAddr)>> + Send {
        self.0.call_async(Direction::Read, |_| self.try_recv_from(buf))
    }

    fn try_recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let ended = || self.0.is_read_shut() && !self.0.is_nonblocking();
        match self.0.get().recv_from(buf) {
            Err(e) if e.kind() == io::ErrorKind::WouldBlock && ended() => {
                Ok((0, SocketAddr::from_pathname("")?))
            }
            result => result,
        }
    }

    /// Ends receiving, sending or both. Calls that are waiting to do so return.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        if how != Shutdown::Write {
            self.0.set_read_shut();
        }
        self.0.call_once(|socket| socket.shutdown(how)).inspect(|()| self.0.recheck())
    }

    delegate! {
        /// Like [`connect`](Self::connect), to an address that may be an abstract one.
        fn connect_addr(address: &SocketAddr) -> ();
        /// The address to which it is bound.
        fn local_addr() -> SocketAddr;
        /// The address to which it is connected.
        fn peer_addr() -> SocketAddr;
    }
}
