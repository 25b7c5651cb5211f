//! A stackful generator that carries one of a task's calls off to another task.

use std::future::poll_fn;
use std::os::unix::process::ExitStatusExt;
use std::task::Poll;

use corosensei::Coroutine;

use crate::support::*;

fibrant::task_local!(static TABLE: Vec<u64> = vec![7; 64]);

/// `body` is given the way to suspend. Its task ends before the generator is resumed, or is `alive`.
fn assert_aborts(alive: bool, body: fn(&dyn Fn())) {
    let ended = in_child(move || {
        limit_resource(libc::RLIMIT_CORE as _, 0);
        processor(1).run(|| {
            let (tx, rx) = fibrant::sync::oneshot::channel();
            fibrant::spawn_local(move || {
                let mut generator =
                    Coroutine::<(), (), ()>::new(move |out, ()| body(&|| out.suspend(())));
                generator.resume(());
                _ = tx.send(generator);
                if alive {
                    _ = fibrant::allow_waits(|| fibrant::sleep(FOREVER));
                }
            });
            rx.recv().unwrap().resume(());
        });
    });
    assert_eq!(ended.status.signal(), Some(libc::SIGABRT), "{}", ended.stderr);
    assert!(ended.stderr.contains("a generator was suspended"), "{}", ended.stderr);
}

fn suspend_in_a_poll(suspend: &dyn Fn()) {
    fibrant::block_on(poll_fn(|_| {
        suspend();
        Poll::Pending
    }))
}

macro_rules! escapes {
    ($($name:ident: $alive:literal, $body:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_aborts($alive, $body);
        }
    )*};
}

escapes! {
    a_task_local_aborts: false, |suspend| TABLE.with(|table| {
        suspend();
        assert_eq!(table[0], 7);
    });
    a_timeout_aborts: false, |suspend| fibrant::with_timeout(LIMIT, suspend);
    a_timeout_of_a_live_task_aborts: true, |suspend| fibrant::with_timeout(LIMIT, suspend);
    a_shield_aborts: false, |suspend| fibrant::shield(suspend);
    a_scope_aborts: false, |suspend| fibrant::scope(|_| suspend());
    a_wait_aborts: false, suspend_in_a_poll;
    a_wait_of_a_live_task_aborts: true, suspend_in_a_poll;
}

#[test]
fn a_generator_that_stays_in_its_task_works() {
    on(1, || {
        let mut generator = Coroutine::<(), u64, ()>::new(|out, ()| {
            let each = |number: &u64| {
                fibrant::yield_now();
                out.suspend(*number);
            };
            fibrant::with_timeout(LIMIT, || TABLE.with(|table| table.iter().for_each(each)));
        });
        assert_eq!(std::iter::from_fn(|| generator.resume(()).as_yield()).sum::<u64>(), 7 * 64);
    });
}
