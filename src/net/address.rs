//! Addresses, and looking names up off the worker.

#![forbid(unsafe_code)]

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::{future, io, vec};

use self::sealed::{Describe, Target};
use crate::task::{CancelToken, background};
use crate::wait::wait_own;

/// What can be turned into socket addresses: the same types as for [`std::net::ToSocketAddrs`].
/// That trait would look a name up on the worker, and block it.
pub trait ToSocketAddrs: Describe {}

impl<T: Describe + ?Sized> ToSocketAddrs for T {}

mod sealed {
    #[derive(Debug)]
    pub enum Target {
        One(std::net::SocketAddr),
        Several(Vec<std::net::SocketAddr>),
        HostAndPort(String, u16),
        /// As `host:port`.
        Text(String),
    }

    pub trait Describe {
        fn describe(&self) -> Target;
    }
}

macro_rules! literal {
    ($($type:ty),*) => {$(
        impl Describe for $type {
            fn describe(&self) -> Target {
                Target::One((*self).into())
            }
        }
    )*};
}

literal!(SocketAddr, SocketAddrV4, SocketAddrV6, (IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16));

impl Describe for [SocketAddr] {
    fn describe(&self) -> Target {
        Target::Several(self.to_vec())
    }
}

impl Describe for (&str, u16) {
    fn describe(&self) -> Target {
        let &(host, port) = self;
        let name = |_| Target::HostAndPort(host.into(), port);
        host.parse::<IpAddr>().map_or_else(name, |ip| (ip, port).describe())
    }
}

impl Describe for (String, u16) {
    fn describe(&self) -> Target {
        (self.0.as_str(), self.1).describe()
    }
}

impl Describe for str {
    fn describe(&self) -> Target {
        self.parse::<SocketAddr>().map_or_else(|_| Target::Text(self.into()), |a| a.describe())
    }
}

impl Describe for String {
    fn describe(&self) -> Target {
        self.as_str().describe()
    }
}

impl<T: Describe + ?Sized> Describe for &T {
    fn describe(&self) -> Target {
        (**self).describe()
    }
}

type Addresses = vec::IntoIter<SocketAddr>;

/// Looks `address` up with the system's resolver, on a thread that is kept for that.
///
/// It [takes](crate#interruption), so an interrupted caller fails at once.
///
/// # Errors
/// The resolver's, or an interruption. The resolver cannot be stopped, so a lookup that is given
/// up runs on; no shutdown waits for it.
///
/// ```
/// let mut addresses = fibrant::net::lookup_host("localhost:80")?;
/// assert!(addresses.all(|address| address.ip().is_loopback()));
/// # std::io::Result::Ok(())
/// ```
pub fn lookup_host(address: impl ToSocketAddrs) -> io::Result<vec::IntoIter<SocketAddr>> {
    wait_own(lookup_host_async(address))?
}

/// The twin of [`lookup_host`]. Dropping it gives the lookup up.
pub fn lookup_host_async<A: ToSocketAddrs>(
    address: A,
) -> impl Future<Output = io::Result<vec::IntoIter<SocketAddr>>> + Send + use<A> {
    look_up(address.describe())
}

async fn look_up(target: Target) -> io::Result<Addresses> {
    use std::net::ToSocketAddrs as _;
    match target {
        Target::One(address) => Ok(vec![address].into_iter()),
        Target::Several(addresses) => Ok(addresses.into_iter()),
        Target::HostAndPort(host, port) => resolve(move || (host, port).to_socket_addrs()).await,
        Target::Text(text) => resolve(move || text.to_socket_addrs()).await,
    }
}

/// The address, if it is a single one that needs no lookup. This allocates nothing.
pub(super) fn literal(address: &impl ToSocketAddrs) -> Option<SocketAddr> {
    if let Target::One(address) = address.describe() { Some(address) } else { None }
}

/// Like [`lookup_host`], but without a name to look up it is not a call that could wait.
pub(super) fn look_up_if_named(address: impl ToSocketAddrs) -> io::Result<Addresses> {
    match address.describe() {
        Target::One(address) => Ok(vec![address].into_iter()),
        Target::Several(addresses) => Ok(addresses.into_iter()),
        name => wait_own(look_up(name))?,
    }
}

pub(super) async fn first_address(address: impl ToSocketAddrs) -> io::Result<SocketAddr> {
    lookup_host_async(address).await?.next().ok_or_else(no_addresses)
}

fn no_addresses() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "could not resolve to any addresses")
}

async fn resolve(
    resolver: impl FnOnce() -> io::Result<Addresses> + Send + 'static,
) -> io::Result<Addresses> {
    /// Spares the threads a lookup that is given up while it is queued.
    struct GiveUp(CancelToken);

    impl Drop for GiveUp {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }

    let lookup = background::spawn_blocking(resolver)?;
    let _give_up = GiveUp(lookup.cancel_token());
    lookup.await?
}

/// Tries each address in turn, and gives the first success or the last error.
pub(super) async fn try_each<T, F: Future<Output = io::Result<T>>>(
    addresses: Addresses,
    mut attempt: impl FnMut(SocketAddr) -> F,
) -> io::Result<T> {
    let mut last_error = None;
    for address in addresses {
        match attempt(address).await {
            Ok(value) => return Ok(value),
            Err(error) => last_error = Some(error),
        }
    }
    Err(last_error.unwrap_or_else(no_addresses))
}

/// Like [`try_each`], for attempts that do not wait.
// Not inlined: a task that migrates must not keep the address of `errno`.
#[inline(never)]
pub(super) fn try_each_now<T>(
    addresses: Addresses,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let attempts = pin!(try_each(addresses, |address| future::ready(attempt(address))));
    match attempts.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("every attempt is ready"),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;
    use crate::{TaskProcessor, WaitError, with_timeout};

    #[test]
    fn a_hung_resolver_holds_up_neither_the_deadline_nor_the_worker_nor_shutdown() {
        let (release, hang) = mpsc::channel::<()>();
        let processor = TaskProcessor::builder().workers(1).build().unwrap();
        let result = processor.run(|| {
            let lookup = resolve(move || {
                let _ = hang.recv_timeout(Duration::from_secs(60));
                Ok(Vec::new().into_iter())
            });
            with_timeout(Duration::from_millis(20), || wait_own(lookup)).map(drop)
        });
        assert_eq!(result, Err(WaitError::TimedOut));
        processor.shutdown(Duration::from_secs(30)).unwrap();
        drop(release);
    }
}
