//! UDP.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use super::address::{first_address, literal, look_up_if_named, try_each_now};
use super::socket::{delegate, socket_basics, socket_transfers, transfer};
use super::{ToSocketAddrs, lookup_host_async};
use crate::io::Pollable;
use crate::reactor::Direction;
use crate::wait::wait_own;

/// A UDP socket, like [`std::net::UdpSocket`].
///
/// ```
/// use fibrant::net::UdpSocket;
///
/// let (server, client) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
/// client.send_to(b"ping", server.local_addr()?)?;
/// assert_eq!(server.recv_from(&mut [0; 16])?, (4, client.local_addr()?));
/// # std::io::Result::Ok(())
/// ```
pub struct UdpSocket(Pollable<std::net::UdpSocket>);

socket_basics!(UdpSocket, std::net::UdpSocket);
socket_transfers!(UdpSocket);

impl UdpSocket {
    /// Binds to the first of the addresses that works. It waits, and can be interrupted, only if a
    /// name has to be looked up.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        Self::from_std(try_each_now(look_up_if_named(address)?, std::net::UdpSocket::bind)?)
    }

    /// The twin of [`bind`](Self::bind). If it is dropped, nothing is bound.
    pub async fn bind_async(address: impl ToSocketAddrs) -> io::Result<Self> {
        Self::from_std(try_each_now(lookup_host_async(address).await?, std::net::UdpSocket::bind)?)
    }

    /// Fixes the peer for `send` and `recv`. It waits only as [`bind`](Self::bind) does.
    pub fn connect(&self, address: impl ToSocketAddrs) -> io::Result<()> {
        try_each_now(look_up_if_named(address)?, |address| self.0.get().connect(address))
    }

    /// The twin of [`connect`](Self::connect). If it is dropped, nothing has changed.
    pub async fn connect_async(&self, address: impl ToSocketAddrs) -> io::Result<()> {
        try_each_now(lookup_host_async(address).await?, |address| self.0.get().connect(address))
    }

    /// Sends a datagram to the first of the addresses. If it is interrupted, nothing is sent.
    ///
    /// It [delivers](crate#interruption), so an interrupted caller fails only if it has to wait.
    pub fn send_to(&self, buf: &[u8], address: impl ToSocketAddrs) -> io::Result<usize> {
        let address = literal(&address).map_or_else(|| wait_own(first_address(address))?, Ok)?;
        self.0.call(Direction::Write, |socket| socket.send_to(buf, address))
    }

    /// The twin of [`send_to`](Self::send_to). If it is dropped, nothing has been sent.
    pub async fn send_to_async(
        &self,
        buf: &[u8],
        address: impl ToSocketAddrs,
    ) -> io::Result<usize> {
        let address = match literal(&address) {
            Some(literal) => literal,
            None => first_address(address).await?,
        };
        self.0.call_async(Direction::Write, |socket| socket.send_to(buf, address)).await
    }

    transfer! {
        /// Sends a datagram to the connected peer.
        Write fn send | send_async(buf: &[u8]) -> usize = |socket| socket.send(buf);
        /// Receives a datagram from the connected peer. What does not fit is discarded.
        Read fn recv | recv_async(buf: &mut [u8]) -> usize = |socket| socket.recv(buf);
        /// Receives a datagram and its sender's address. What does not fit is discarded.
        Read fn recv_from | recv_from_async(buf: &mut [u8]) -> (usize, SocketAddr) = |socket| socket.recv_from(buf);
        /// Like `recv`, but leaves the datagram to be received again.
        Read fn peek | peek_async(buf: &mut [u8]) -> usize = |socket| socket.peek(buf);
        /// Like `recv_from`, but leaves the datagram to be received again.
        Read fn peek_from | peek_from_async(buf: &mut [u8]) -> (usize, SocketAddr) = |socket| socket.peek_from(buf);
    }

    delegate! {
        /// The address to which it is bound.
        fn local_addr() -> SocketAddr;
        /// The address to which it is connected.
        fn peer_addr() -> SocketAddr;
        /// Sets `SO_BROADCAST`.
        fn set_broadcast(broadcast: bool) -> ();
        /// The value of `SO_BROADCAST`.
        fn broadcast() -> bool;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> ();
        /// The value of `IP_TTL`.
        fn ttl() -> u32;
        /// Sets `IP_MULTICAST_LOOP`.
        fn set_multicast_loop_v4(on: bool) -> ();
        /// The value of `IP_MULTICAST_LOOP`.
        fn multicast_loop_v4() -> bool;
        /// Sets `IP_MULTICAST_TTL`.
        fn set_multicast_ttl_v4(ttl: u32) -> ();
        /// The value of `IP_MULTICAST_TTL`.
        fn multicast_ttl_v4() -> u32;
        /// Sets `IPV6_MULTICAST_LOOP`.
        fn set_multicast_loop_v6(on: bool) -> ();
        /// The value of `IPV6_MULTICAST_LOOP`.
        fn multicast_loop_v6() -> bool;
        /// Joins an IPv4 multicast group on the interface with the given address.
        fn join_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Joins an IPv6 multicast group on the interface with the given index.
        fn join_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
        /// Leaves an IPv4 multicast group.
        fn leave_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Leaves an IPv6 multicast group.
        fn leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
    }
}
