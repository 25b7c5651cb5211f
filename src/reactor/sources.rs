//! Which reactors watch a descriptor, and for what.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;

use mio::unix::SourceFd;
use mio::{Interest, Token};

use super::Reactor;

/// The hook through which a driver reports a descriptor's events.
pub(crate) trait Source: Send + Sync {
    fn on_edge(&self, edge: Edge);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

/// What may have become possible on a descriptor.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    /// Indexed by [`Direction`].
    pub(crate) ready: [bool; 2],
    /// A hang-up, an error or urgent data: a short read no longer means that nothing is left.
    pub(crate) irregular: bool,
}

impl Edge {
    pub(crate) const RECHECK: Self = Self { ready: [true; 2], irregular: false };
}

impl From<&mio::event::Event> for Edge {
    fn from(event: &mio::event::Event) -> Self {
        let irregular = event.is_read_closed() || event.is_error() || event.is_priority();
        let writable = event.is_writable() || event.is_write_closed() || event.is_error();
        Self { ready: [event.is_readable() || irregular, writable], irregular }
    }
}

/// Asks the kernel whether a call in `direction` would return at once, if only with an error.
pub(crate) fn is_ready(fd: BorrowedFd<'_>, direction: Direction) -> io::Result<bool> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let events = [PollFlags::IN, PollFlags::OUT][direction as usize];
    Ok(poll(&mut [PollFd::from_borrowed_fd(fd, events)], Some(&Timespec::default()))? > 0)
}

impl Reactor {
    #[inline]
    pub(crate) fn has_sources(&self) -> bool {
        self.source_count() > 0
    }
}

/// The reactors that watch one descriptor: those of the workers on which it is waited for.
#[derive(Default)]
pub(crate) struct Registrations(Vec<Registration>);

struct Registration {
    reactor: Arc<Reactor>,
    token: Token,
    /// Indexed by [`Direction`].
    watched: [bool; 2],
}

impl Registrations {
    /// Has `reactor` report `direction` to `source`, and says whether it did not before.
    pub(crate) fn add(
        &mut self,
        fd: RawFd,
        direction: Direction,
        reactor: &Arc<Reactor>,
        source: impl FnOnce() -> Arc<dyn Source>,
    ) -> io::Result<bool> {
        let known = self.0.iter().position(|r| Arc::ptr_eq(&r.reactor, reactor));
        if known.is_some_and(|index| self.0[index].watched[direction as usize]) {
            return Ok(false);
        }
        let index = known.unwrap_or_else(|| {
            let token = reactor.add_source(source());
            // Nearly every descriptor has one, and there may be millions of descriptors.
            self.0.reserve_exact(1);
            self.0.push(Registration { reactor: Arc::clone(reactor), token, watched: [false; 2] });
            self.0.len() - 1
        });
        let result = self.0[index].set(fd, direction, true);
        self.prune();
        result.map(|()| true)
    }

    /// Has all reactors but `kept` stop reporting `direction`.
    pub(crate) fn remove_others(&mut self, fd: RawFd, direction: Direction, kept: &Arc<Reactor>) {
        for other in self.0.iter_mut().filter(|r| !Arc::ptr_eq(&r.reactor, kept)) {
            // A registration that stays costs spurious events at worst.
            let _ = other.set(fd, direction, false);
        }
        self.prune();
    }

    fn prune(&mut self) {
        self.0.retain(|r| r.watched != [false; 2] && !r.reactor.is_closed());
    }

    /// Must precede the closing of `fd`: epoll would go on watching a duplicate.
    pub(crate) fn clear(&mut self, fd: RawFd) {
        for registration in self.0.drain(..) {
            let _ = registration.reactor.with_registry(|r| r.deregister(&mut SourceFd(&fd)));
        }
    }
}

impl Registration {
    fn set(&mut self, fd: RawFd, direction: Direction, watch: bool) -> io::Result<()> {
        let mut wanted = self.watched;
        wanted[direction as usize] = watch;
        let source = &mut SourceFd(&fd);
        self.reactor.with_registry(|registry| {
            match (interest(self.watched), interest(wanted)) {
                (old, new) if old == new => Ok(()),
                (None, Some(new)) => registry.register(source, self.token, new),
                (Some(_), Some(new)) => registry.reregister(source, self.token, new),
                (_, None) => registry.deregister(source),
            }
        })?;
        self.watched = wanted;
        Ok(())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.reactor.remove_source(self.token);
    }
}

fn interest(watched: [bool; 2]) -> Option<Interest> {
    #[cfg(target_os = "linux")]
    const READ: Interest = Interest::READABLE.add(Interest::PRIORITY);
    #[cfg(not(target_os = "linux"))]
    const READ: Interest = Interest::READABLE;
    match watched {
        [true, true] => Some(READ | Interest::WRITABLE),
        [true, false] => Some(READ),
        [false, true] => Some(Interest::WRITABLE),
        [false, false] => None,
    }
}
