//! The signals by name.

#![forbid(unsafe_code)]

use std::fmt;

/// A kind of signal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signal(libc::c_int);

impl Signal {
    /// The signal with this number, for one that has no constant here.
    pub const fn from_raw(number: i32) -> Self {
        Self(number)
    }

    /// The signal's number.
    pub const fn as_raw(self) -> i32 {
        self.0
    }
}

macro_rules! signals {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        $($(#[$doc])* pub const $name: Signal = Signal(libc::$name);)*

        impl fmt::Display for Signal {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $($name => f.write_str(stringify!($name)),)*
                    Signal(number) => write!(f, "signal {number}"),
                }
            }
        }
    };
}

signals! {
    /// A timer that was set with `alarm` has run out.
    SIGALRM,
    /// A child process has exited or stopped.
    SIGCHLD,
    /// The process has been continued.
    SIGCONT,
    /// The terminal has gone. By convention, a request to reload the configuration.
    SIGHUP,
    /// Ctrl-C.
    SIGINT,
    /// Ends a process at once. It can be sent, but not subscribed to.
    SIGKILL,
    /// Ctrl-\.
    SIGQUIT,
    /// A request to stop.
    SIGTERM,
    /// Ctrl-Z.
    SIGTSTP,
    /// For the program's own use.
    SIGUSR1,
    /// For the program's own use.
    SIGUSR2,
    /// The terminal has changed its size.
    SIGWINCH,
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
