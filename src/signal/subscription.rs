//! Receiving signals. The handler writes each one's number to the subscription's own pipe.

use std::io::{self, PipeReader, Read, Write};
use std::sync::Arc;

use signal_hook_registry::{FORBIDDEN, SigId};

use super::Signal;
use crate::io::{Fd, pipe};
use crate::support::os::is_signal;

/// Starts catching `signals`. Each subscription gets each of them that comes from now on.
///
/// A signal that has once been subscribed to never has its default effect again, even after the
/// subscription is dropped, since other libraries may be sharing the handler. So keep the
/// subscription for as long as the program should react.
///
/// # Errors
/// `InvalidInput` for a signal that does not exist or cannot be caught, or if there are none.
#[inline(never)]
pub fn subscribe(signals: impl IntoIterator<Item = Signal>) -> io::Result<Subscription> {
    let mut signals: Vec<_> = signals.into_iter().collect();
    signals.sort_by_key(|signal| signal.as_raw());
    signals.dedup();
    let invalid = |message| io::Error::new(io::ErrorKind::InvalidInput, message);
    if signals.is_empty() {
        return Err(invalid("a subscription needs at least one signal".into()));
    }
    let number = |signal: Signal| {
        let catchable = u8::try_from(signal.as_raw())
            .ok()
            .filter(|&n| is_signal(n.into()) && !FORBIDDEN.contains(&n.into()));
        catchable.ok_or_else(|| invalid(format!("{signal} cannot be subscribed to")))
    };
    // All are checked first, since catching one cannot be undone.
    let numbers: Vec<u8> = signals.into_iter().map(number).collect::<Result<_, _>>()?;

    let (reader, writer) = pipe()?;
    let (mut subscription, writer) = (Subscription { hooks: Vec::new(), reader }, Arc::new(writer));
    for number in numbers {
        let writer = Arc::clone(&writer);
        // A pipe that is full holds thousands of signals that nobody has asked for.
        let hook = move || _ = writer.get_ref().write(&[number]);
        // SAFETY: the hook makes one non-blocking `write`, which is async-signal-safe, and the
        // registry keeps `errno`.
        subscription.hooks.push(unsafe { signal_hook_registry::register(number.into(), hook) }?);
    }
    Ok(subscription)
}

/// The signals that have come since [`subscribe`], in order. None is missed between waits, except
/// that the kernel merges a signal with one of its kind that it has not delivered yet.
#[derive(Debug)]
pub struct Subscription {
    hooks: Vec<SigId>,
    reader: Fd<PipeReader>,
}

fn next(mut reader: &PipeReader) -> io::Result<Signal> {
    let mut number = [0];
    reader.read_exact(&mut number).map(|()| Signal::from_raw(number[0].into()))
}

impl Subscription {
    /// Waits for the next signal. If it is interrupted, none is lost.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn recv(&self) -> io::Result<Signal> {
        self.reader.read_with(next)
    }

    /// The twin of [`recv`](Self::recv). Dropping it loses no signal.
    pub fn recv_async(&self) -> impl Future<Output = io::Result<Signal>> + Send {
        self.reader.read_with_async(next)
    }

    /// The next signal, if one has come.
    #[inline(never)]
    pub fn try_recv(&self) -> Option<Signal> {
        next(self.reader.get_ref()).ok()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // Before the reader closes, or a hook could raise `SIGPIPE`.
        self.hooks.drain(..).for_each(|hook| _ = signal_hook_registry::unregister(hook));
    }
}
