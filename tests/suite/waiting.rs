//! What holds for every primitive, with every kind of waiter.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};
use std::{mem, thread};

use fibrant::WaitError::{self, Cancelled, TimedOut};
use fibrant::sync::oneshot;
use fibrant::{Handle, block_on, sleep, timeout_async, with_timeout};

use crate::subjects::{Giving, Subject, for_each_subject};
use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Task,
    Migratable,
    Async,
    Thread,
    ForeignExecutor,
}

const KINDS: [Kind; 5] =
    [Kind::Task, Kind::Migratable, Kind::Async, Kind::Thread, Kind::ForeignExecutor];

/// Starts a waiter that gives up after `timeout`, and gives the receiver of its result.
fn start(
    kind: Kind,
    subject: &Subject,
    timeout: Duration,
) -> oneshot::Receiver<Result<(), WaitError>> {
    let ((tx, rx), subject) = (oneshot::channel(), subject.clone());
    if matches!(kind, Kind::Async | Kind::ForeignExecutor) {
        let waiter =
            async move { _ = tx.send(timeout_async(timeout, (subject.wait_async)()).await) };
        match kind {
            Kind::Async => drop(fibrant::spawn_async(waiter)),
            _ => drop(thread::spawn(|| futures::executor::block_on(waiter))),
        }
        return rx;
    }
    let waiter = move || _ = tx.send(with_timeout(timeout, || (subject.wait)()));
    match kind {
        Kind::Task => drop(fibrant::spawn(waiter)),
        Kind::Migratable => drop(migratable().spawn_on(&Handle::current(), waiter)),
        _ => drop(thread::spawn(waiter)),
    }
    rx
}

fn can_time_out(kind: Kind, subject: &Subject) -> bool {
    subject.interruptible || matches!(kind, Kind::Async | Kind::ForeignExecutor)
}

#[test]
fn each_kind_of_waiter_waits_until_it_is_given_its_turn() {
    on(2, || {
        for kind in KINDS {
            for_each_subject(1, |subject| {
                let waiter = start(kind, &subject, FOREVER);
                assert_eq!(with_timeout(ms(1), || waiter.recv()), Err(TimedOut.into()));
                (subject.give)();
                assert_eq!(waiter.recv(), Ok(Ok(())));
            });
        }
    });
}

#[test]
fn waiters_of_all_kinds_share_one_queue() {
    on(2, || {
        for_each_subject(10, |subject| {
            if subject.giving == Giving::Meeting {
                return;
            }
            let waiters =
                [KINDS, KINDS].concat().into_iter().map(|kind| start(kind, &subject, FOREVER));
            let waiters: Vec<_> = waiters.collect();
            let mut through = 0;
            while through < waiters.len() {
                sleep(Duration::from_micros(200)).unwrap();
                assert!(waiters.iter().all(|waiter| waiter.try_recv().is_err()));
                (subject.give)();
                let expected =
                    if subject.giving == Giving::OneEach { through + 1 } else { waiters.len() };
                until(|| {
                    through +=
                        waiters.iter().filter(|waiter| waiter.try_recv() == Ok(Ok(()))).count();
                    through >= expected
                });
                assert_eq!(through, expected);
            }
        });
    });
}

#[test]
fn a_waiter_that_times_out_takes_nothing_with_it() {
    on(2, || {
        for_each_subject(6, |subject| {
            for kind in KINDS.into_iter().filter(|&kind| can_time_out(kind, &subject)) {
                let began = Instant::now();
                assert_eq!(start(kind, &subject, ms(1)).recv(), Ok(Err(TimedOut)));
                assert!(began.elapsed() >= ms(1));
            }
            (subject.give)();
            assert_eq!((subject.wait)(), Ok(()));
        });
    });
}

#[test]
fn a_waiter_that_is_both_cancelled_and_given_its_turn_takes_it_or_passes_it_on() {
    on(1, || {
        for (kind, cancel_first) in [Kind::Task, Kind::Migratable, Kind::Async]
            .into_iter()
            .flat_map(|k| [(k, true), (k, false)])
        {
            for_each_subject(2, |subject| {
                let own = subject.clone();
                let first = match kind {
                    Kind::Task => fibrant::spawn(move || (own.wait)()),
                    Kind::Migratable => migratable().spawn(move || (own.wait)()),
                    _ => fibrant::spawn_async(async move {
                        (own.wait_async)().await;
                        Ok(())
                    }),
                };
                settle();
                // Neither of these lets the waiter run.
                let mut steps: [&dyn Fn(); 2] = [&|| first.cancel(), &*subject.give];
                steps.rotate_left(usize::from(!cancel_first));
                steps.iter().for_each(|step| step());
                let taken = match first.join() {
                    Ok(waited) => waited != Err(Cancelled),
                    Err(error) => !error.is_cancelled() || subject.giving == Giving::Meeting,
                };
                if !taken || subject.giving == Giving::AllAtOnce {
                    assert_eq!((subject.wait)(), Ok(()));
                } else {
                    assert_eq!(
                        block_on(timeout_async(ms(1), (subject.wait_async)())),
                        Err(TimedOut)
                    );
                }
            });
        }
    });
}

