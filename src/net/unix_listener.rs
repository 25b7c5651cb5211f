//! A Unix server's socket.

use std::io;
use std::os::unix::net::{self as std_net, SocketAddr};
use std::path::Path;

use super::UnixStream;
use super::incoming::{Incoming, Listener};
use super::socket::{delegate, socket_basics, transfer};
use crate::io::Pollable;

/// Listens for connections on a Unix socket, like [`std::os::unix::net::UnixListener`].
///
/// ```
/// use std::io::{self, Write};
/// use fibrant::net::{UnixListener, UnixStream};
///
/// let path = std::env::temp_dir().join(format!("fibrant-socket-{}", std::process::id()));
/// let listener = UnixListener::bind(&path)?;
/// fibrant::spawn(move || listener.accept()?.0.write_all(b"hello"));
/// assert_eq!(io::read_to_string(UnixStream::connect(&path)?)?, "hello");
/// std::fs::remove_file(path)?;
/// # std::io::Result::Ok(())
/// ```
pub struct UnixListener(Pollable<std_net::UnixListener>);

socket_basics!(UnixListener, std_net::UnixListener);

impl UnixListener {
    /// Makes a socket file at `path`, and listens on it. Dropping the listener leaves the file.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Listens on `address`, which may be an abstract one.
    #[inline(never)]
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        Self::from_std(std_net::UnixListener::bind_addr(address)?)
    }

    transfer! {
        /// Waits for a connection.
        Read fn accept | accept_async() -> (UnixStream, SocketAddr) = |listener| {
            let (stream, address) = listener.accept()?;
            Ok((UnixStream::from_new(stream)?, address))
        };
    }

    /// The connections as they come. Unlike `accept`, it [carries on](Incoming) past errors that
    /// should not stop a server.
    pub fn incoming(&self) -> Incoming<'_, UnixStream> {
        Incoming::new(self)
    }

    delegate! {
        /// The address on which it listens.
        fn local_addr() -> SocketAddr;
    }
}

impl Listener<UnixStream> for UnixListener {
    fn accept_stream(&self) -> io::Result<UnixStream> {
        self.accept().map(|(stream, _)| stream)
    }
}

impl<'a> IntoIterator for &'a UnixListener {
    type Item = io::Result<UnixStream>;
    type IntoIter = Incoming<'a, UnixStream>;

    fn into_iter(self) -> Self::IntoIter {
        self.incoming()
    }
}
