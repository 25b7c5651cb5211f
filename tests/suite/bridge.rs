//! Futures inside tasks, and tasks as futures.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use fibrant::WaitError::{Cancelled, TimedOut};
use fibrant::sync::{Event, Mutex, channel};
use fibrant::{
    allow_waits, block_on, sleep, sleep_async, spawn, spawn_async, timeout_async, wait,
    with_timeout,
};
use futures::channel::oneshot;

use crate::support::*;

#[test]
fn a_foreign_future_is_woken_from_another_thread() {
    let check = || {
        for n in 0..200 {
            let (tx, rx) = oneshot::channel();
            let local = std::rc::Rc::new(1);
            thread::spawn(move || tx.send(n));
            assert_eq!(wait(async { rx.await.unwrap() + *local }), Ok(n + 1));
        }
    };
    on(2, check);
    limited(check);
}

#[test]
fn wait_is_interrupted_and_drops_its_future() {
    on(1, || {
        let dropped = Count::default();
        let guard = dropped.on_drop();
        let future = async move { (guard, pending::<()>().await) };
        assert_eq!(with_timeout(ms(1), || wait(future)).map(drop), Err(TimedOut));
        assert_eq!(dropped.get(), 1);
        let task = spawn(|| wait(pending::<()>()));
        settle();
        task.cancel();
        assert_eq!(task.join().unwrap(), Err(Cancelled));
    });
}

#[test]
fn a_future_that_wakes_itself_for_ever_still_times_out() {
    let check = || {
        let restless = poll_fn(|cx| (cx.waker().wake_by_ref(), Poll::<()>::Pending).1);
        assert_eq!(with_timeout(ms(2), || wait(restless)), Err(TimedOut));
    };
    on(1, check);
    limited(check);
}

#[test]
fn a_ready_future_wins_over_a_timeout_whatever_is_left_of_the_budget() {
    on(1, || {
        let mutex = Mutex::new(());
        for _ in 0..1000 {
            // The deadline comes in the middle of the first poll.
            let expire = || while fibrant::task::deadline().unwrap() > Instant::now() {};
            let polls = Count::default();
            let lock = async {
                polls.bump();
                expire();
                drop(mutex.lock_async().await);
            };
            assert_eq!(
                with_timeout(Duration::from_micros(20), || wait(lock)).is_ok(),
                polls.get() == 1
            );
            assert!(block_on(timeout_async(Duration::ZERO, mutex.lock_async())).is_ok());
        }
    });
}

#[test]
fn a_wait_nested_in_a_poll_does_not_swallow_the_outer_wake_up() {
    let check = || {
        let (tx, mut rx) = oneshot::channel();
        let (mut tx, mut polls) = (Some(tx), 0);
        let outer = poll_fn(|cx| {
            polls += 1;
            let poll = Pin::new(&mut rx).poll(cx);
            tx.take().map(|tx| tx.send(7));
            allow_waits(|| block_on(sleep_async(ms(1))));
            poll
        });
        assert_eq!(block_on(outer), Ok(7));
        assert_eq!(polls, 2);
    };
    on(1, check);
    limited(check);
}

#[test]
fn an_async_tasks_own_waker_does_not_cut_its_blocking_wait_short() {
    on(2, || {
        let mut first = true;
        let task = spawn_async(poll_fn(move |cx| {
            if !std::mem::take(&mut first) {
                return Poll::Ready(());
            }
            let (waker, start) = (cx.waker().clone(), Instant::now());
            spawn(move || waker.wake());
            allow_waits(|| sleep(ms(10))).unwrap();
            assert!(start.elapsed() >= ms(10));
            Poll::Pending
        }));
        task.join().unwrap();
    });
}

#[test]
fn the_newest_waker_of_a_handle_or_a_timer_is_the_one_that_is_woken() {
    limited(|| {
        let (go, old, new) = (Arc::new(Event::new()), Count::default(), Count::default());
        let gate = Arc::clone(&go);
        let (mut task, mut timer) = (spawn(move || gate.wait()), pin!(sleep_async(ms(500))));
        for wakes in [&old, &new] {
            assert!(wakes.poll(Pin::new(&mut task)).is_pending());
        }
        go.set();
        until(|| new.get() == 1);
        assert_eq!(old.get(), 0);
        if old.poll(timer.as_mut()).is_pending() && new.poll(timer.as_mut()).is_pending() {
            until(|| new.get() == 2);
        }
    });
}

#[test]
fn a_waker_can_outlive_its_task_and_its_processor() {
    limited(|| {
        for _ in 0..100 {
            let processor = processor(1);
            let own_waker = || poll_fn(|cx| Poll::Ready(cx.waker().clone()));
            let wakers = [
                processor.run(|| block_on(own_waker())),
                processor.spawn_async(own_waker()).join().unwrap(),
            ];
            let racer = thread::spawn(move || {
                (0..200).for_each(|_| wakers.iter().for_each(std::task::Waker::wake_by_ref));
                wakers
            });
            drop(processor);
            racer.join().unwrap().into_iter().for_each(std::task::Waker::wake);
        }
    });
}

#[test]
fn wake_ups_from_outside_race_the_end_of_a_task_and_of_its_processor() {
    limited(|| {
        for _ in 0..300 {
            let (processor, (tx, rx)) = (processor(2), std::sync::mpsc::channel());
            let wait_thrice = move || {
                let mut polls = 0..3;
                block_on(poll_fn(|cx| {
                    polls
                        .next()
                        .map_or(Poll::Ready(()), |_| (tx.send(cx.waker().clone()), Poll::Pending).1)
                }));
            };
            let task = processor.spawn_async(async move {
                allow_waits(wait_thrice);
            });
            let waker = rx.recv().unwrap();
            thread::scope(|s| {
                s.spawn(|| spin_until(|| (waker.wake_by_ref(), task.is_finished()).1));
                drop(processor);
            });
        }
    });
}

#[test]
fn a_tokio_program_can_await_tasks_timers_and_channels() {
    limited(|| {
        let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let (tx, rx) = channel::bounded(1);
        let producer = spawn(move || (0..100).try_for_each(|n| tx.send(n)));
        let consumer = tokio.spawn(async move {
            sleep_async(ms(1)).await;
            let mut sum = 0;
            while let Ok(n) = rx.recv_async().await {
                sum += n;
            }
            producer.await.unwrap().map(|()| sum)
        });
        assert_eq!(block_on(consumer).unwrap(), Ok(4950));
    });
}

#[test]
fn a_foreign_waker_that_panics_does_not_take_the_worker_down() {
    on(1, || {
        let waker = waker_fn(|| panic_with("waker"));
        let cx = &mut std::task::Context::from_waker(&waker);
        let (mut task, mut timer) = (spawn(|| ()), pin!(sleep_async(ms(1))));
        assert!(Pin::new(&mut task).poll(cx).is_pending() && timer.as_mut().poll(cx).is_pending());
        sleep(ms(5)).unwrap();
        task.join().unwrap();
    });
}

#[cfg(not(feature = "tokio"))]
#[test]
fn a_tokio_future_without_the_feature_names_the_feature() {
    let stderr = alone(|| {
        let task = fibrant::spawn(|| fibrant::wait(tokio::time::sleep(ms(1))));
        assert!(task.join().unwrap_err().is_panic());
    });
    assert!(stderr.contains("needs fibrant's `tokio` feature"), "{stderr}");
}
