//! On one worker, nothing starves behind a task that could run for ever.

use std::future::poll_fn;
use std::io::{Read, Write};
use std::task::Poll;
use std::time::Duration;

use fibrant::net::{TcpListener, TcpStream};
use fibrant::sync::{Event, Mutex, channel};
use fibrant::{block_on, sleep, spawn, spawn_async, spawn_local, task, yield_now};

use crate::support::*;

/// `hog` runs until its argument says that every kind of neighbour has made progress.
fn neighbours_progress_beside(hog: impl FnOnce(&(dyn Fn() -> bool + Sync)) + Send + 'static) {
    on(1, || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut server, _) = listener.accept().unwrap();
        let (tx, rx) = channel::bounded(1);
        let waiting = [
            spawn(move || server.read_exact(&mut [0]).unwrap()),
            spawn(move || rx.recv().unwrap()),
            spawn(|| sleep(ms(5)).unwrap()),
        ];
        settle();
        let queued = [spawn(|| ()), spawn_local(|| ()), spawn_async(async {})];
        let outsider = std::thread::spawn(move || (client.write_all(b"x"), tx.send(())));
        hog(&|| waiting.iter().chain(&queued).all(|task| task.is_finished()));
        assert!(matches!(outsider.join().unwrap(), (Ok(()), Ok(()))));
    });
}

#[test]
fn a_yield_loop() {
    neighbours_progress_beside(|done| {
        while !done() {
            yield_now();
        }
    });
}

#[test]
fn a_pair_that_wake_each_other() {
    neighbours_progress_beside(|done| {
        let (ping, pong) = (Event::auto_reset(), Event::auto_reset());
        fibrant::scope(|s| {
            s.spawn(|| while ping.wait().map(|()| pong.set()).is_ok() {});
            while !done() {
                ping.set();
                pong.wait().unwrap();
            }
            s.cancel();
        });
    });
}

#[test]
fn a_stream_of_joined_children() {
    neighbours_progress_beside(|done| {
        while !done() {
            spawn(|| ()).join().unwrap();
        }
    });
}

#[test]
fn a_stream_of_awaited_children_and_of_tasks_that_spawn_their_successors() {
    fn relay() {
        spawn(relay);
    }
    neighbours_progress_beside(|done| {
        relay();
        spawn_async(async { while spawn_async(async {}).await.is_ok() {} });
        until(done);
    });
}

#[test]
fn calls_that_are_always_ready() {
    let calls: [fn(); 6] = [
        || drop(Mutex::new(()).lock()),
        || sleep(Duration::ZERO).unwrap(),
        || fibrant::checkpoint().unwrap(),
        || block_on(async {}),
        || _ = fibrant::with_timeout(Duration::ZERO, || sleep(FOREVER)),
        || drop(fibrant::sync::watch::channel(true).1.wait_for(|on| *on)),
    ];
    for call in calls {
        neighbours_progress_beside(move |done| {
            while !done() {
                call();
            }
        });
    }
}

#[test]
fn a_socket_that_is_always_ready() {
    neighbours_progress_beside(|done| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        drop(listener.accept());
        while !done() {
            assert_eq!(stream.read(&mut [0]).unwrap(), 0);
        }
    });
}

#[test]
fn futures_that_are_always_ready() {
    neighbours_progress_beside(|done| {
        spawn_async(async {
            let mutex = Mutex::new(());
            loop {
                drop(mutex.lock_async().await);
            }
        });
        spawn_async(async {
            loop {
                fibrant::sleep_async(Duration::ZERO).await;
            }
        });
        spawn_async(async {
            let (_tx, mut rx) = fibrant::sync::watch::channel(true);
            while rx.wait_for_async(|on| *on).await.is_ok() {}
        });
        until(done);
    });
}

#[test]
fn futures_that_wake_themselves() {
    neighbours_progress_beside(|done| {
        spawn_async(poll_fn(|cx| (cx.waker().wake_by_ref(), Poll::<()>::Pending).1));
        block_on(poll_fn(|cx| {
            cx.waker().wake_by_ref();
            if done() { Poll::Ready(()) } else { Poll::Pending }
        }));
    });
}

#[test]
fn a_cancelled_task_that_retries() {
    neighbours_progress_beside(|done| {
        task::current().unwrap().cancel_token().cancel();
        while !done() {
            assert!(sleep(FOREVER).is_err());
        }
    });
}

#[test]
fn a_foreign_executor_inside_a_task_is_not_stalled_by_the_budget() {
    on(1, || {
        let mutex = Mutex::new(0);
        (0..1000).for_each(|_| *futures::executor::block_on(mutex.lock_async()) += 1);
        assert_eq!(mutex.into_inner(), 1000);
    });
}

#[test]
fn spawners_cannot_outrun_the_starting_of_tasks() {
    on(1, || {
        let started = Count::default();
        for spawned in 0..50_000 {
            let started_here = started.clone();
            spawn(move || (started_here.bump(), yield_now()));
            fibrant::checkpoint().unwrap();
            assert!(spawned - started.get().min(spawned) < 10_000);
        }
    });
}

#[test]
fn a_timer_is_served_soon_after_short_slices_turn_long() {
    on(1, || {
        (0..5000).for_each(|_| yield_now());
        let sleeper = spawn(|| sleep(Duration::from_micros(500)));
        let long_slice = || (std::thread::sleep(ms(1)), yield_now(), sleeper.is_finished()).2;
        assert!(std::iter::repeat_with(long_slice).take(20).any(|finished| finished));
    });
}

#[test]
fn one_yield_starts_all_that_the_task_has_spawned() {
    on(1, || {
        for count in [1, 3, 1000] {
            let tasks: Vec<_> = (0..count).map(|_| spawn(|| ())).collect();
            yield_now();
            assert!(tasks.iter().all(|task| task.is_finished()));
        }
    });
}

#[test]
fn a_new_task_starts_within_a_lap_of_those_before_it_that_keep_busy() {
    on(1, || {
        let calls = Count::default();
        for calls in vec![calls.clone(); 200] {
            spawn(move || {
                while fibrant::checkpoint().is_ok() {
                    calls.bump();
                }
            });
        }
        let (tx, rx) = fibrant::sync::oneshot::channel();
        spawn(move || tx.send(calls.get()));
        // One slice of each, at 128 calls.
        assert!(rx.recv().unwrap() <= 200 * 128);
    });
}

#[test]
fn a_task_that_a_timer_wakes_does_not_wait_out_a_burst_of_new_ones() {
    on(1, || {
        let started = Count::default();
        for started in vec![started.clone(); 2000] {
            spawn(move || (started.bump(), std::thread::sleep(Duration::from_micros(50))));
        }
        sleep(ms(1)).unwrap();
        assert!(started.get() < 200, "{} had started", started.get());
    });
}
