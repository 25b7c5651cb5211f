//! Sleeping.

use std::sync::{Arc, OnceLock};
use std::task::Context;
use std::time::{Duration, Instant};

use fibrant::WaitError::{Cancelled, TimedOut};
use fibrant::sync::{Event, Mutex};
use fibrant::time::now;
use fibrant::{
    block_on, sleep, sleep_async, sleep_until, sleep_until_async, spawn, spawn_async,
    with_deadline, with_timeout,
};

use crate::support::*;

const TWELVE_DAYS: Duration = Duration::from_secs(12 * 24 * 3600);

#[test]
fn no_sleep_ends_early() {
    let check = || {
        for micros in [0, 1, 30, 700, 1000, 1500, 4000] {
            let duration = Duration::from_micros(micros);
            let sleeps: [&dyn Fn(); 3] =
                [&|| sleep(duration).unwrap(), &|| block_on(sleep_async(duration)), &|| {
                    assert_eq!(with_timeout(duration, || sleep(FOREVER)), Err(TimedOut))
                }];
            for sleep in sleeps {
                let start = Instant::now();
                sleep();
                assert!(start.elapsed() >= duration);
            }
        }
    };
    on(1, check);
    limited(check);
}

#[test]
fn deadlines_in_the_past_have_come() {
    let check = || {
        let past = Instant::now() - Duration::from_secs(1);
        assert_eq!(sleep_until(past), Ok(()));
        assert_eq!(with_deadline(past, || sleep(ms(1000))), Err(TimedOut));
        block_on(sleep_until_async(past));
    };
    on(1, check);
    limited(check);
}

#[test]
fn distant_sleeps_do_not_end_and_can_be_cancelled() {
    on(1, || {
        for distant in [TWELVE_DAYS, 3 * TWELVE_DAYS, Duration::from_secs(u64::MAX / 2), FOREVER] {
            let closure = spawn(move || with_timeout(distant, || sleep(distant)));
            let future = spawn_async(sleep_async(distant));
            sleep(ms(3)).unwrap();
            assert!(!closure.is_finished() && !future.is_finished());
            closure.cancel();
            future.cancel();
            assert_eq!(closure.join().unwrap(), Err(Cancelled));
            assert!(future.join().unwrap_err().is_cancelled());
        }
    });
}

#[test]
fn timers_fire_in_the_order_of_their_deadlines_however_they_were_armed() {
    on(1, || {
        let mut random = fastrand::Rng::with_seed(1);
        let fired = Arc::new(std::sync::Mutex::new(Vec::new()));
        // The worker is held until all are due, and distant ones keep them from being due at once.
        let start = Instant::now() + ms(300);
        let arm = |_| {
            let (offset, fired) = (random.u64(..5000), Arc::clone(&fired));
            let waker = waker_fn(move || fired.lock().unwrap().push(offset));
            let mut timer = Box::pin(sleep_until_async(start + Duration::from_micros(offset)));
            let armed = timer.as_mut().poll(&mut Context::from_waker(&waker)).is_pending();
            armed.then_some((offset, timer))
        };
        let mut timers: Vec<_> = (0..2000).filter_map(arm).collect();
        timers.retain(|_| random.bool());
        sleep_until(start + ms(6)).unwrap();
        let mut expected: Vec<_> = timers.iter().map(|timer| timer.0).collect();
        expected.sort();
        assert_eq!(*fired.lock().unwrap(), expected);
    });
}

#[test]
fn timers_of_every_length_fire_on_the_nanosecond_unless_they_are_dropped() {
    for seed in 0..20 {
        fibrant::testing::run(seed, move || {
            let mut random = fastrand::Rng::with_seed(seed);
            let length = |random: &mut fastrand::Rng| {
                Duration::from_nanos(1 + (random.u64(..1 << 50) >> random.u32(..50)))
            };
            let mut timers = Vec::new();
            for step in 0..300 {
                for _ in 0..random.u32(..8) {
                    let due = now() + length(&mut random);
                    let fired = Arc::new(OnceLock::new());
                    let record = Arc::clone(&fired);
                    let waker = waker_fn(move || _ = record.set(now()));
                    let mut timer = Box::pin(sleep_until_async(due));
                    assert!(timer.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
                    timers.push((due, fired, Some(timer)));
                }
                sleep(if step < 299 { length(&mut random) / 64 } else { 2 * TWELVE_DAYS }).unwrap();
                timers.retain_mut(|(due, fired, timer)| {
                    let is_due = *due <= now();
                    assert_eq!(fired.get(), (is_due && timer.is_some()).then_some(&*due));
                    timer.take_if(|_| random.u32(..20) == 0);
                    !is_due
                });
            }
            assert!(timers.is_empty());
        });
    }
}

#[test]
fn a_timer_outlives_the_processor_on_which_it_was_armed() {
    limited(|| {
        let (processor, wakes, start) = (processor(1), Count::default(), Instant::now());
        let mut timer = Box::pin(sleep_async(ms(100)));
        let armed = processor.run(|| wakes.poll(timer.as_mut())).is_pending();
        drop(processor);
        assert_eq!(wakes.get(), usize::from(armed));
        block_on(timer);
        assert!(start.elapsed() >= ms(100));
    });
}

#[test]
fn timeouts_that_never_fire_take_no_memory() {
    let timeouts = if cfg!(debug_assertions) { 500_000 } else { 10_000_000 };
    alone(move || {
        on(1, move || {
            let (ping, pong) = (Event::auto_reset(), Event::auto_reset());
            let play = |rounds, mine: &Event, theirs: &Event| {
                for _ in 0..rounds {
                    theirs.set();
                    with_timeout(TWELVE_DAYS, || mine.wait()).unwrap();
                }
                theirs.set();
            };
            let memory_after = |rounds| {
                fibrant::scope(|s| {
                    s.spawn(|| play(rounds, &pong, &ping));
                    play(rounds, &ping, &pong);
                });
                crate::allocations::LIVE_BYTES.load(std::sync::atomic::Ordering::Relaxed)
            };
            let before = memory_after(1000);
            assert!(memory_after(timeouts / 2) < before + (64 << 10));
        });
    });
}

#[test]
fn a_timed_lock_gives_up_by_its_own_deadline_only() {
    on(1, || {
        let mutex = Mutex::new(());
        let held = mutex.lock();
        let start = Instant::now();
        assert!(with_timeout(Duration::ZERO, || mutex.try_lock_for(ms(3))).is_none());
        assert!(start.elapsed() >= ms(3) && mutex.try_lock_until(start).is_none());
        drop(held);
        assert!(mutex.try_lock_until(start).is_some());
    });
}

#[test]
fn an_async_timeout_counts_from_its_call() {
    let elapsed = fibrant::testing::run(0, || {
        let start = fibrant::time::now();
        let limited = fibrant::timeout_async(ms(10_000), std::future::pending::<()>());
        sleep(ms(9000)).unwrap();
        block_on(limited).unwrap_err();
        fibrant::time::now() - start
    });
    assert_eq!(elapsed, ms(10_000));
}
