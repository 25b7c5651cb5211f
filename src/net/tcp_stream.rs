//! A TCP connection.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use socket2::{Domain, SockRef, Type};

use super::address::try_each;
use super::socket::{delegate, open, socket_basics, socket_transfers, transfer};
use super::stream::stream_io;
use super::{ToSocketAddrs, lookup_host_async};
use crate::io::Pollable;
use crate::reactor::Direction;
use crate::wait::{Effect, Limit, fresh_now, wait_own, wait_own_with};

/// A TCP connection, like [`std::net::TcpStream`]. See [`TcpListener`](super::TcpListener) for an
/// example.
///
/// `&TcpStream` is `Read` and `Write` too, so one task can read while another writes.
pub struct TcpStream(pub(crate) Pollable<std::net::TcpStream>);

socket_basics!(TcpStream, std::net::TcpStream);
socket_transfers!(TcpStream);
stream_io!(TcpStream);

impl TcpStream {
    /// Connects to the first of the addresses that accepts. An interruption ends the whole call.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn connect(address: impl ToSocketAddrs) -> io::Result<Self> {
        wait_own(Self::connect_async(address))?
    }

    /// Connects to `address` within `timeout`.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// `TimedOut` if that runs out, and `InvalidInput` if it is zero.
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> io::Result<Self> {
        if timeout.is_zero() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the timeout is zero"));
        }
        let limit = Limit::until(fresh_now().plus(timeout));
        wait_own_with(Effect::Takes, limit, Self::connect_to(*address))?
    }

    /// The twin of [`connect`](Self::connect). Dropping it closes the socket.
    pub async fn connect_async(address: impl ToSocketAddrs) -> io::Result<Self> {
        try_each(lookup_host_async(address).await?, Self::connect_to).await
    }

    async fn connect_to(address: SocketAddr) -> io::Result<Self> {
        let socket = open(Domain::for_address(address), Type::STREAM)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let stream = Self(Pollable::new(socket.into()));
        let check = |socket: &std::net::TcpStream| match socket.peer_addr() {
            Ok(_) => Ok(()),
            // A connection that fails after this check makes an edge.
            Err(_) => Err(socket.take_error()?.unwrap_or(io::ErrorKind::WouldBlock.into())),
        };
        stream.0.call_async(Direction::Write, check).await?;
        Ok(stream)
    }

    transfer! {
        /// Like `read`, but leaves the data to be read again.
        Read fn peek | peek_async(buf: &mut [u8]) -> usize = |socket| socket.peek(buf);
    }

    /// Sets `SO_LINGER`. With zero, closing resets the connection. With more, the kernel blocks
    /// whoever drops the stream, and so their worker, until the data has gone or the time is up.
    pub fn set_linger(&self, linger: Option<Duration>) -> io::Result<()> {
        self.0.call_once(|socket| SockRef::from(socket).set_linger(linger))
    }

    /// The value of `SO_LINGER`.
    pub fn linger(&self) -> io::Result<Option<Duration>> {
        self.0.call_once(|socket| SockRef::from(socket).linger())
    }

    delegate! {
        /// This end's address.
        fn local_addr() -> SocketAddr;
        /// The other end's address.
        fn peer_addr() -> SocketAddr;
        /// Ends reading, writing or both. Calls that are waiting to do so return.
        fn shutdown(how: Shutdown) -> ();
        /// Sets `TCP_NODELAY`.
        fn set_nodelay(nodelay: bool) -> ();
        /// The value of `TCP_NODELAY`.
        fn nodelay() -> bool;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> ();
        /// The value of `IP_TTL`.
        fn ttl() -> u32;
    }
}
