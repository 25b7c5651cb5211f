//! The workloads as blocking-looking code. Those that may can run are declared once for both.

use std::sync::Arc;

use fibrant::sync::channel::{Receiver, bounded};
use fibrant::sync::{Event, Mutex};
use fibrant::{spawn, with_timeout, yield_now};

use crate::harness::work;
use crate::sizes::*;

/// Uses the `spawn`, `yield_now`, `Mutex`, `lock`, `slot` and `recv_in_time` that are in scope.
macro_rules! shared_workloads {
    () => {
        fn in_tasks(count: u64, task: impl Fn(u64) -> u64 + Clone + Send + 'static) -> u64 {
            let spawn_one = |index| {
                let task = task.clone();
                spawn(move || task(index))
            };
            let tasks: Vec<_> = (0..count).map(spawn_one).collect();
            tasks.into_iter().map(|task| task.join().unwrap()).sum()
        }

        pub fn spawn_join() -> u64 {
            (0..BATCHES).for_each(|_| assert_eq!(in_tasks(BATCH, |i| i), sum_below(BATCH)));
            BATCHES * BATCH
        }

        pub fn chain(length: u64) -> u64 {
            (0..length).for_each(|i| assert_eq!(spawn(move || i).join().unwrap(), i));
            length
        }

        pub fn yielding() -> u64 {
            in_tasks(YIELDERS, |_| (0..YIELDS).map(|_| yield_now()).count() as u64)
        }

        pub fn ping_pong<const TIMED: bool>() -> u64 {
            let recv = |rx: &_| if TIMED { recv_in_time(rx) } else { recv(rx) };
            let ((ping, pings), (pong, pongs)) = (slot(), slot());
            let server =
                spawn(move || (0..ROUND_TRIPS).for_each(|_| pong.send(recv(&pings)).unwrap()));
            let client = spawn(move || {
                for i in 0..ROUND_TRIPS {
                    ping.send(i).unwrap();
                    assert_eq!(recv(&pongs), i);
                }
            });
            server.join().unwrap();
            client.join().unwrap();
            ROUND_TRIPS
        }

        pub fn mutex() -> u64 {
            let counter = Arc::new(Mutex::new(0));
            let shared = Arc::clone(&counter);
            let total = in_tasks(LOCKERS, move |_| {
                for i in 0..INCREMENTS {
                    let mut count = lock(&shared);
                    *count += 1;
                    if i % 16 == 15 {
                        yield_now();
                    }
                }
                INCREMENTS
            });
            assert_eq!(*lock(&counter), total);
            total
        }

        pub fn skew() -> u64 {
            in_tasks(SKEWED, |task| {
                for _ in 0..SKEW_STEPS {
                    work(skew_step(task));
                    yield_now();
                }
                SKEW_STEPS
            })
        }
    };
}
pub(crate) use shared_workloads;

shared_workloads!();

fn lock(mutex: &Mutex<u64>) -> fibrant::sync::MutexGuard<'_, u64> {
    mutex.lock()
}

fn slot() -> (fibrant::sync::channel::Sender<u64>, Receiver<u64>) {
    bounded(1)
}

fn recv(rx: &Receiver<u64>) -> u64 {
    rx.recv().unwrap()
}

fn recv_in_time(rx: &Receiver<u64>) -> u64 {
    with_timeout(TIMEOUT, || rx.recv()).unwrap()
}

pub fn spawn_chain() -> u64 {
    chain(CHAIN)
}

pub fn skynet() -> u64 {
    fn tree(first: u64, leaves: u64) -> u64 {
        if leaves == 1 {
            return first;
        }
        let share = leaves / 10;
        let children: Vec<_> =
            (0..10).map(|i| spawn(move || tree(first + i * share, share))).collect();
        children.into_iter().map(|child| child.join().unwrap()).sum()
    }
    assert_eq!(tree(0, LEAVES), sum_below(LEAVES));
    LEAVES
}

pub fn channel() -> u64 {
    let (tx, rx) = bounded(1024);
    for _ in 0..PRODUCERS {
        let tx = tx.clone();
        spawn(move || (0..MESSAGES).for_each(|i| tx.send(i).unwrap()));
    }
    drop(tx);
    let mut sum = 0;
    while let Ok(message) = rx.recv() {
        sum += message;
    }
    assert_eq!(sum, PRODUCERS * sum_below(MESSAGES));
    PRODUCERS * MESSAGES
}

pub fn pipeline() -> u64 {
    let (tx, rx) = bounded(64);
    let started = Arc::new(Event::new());
    let announce = Arc::clone(&started);
    let consumer = spawn(move || {
        announce.set();
        rx.iter().map(|_| work(STAGE)).count() as u64
    });
    started.wait().unwrap();
    for i in 0..PIPELINE_MESSAGES {
        work(STAGE);
        tx.send(i).unwrap();
    }
    drop(tx);
    consumer.join().unwrap()
}
