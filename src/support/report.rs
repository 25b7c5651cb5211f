//! Telling the user what has gone wrong.

#![forbid(unsafe_code)]

use std::fmt::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;
use std::{process, thread};

use super::contain_panic;

/// How long the logger gets to take a report before it counts as stuck.
const LOGGER_PATIENCE: Duration = Duration::from_millis(500);

/// Sends a warning to the program's logger, or to stderr if it has none.
#[cold]
pub(crate) fn warn(message: fmt::Arguments<'_>) {
    contain_panic(|| {
        if log::max_level() == log::LevelFilter::Off {
            eprintln!("fibrant: {message}");
        } else {
            log::warn!(target: "fibrant", "{message}");
        }
    });
}

/// Like [`warn`], for a report that something is stuck. The logger may be part of that, so it is
/// called on a thread of its own, and if it does not return, the report goes straight to stderr.
#[cold]
pub(crate) fn warn_even_if_stuck(message: fmt::Arguments<'_>) {
    // Keeps a stuck logger from collecting threads. Relaxed: it guards no data.
    static STUCK: AtomicBool = AtomicBool::new(false);

    let (text, (logged, returned)) = (message.to_string(), mpsc::sync_channel(0));
    let log = move || {
        warn(format_args!("{text}"));
        // This fails once the reporter has given up, and by then it has set the flag.
        if logged.send(()).is_err() {
            STUCK.store(false, Relaxed);
        }
    };
    if !STUCK.load(Relaxed)
        && thread::Builder::new().name("fibrant-report".into()).spawn(log).is_ok()
    {
        if returned.recv_timeout(LOGGER_PATIENCE).is_ok() {
            return;
        }
        STUCK.store(true, Relaxed);
    }
    drop(returned);
    let _ = RawStderr.write_str(&format!("fibrant: {message}\n"));
}

/// Ends the process, for a fault that neither an error nor a panic could contain.
#[cold]
pub(crate) fn abort(reason: &str) -> ! {
    let _ = writeln!(RawStderr, "fibrant: {reason}");
    process::abort()
}

/// Standard error without std's lock. It may be used in a signal handler.
pub(crate) struct RawStderr;

impl Write for RawStderr {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let write = || rustix::io::write(rustix::stdio::stderr(), rest);
            rest = &rest[rustix::io::retry_on_intr(write).map_err(|_| fmt::Error)?..];
        }
        Ok(())
    }
}
