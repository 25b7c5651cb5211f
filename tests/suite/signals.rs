//! `signal`.

use std::io::ErrorKind;

use fibrant::signal::{self, SIGHUP, SIGKILL, SIGUSR1, SIGUSR2, Signal};
use fibrant::{block_on, spawn, with_timeout};

use crate::support::*;

fn raise(signal: Signal) {
    // SAFETY: no preconditions.
    assert_eq!(unsafe { libc::raise(signal.as_raw()) }, 0);
}

#[test]
fn each_subscription_gets_its_signals_in_order_and_misses_none_between_waits() {
    alone(|| {
        on(1, || {
            let descriptors = open_descriptors();
            let both = signal::subscribe([SIGUSR1, SIGUSR2, SIGUSR1]).unwrap();
            let one = signal::subscribe([SIGUSR2]).unwrap();
            assert_eq!(
                with_timeout(ms(1), || both.recv()).unwrap_err().kind(),
                ErrorKind::TimedOut
            );
            let sent = [SIGUSR2, SIGUSR1, SIGUSR1, SIGUSR2];
            sent.into_iter().for_each(raise);
            assert_eq!(sent.map(|_| both.recv().unwrap()), sent);
            assert_eq!([(); 3].map(|()| one.try_recv()), [Some(SIGUSR2), Some(SIGUSR2), None]);

            drop(both);
            spawn(|| raise(SIGUSR2));
            assert_eq!(block_on(one.recv_async()).unwrap().to_string(), "SIGUSR2");
            drop(one);
            assert_eq!(open_descriptors(), descriptors);
        });
    });
}

#[test]
fn signals_that_cannot_be_caught_are_refused() {
    let bad =
        [SIGKILL, Signal::from_raw(libc::SIGSEGV), Signal::from_raw(-1), Signal::from_raw(200)];
    for signals in bad.map(|signal| vec![signal]).into_iter().chain([vec![], vec![SIGHUP, SIGKILL]])
    {
        assert_eq!(signal::subscribe(signals).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_subscription_that_is_refused_catches_nothing() {
    let ended = in_child(|| {
        signal::subscribe([SIGUSR1, Signal::from_raw(200)]).unwrap_err();
        raise(SIGUSR1);
    });
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&ended.status), Some(libc::SIGUSR1));
}
