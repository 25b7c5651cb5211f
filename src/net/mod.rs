//! Sockets with the interface of [`std::net`] and [`std::os::unix::net`], whose calls wait
//! instead of blocking the worker.
//!
//! A socket belongs to no worker or processor. It may be used from any task, plain thread or
//! executor, and by several at once.
//!
//! # Differences from std
//!
//! - Every call that waits can be [interrupted](crate#interruption): reads, accepts and connects
//!   *take*, and writes *deliver*. [`WaitError::from_io`](crate::WaitError::from_io) recognises the
//!   error. A single call that is interrupted has transferred nothing; `read_exact` and `write_all`
//!   may have transferred a part.
//! - A read or write timeout is `TimedOut`, where std on Unix gives `WouldBlock`. Like
//!   `set_nonblocking`, it does not apply to the `*_async` twins.
//! - The descriptor itself is always in non-blocking mode, and so is any duplicate of it.
//! - Listeners ask for the longest backlog that the system allows.
//! - `incoming()` carries on past errors that concern one connection or a passing shortage.
//! - Connecting to a Unix listener whose queue is full, and `send_to` on a Unix datagram socket
//!   whose target is full, try again at intervals, since the kernel has no event for either.
//! - Addresses are given as this module's [`ToSocketAddrs`], so that names are looked up off the
//!   worker.

mod address;
mod incoming;
mod socket;
pub(crate) mod stream;
mod tcp_listener;
mod tcp_stream;
mod udp;
mod unix_datagram;
mod unix_listener;
mod unix_stream;

#[doc(no_inline)]
pub use std::net::{
    AddrParseError, IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, SocketAddrV6,
};

pub use address::{ToSocketAddrs, lookup_host, lookup_host_async};
pub use incoming::Incoming;
pub use tcp_listener::TcpListener;
pub use tcp_stream::TcpStream;
pub use udp::UdpSocket;
pub use unix_datagram::UnixDatagram;
pub use unix_listener::UnixListener;
pub use unix_stream::UnixStream;
