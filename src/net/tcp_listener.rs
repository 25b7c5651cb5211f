//! A TCP server's socket.

use std::io;
use std::net::SocketAddr;

use socket2::{Domain, SockRef, Type};

use super::address::{look_up_if_named, try_each_now};
use super::incoming::{Incoming, Listener};
use super::socket::{delegate, open, socket_basics, transfer};
use super::{TcpStream, ToSocketAddrs, lookup_host_async};
use crate::io::Pollable;

/// Listens for TCP connections, like [`std::net::TcpListener`].
///
/// ```
/// use std::io::{Read, Write};
/// use fibrant::net::{TcpListener, TcpStream};
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// let address = listener.local_addr()?;
/// fibrant::spawn(move || listener.accept()?.0.write_all(b"hello"));
///
/// let mut greeting = String::new();
/// TcpStream::connect(address)?.read_to_string(&mut greeting)?;
/// assert_eq!(greeting, "hello");
/// # std::io::Result::Ok(())
/// ```
pub struct TcpListener(Pollable<std::net::TcpListener>);

socket_basics!(TcpListener, std::net::TcpListener);

impl TcpListener {
    /// Listens on the first of the addresses that works, with `SO_REUSEADDR`. It waits, and can be
    /// interrupted, only if a name has to be looked up.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        try_each_now(look_up_if_named(address)?, listen)
    }

    /// The twin of [`bind`](Self::bind). If it is dropped, nothing is bound.
    pub async fn bind_async(address: impl ToSocketAddrs) -> io::Result<Self> {
        try_each_now(lookup_host_async(address).await?, listen)
    }

    transfer! {
        /// Waits for a connection.
        Read fn accept | accept_async() -> (TcpStream, SocketAddr) = accept;
    }

    /// The connections as they come. Unlike `accept`, it [carries on](Incoming) past errors that
    /// should not stop a server.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming::new(self)
    }

    delegate! {
        /// The address on which it listens.
        fn local_addr() -> SocketAddr;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> ();
        /// The value of `IP_TTL`.
        fn ttl() -> u32;
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = open(Domain::for_address(address), Type::STREAM)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    // The kernel lowers it to its own limit.
    socket.listen(libc::c_int::MAX)?;
    Ok(TcpListener(Pollable::new(socket.into())))
}

fn accept(listener: &std::net::TcpListener) -> io::Result<(TcpStream, SocketAddr)> {
    let listener = SockRef::from(listener);
    #[cfg(target_os = "linux")]
    let (socket, address) = listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?;
    #[cfg(not(target_os = "linux"))]
    let (socket, address) =
        listener.accept().and_then(|new| new.0.set_nonblocking(true).map(|()| new))?;
    let address = address.as_socket().ok_or(io::ErrorKind::InvalidInput)?;
    Ok((TcpStream(Pollable::new(socket.into())), address))
}

impl Listener<TcpStream> for TcpListener {
    fn accept_stream(&self) -> io::Result<TcpStream> {
        self.accept().map(|(stream, _)| stream)
    }
}
