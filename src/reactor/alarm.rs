//! Ends a driver's poll after a delay that is finer than epoll's milliseconds. Any thread can
//! set it, without waking the driver's thread to do so.

#![forbid(unsafe_code)]

pub(super) use imp::Alarm;

#[cfg(target_os = "linux")]
mod imp {
    use std::io;
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::time::Duration;

    use mio::unix::SourceFd;
    use mio::{Interest, Registry, Token};
    use rustix::time::{
        self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec,
    };

    pub(in crate::reactor) struct Alarm(OwnedFd);

    impl Alarm {
        pub(in crate::reactor) fn new(registry: &Registry, token: Token) -> io::Result<Self> {
            let fd = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
            // Setting a timerfd clears it, so it makes a new edge each time without being read.
            registry.register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)?;
            Ok(Self(fd))
        }

        /// Replaces the previous setting. `delay` is under a second. Says whether it is set.
        pub(in crate::reactor) fn set(&self, delay: Duration) -> bool {
            // Zero would mean never.
            let it_value = Timespec { tv_sec: 0, tv_nsec: delay.subsec_nanos().max(1) as _ };
            let setting = Itimerspec { it_value, it_interval: Timespec::default() };
            time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &setting).is_ok()
        }
    }
}

/// kqueue takes precise timeouts, so there the driver is woken at once and sets its own.
#[cfg(not(target_os = "linux"))]
mod imp {
    pub(in crate::reactor) struct Alarm;

    impl Alarm {
        pub(in crate::reactor) fn new(_: &mio::Registry, _: mio::Token) -> std::io::Result<Self> {
            Ok(Self)
        }

        pub(in crate::reactor) fn set(&self, _: std::time::Duration) -> bool {
            false
        }
    }
}
