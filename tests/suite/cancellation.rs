//! Cancellation, deadlines and shields.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fibrant::WaitError::{Cancelled, TimedOut};
use fibrant::sync::{Event, Mutex, channel};
use fibrant::task::{self, Builder, CancelReason};
use fibrant::{
    allow_waits, checkpoint, shield, shield_for, sleep, spawn, spawn_async, with_timeout,
};

use crate::support::*;

fn cancel_self() {
    task::current().unwrap().cancel_token().cancel();
}

#[test]
fn cancellation_is_sticky_and_its_first_reason_wins() {
    on(1, || {
        let task = spawn(|| [sleep(FOREVER), sleep(FOREVER), checkpoint()]);
        settle();
        let token = task.cancel_token();
        token.clone().cancel();
        let task = task.cancel_on_drop();
        assert_eq!(task.join().unwrap(), [Err(Cancelled); 3]);
        assert_eq!(token.reason(), Some(CancelReason::Requested));

        let owned = spawn(|| sleep(FOREVER)).cancel_on_drop();
        let token = owned.cancel_token();
        drop(owned);
        token.cancel();
        assert_eq!(token.reason(), Some(CancelReason::OwnerGone));
    });
}

#[test]
fn a_critical_task_starts_although_it_is_cancelled() {
    on(1, || {
        let task = Builder::new().critical().spawn(task::cancel_reason);
        task.cancel();
        assert_eq!(task.join().unwrap(), Some(CancelReason::Requested));
    });
}

#[test]
fn deadlines_nest_and_the_earlier_one_wins() {
    let check = || {
        assert_eq!(with_timeout(ms(5), || with_timeout(LIMIT, || sleep(FOREVER))), Err(TimedOut));
        with_timeout(LIMIT, || {
            let outer = task::deadline().unwrap();
            assert_eq!(with_timeout(ms(5), || sleep(FOREVER)), Err(TimedOut));
            panic_message(|| with_timeout(ms(1), || panic_with("inside")));
            assert_eq!(task::deadline(), Some(outer));
        });
        assert_eq!(task::deadline(), None);
    };
    on(1, check);
    limited(check);
}

#[test]
fn spawn_inherits_neither_the_deadline_nor_cancellation() {
    on(1, || {
        cancel_self();
        let child = with_timeout(Duration::ZERO, || spawn(|| sleep(ms(2))));
        assert_eq!(shield(|| child.join()).unwrap(), Ok(()));
    });
}

#[test]
fn a_shield_hides_interruptions_and_can_have_a_deadline_of_its_own() {
    on(1, || {
        cancel_self();
        with_timeout(Duration::ZERO, || {
            assert_eq!(shield(|| sleep(ms(2)).and(checkpoint())), Ok(()));
            assert_eq!(shield_for(ms(2), || sleep(FOREVER)), Err(TimedOut));
            assert_eq!(shield(task::cancel_reason), Some(CancelReason::Requested));
            assert_eq!(sleep(FOREVER), Err(TimedOut));
        });
        assert_eq!(sleep(FOREVER), Err(Cancelled));
    });
}

#[test]
fn a_builders_deadline_cancels_a_task_of_any_kind() {
    on(2, || {
        let soon = || Builder::new().critical().deadline(Instant::now() + ms(5));
        let waiting = || (sleep(FOREVER), task::cancel_reason());
        let computing = || loop {
            if let Err(error) = checkpoint() {
                break (Err(error), task::cancel_reason());
            }
        };
        for task in [soon().spawn(waiting), soon().spawn(computing), soon().spawn_blocking(waiting)]
        {
            assert_eq!(task.join().unwrap(), (Err(TimedOut), Some(CancelReason::Deadline)));
        }
        let future = soon().spawn_async(std::future::pending::<()>());
        let late = Builder::new().deadline(Instant::now()).spawn(|| ());
        for task in [future, late] {
            assert_eq!(task.join().unwrap_err().cancel_reason(), Some(CancelReason::Deadline));
        }
    });
}

#[test]
fn an_endless_stream_is_stopped_and_the_error_reply_after_it_goes_out() {
    fn check() {
        for (tx, _rx) in [channel::unbounded(), channel::bounded(100_000)] {
            assert_eq!((0..10_000).take_while(|&n| tx.send(n).is_ok()).count(), 4096);
        }
    }
    on(1, || with_timeout(Duration::ZERO, check));
    limited(|| with_timeout(Duration::ZERO, check));
    on(1, || {
        cancel_self();
        check();
    });
}

#[test]
fn locks_and_block_on_are_not_interrupted() {
    on(1, || {
        let mutex = Mutex::new(());
        let held = mutex.lock();
        fibrant::scope(|s| {
            let locker = s.spawn(|| {
                assert_eq!(mutex.lock_interruptible().map(drop), Err(Cancelled));
                fibrant::block_on(fibrant::sleep_async(ms(1)));
                drop(mutex.lock());
            });
            locker.cancel();
            sleep(ms(10)).unwrap();
            assert!(!locker.is_finished());
            drop(held);
        });
    });
}