#[test]
fn timeouts_that_race_a_stream_of_turns_neither_lose_nor_double_any() {
    const TURNS: usize = 100;
    on(3, || {
        for_each_subject(0, |subject| {
            if subject.giving != Giving::OneEach {
                return;
            }
            let (taken, stop) = (Count::default(), Count::default());
            let contend = |kind: Kind| {
                let (subject, taken, stop) = (subject.clone(), taken.clone(), stop.clone());
                fibrant::spawn(move || {
                    let mut random = fastrand::Rng::with_seed(kind as u64);
                    while stop.get() == 0 && can_time_out(kind, &subject) {
                        let timeout = Duration::from_micros(random.u64(..60));
                        if start(kind, &subject, timeout).recv() == Ok(Ok(())) {
                            taken.bump();
                        }
                    }
                })
            };
            let contenders = KINDS.map(contend);
            for turn in 1..=TURNS {
                (subject.give)();
                until(|| taken.get() >= turn);
            }
            stop.bump();
            contenders.into_iter().for_each(|contender| contender.join().unwrap());
            assert_eq!(taken.get(), TURNS);
        });
    });
}

#[test]
fn a_future_that_is_woken_and_dropped_passes_its_turn_on() {
    limited(|| {
        for_each_subject(2, |subject| {
            if subject.giving == Giving::Meeting {
                return;
            }
            let [(first_wakes, mut first), (second_wakes, mut second)] =
                [(); 2].map(|()| (Count::default(), (subject.wait_async)()));
            assert!(
                first_wakes.poll(first.as_mut()).is_pending()
                    && second_wakes.poll(second.as_mut()).is_pending()
            );
            (subject.give)();
            until(|| first_wakes.get() > 0);
            drop(first);
            until(|| second_wakes.get() > 0);
            assert!(second_wakes.poll(second.as_mut()).is_ready());
        });
    });
}

#[test]
fn a_leaked_future_is_woken_safely() {
    limited(|| {
        for_each_subject(1, |subject| {
            let (wakes, mut leaked) = (Count::default(), (subject.wait_async)());
            assert!(wakes.poll(leaked.as_mut()).is_pending());
            mem::forget(leaked);
            (subject.give)();
            until(|| wakes.get() > 0);
        });
    });
}

#[test]
fn only_the_newest_waker_is_woken() {
    limited(|| {
        for_each_subject(1, |subject| {
            let (old, new, mut future) =
                (Count::default(), Count::default(), (subject.wait_async)());
            assert!(
                old.poll(future.as_mut()).is_pending() && new.poll(future.as_mut()).is_pending()
            );
            (subject.give)();
            until(|| new.get() > 0);
            assert!(old.get() == 0 && new.poll(future.as_mut()).is_ready());
        });
    });
}

#[test]
fn a_waker_may_use_the_primitive_that_wakes_it() {
    limited(|| {
        for_each_subject(1, |subject| {
            let (future, finished) =
                (Arc::new(std::sync::Mutex::new(Some((subject.wait_async)()))), Count::default());
            let (shared, report) = (Arc::clone(&future), finished.clone());
            let waker = waker_fn(move || {
                let mut future = shared.lock().unwrap().take().unwrap();
                assert!(Count::default().poll(future.as_mut()).is_ready());
                report.bump();
            });
            let poll = future
                .lock()
                .unwrap()
                .as_mut()
                .unwrap()
                .as_mut()
                .poll(&mut Context::from_waker(&waker));
            assert!(poll.is_pending());
            (subject.give)();
            until(|| finished.get() == 1);
        });
    });
}

#[test]
fn a_blocking_wait_inside_a_poll_is_not_cut_short_by_the_outer_waker() {
    on(1, || {
        for in_async_task in [false, true] {
            for_each_subject(1, |subject| {
                let (own, mut polls) = (subject.clone(), 0);
                let outer = poll_fn(move |cx| {
                    polls += 1;
                    if polls > 1 {
                        return std::task::Poll::Ready(());
                    }
                    let waker = cx.waker().clone();
                    fibrant::spawn(move || waker.wake());
                    fibrant::allow_waits(|| (own.wait)()).unwrap();
                    std::task::Poll::Pending
                });
                let task = if in_async_task {
                    fibrant::spawn_async(outer)
                } else {
                    fibrant::spawn(|| block_on(outer))
                };
                settle();
                assert!(!task.is_finished());
                (subject.give)();
                task.join().unwrap();
            });
        }
    });
}
