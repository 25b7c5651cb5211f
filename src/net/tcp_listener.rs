//! A TCP server's socket.

use std::net::SocketAddr;
use std::{future, io};

use super::accept::{Incoming, Listener, accept};
use super::address::try_each;
use super::socket::{delegate, listen, socket_basics};
use super::{TcpStream, ToSocketAddrs, lookup_host_async};
use crate::io::Pollable;
use crate::reactor::Direction;
use crate::wait::exports::wait;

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
        wait(Self::bind_async(address))?
    }

    /// The twin of [`bind`](Self::bind). If it is dropped, nothing is bound.
    pub async fn bind_async(address: impl ToSocketAddrs) -> io::Result<Self> {
        let bind = |address: SocketAddr| listen(&address.into(), |s| s.set_reuse_address(true));
        let socket =
            try_each(lookup_host_async(address).await?, |a| future::ready(bind(a))).await?;
        Ok(Self(Pollable::new(socket.into())))
    }

    /// Waits for a connection. If it is interrupted, no connection is lost.
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.0.call(Direction::Read, accept_tcp)
    }

    /// The twin of [`accept`](Self::accept). Dropping it loses no connection.
    pub fn accept_async(&self) -> impl Future<Output = io::Result<(TcpStream, SocketAddr)>> + Send {
        self.0.call_async(Direction::Read, accept_tcp)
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

fn accept_tcp(listener: &std::net::TcpListener) -> io::Result<(TcpStream, SocketAddr)> {
    let (socket, address) = accept(listener)?;
    let address = address.as_socket().ok_or(io::ErrorKind::InvalidInput)?;
    Ok((TcpStream(Pollable::new(socket.into())), address))
}

impl Listener<TcpStream> for TcpListener {
    fn accept_stream(&self) -> io::Result<TcpStream> {
        self.accept().map(|(stream, _)| stream)
    }
}
