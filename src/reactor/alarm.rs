//! Ends a driver's poll after a delay that is finer than epoll's milliseconds. Any thread can
//! set it, without waking the driver's thread to do so.

pub(super) use imp::Alarm;

#[cfg(target_os = "linux")]
mod imp {
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
    use std::time::Duration;
    use std::{io, mem, ptr};

    use mio::unix::SourceFd;
    use mio::{Interest, Registry, Token};

    pub(in crate::reactor) struct Alarm(OwnedFd);

    impl Alarm {
        pub(in crate::reactor) fn new(registry: &Registry, token: Token) -> io::Result<Self> {
            // SAFETY: no preconditions.
            let fd = unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC) };
            if fd < 0 {
                return Err(io::Error::last_os_error());
            }
            // SAFETY: the descriptor is new.
            let alarm = Self(unsafe { OwnedFd::from_raw_fd(fd) });
            // Setting a timerfd clears it, so it makes a new edge each time without being read.
            registry.register(&mut SourceFd(&fd), token, Interest::READABLE)?;
            Ok(alarm)
        }

        /// Replaces the previous setting. `delay` is under a second. Says whether it is set.
        pub(in crate::reactor) fn set(&self, delay: Duration) -> bool {
            // SAFETY: all zeroes is a valid `itimerspec`, and the descriptor is open.
            unsafe {
                let mut setting: libc::itimerspec = mem::zeroed();
                // Zero would mean never.
                setting.it_value.tv_nsec = delay.subsec_nanos().max(1) as _;
                libc::timerfd_settime(self.0.as_raw_fd(), 0, &setting, ptr::null_mut()) == 0
            }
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