#[test]
fn an_interrupted_join_cancels_the_task_and_an_interrupted_wait_does_not() {
    on(1, || {
        let task = spawn(|| sleep(FOREVER));
        let token = task.cancel_token();
        settle();
        assert_eq!(with_timeout(ms(1), || task.wait()), Err(TimedOut));
        assert_eq!(token.reason(), None);
        let error = with_timeout(ms(1), || task.join()).unwrap_err();
        assert_eq!((error.interruption(), error.is_cancelled()), (Some(TimedOut), false));
        assert_eq!(token.reason(), Some(CancelReason::OwnerGone));
        assert_eq!(fibrant::WaitError::from_io(&error.into()), Some(TimedOut));
    });
}

#[test]
fn cancelling_an_async_task_interrupts_its_blocking_wait_and_then_drops_it() {
    on(1, || {
        let (tx, rx) = channel::unbounded();
        let task = spawn_async(async move {
            tx.try_send(allow_waits(|| sleep(FOREVER))).unwrap();
            std::future::pending::<()>().await;
        });
        settle();
        task.cancel();
        assert!(task.join().unwrap_err().is_cancelled());
        assert_eq!(rx.iter().collect::<Vec<_>>(), [Ok(Err(Cancelled))]);
    });
}

#[test]
fn async_twins_know_nothing_of_ambient_deadlines() {
    on(1, || {
        let event = Event::new();
        let (wakes, mut wait) = (Count::default(), Box::pin(event.wait_async()));
        with_timeout(Duration::ZERO, || assert!(wakes.poll(wait.as_mut()).is_pending()));
    });
}

#[test]
fn a_task_can_drop_its_own_cancel_on_drop() {
    on(2, || {
        let (tx, rx) = channel::bounded::<fibrant::CancelOnDrop<()>>(1);
        let done = Arc::new(Event::new());
        let announce = Arc::clone(&done);
        let task = spawn(move || {
            drop(rx.recv());
            assert_eq!(task::cancel_reason(), Some(CancelReason::OwnerGone));
            announce.set();
        });
        tx.send(task.cancel_on_drop()).unwrap();
        done.wait().unwrap();
    });
}

#[test]
fn an_iterator_yields_an_interruption_once_and_then_ends() {
    on(1, || {
        let (tx, rx) = channel::unbounded();
        (1..=2).try_for_each(|n| tx.send(n)).unwrap();
        let items: Vec<_> = rx.iter().inspect(|_| cancel_self()).collect();
        assert_eq!((items, rx.len()), (vec![Ok(1), Err(Cancelled)], 1));
    });
}

#[test]
fn cancellation_from_another_thread_races_every_stage_of_a_task() {
    limited(|| {
        let processor = processor(2);
        for round in 0..3000 {
            let task = match round % 3 {
                0 => processor.spawn(|| _ = sleep(FOREVER)),
                1 => migratable().spawn_on(&processor.handle(), || _ = sleep(FOREVER)),
                _ => processor.spawn_async(async {
                    fibrant::yield_now_async().await;
                    _ = allow_waits(|| sleep(FOREVER));
                }),
            };
            (0..round % 500).for_each(|_| std::hint::spin_loop());
            task.cancel();
            assert!(task.join().err().is_none_or(|error| error.is_cancelled()));
        }
    });
}

#[test]
fn a_task_that_has_seen_its_own_deadline_has_that_reason() {
    on(1, || {
        let reports: [fn() -> bool; 2] =
            [|| checkpoint().is_err(), || sleep(Duration::ZERO).is_err()];
        for (report, _) in reports.into_iter().cycle().zip(0..1000) {
            let deadline = Instant::now() + Duration::from_micros(100);
            let task =
                Builder::new().critical().deadline(deadline).spawn(move || while !report() {});
            let token = task.cancel_token();
            task.join().unwrap();
            assert_eq!(token.reason(), Some(CancelReason::Deadline));
        }
    });
}

#[test]
fn a_calls_own_timeout_of_zero_still_tries_once() {
    on(1, || {
        let ((tx, rx), mutex) = (channel::unbounded(), Mutex::new(()));
        tx.send(7).unwrap();
        assert_eq!(rx.recv_timeout(Duration::ZERO), Ok(7));
        assert_eq!(rx.recv_timeout(Duration::ZERO).unwrap_err().interruption(), Some(TimedOut));
        assert!(mutex.try_lock_for(Duration::ZERO).is_some());
    });
}

#[test]
fn a_future_that_wakes_itself_gets_one_poll_after_an_interruption() {
    on(1, || {
        let mut polls = 0;
        let restless = std::future::poll_fn(|cx| {
            polls += 1;
            cancel_self();
            cx.waker().wake_by_ref();
            std::task::Poll::<()>::Pending
        });
        assert_eq!(fibrant::wait(restless), Err(Cancelled));
        assert_eq!(polls, 2);
    });
}
