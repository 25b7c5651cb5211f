//! Virtual time and seeded schedules, on planted bugs.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{env, thread};

use fibrant::net::{TcpListener, TcpStream};
use fibrant::sync::{Condvar, Event, Mutex, Semaphore, channel};
use fibrant::task::{Builder, join_all};
use fibrant::testing::{self, Simulation};
use fibrant::{
    WaitError, scope, select, sleep, sleep_async, spawn, spawn_async, spawn_blocking, spawn_local,
    time, timeout_async, with_timeout, yield_now,
};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Explores `bug`, checks that the seed that is named replays it, and gives the message.
fn finds(simulation: Simulation, bug: fn()) -> String {
    limited(move || {
        let message = panic_message(|| simulation.explore(500, bug));
        let (_, seed) = message.split_once("FIBRANT_SEED=").expect(&message);
        let seed = seed.split(',').next().unwrap().parse().unwrap();
        panic_message(|| simulation.run(seed, bug));
        (0..seed).for_each(|earlier| simulation.run(earlier, bug));
        message
    })
}

#[test]
fn sleeps_timeouts_deadlines_and_ticks_take_exactly_their_virtual_time() {
    limited(|| {
        testing::explore(20, || {
            let start = time::now();
            let at = move |hours| assert_eq!(time::now() - start, hours * HOUR);
            let tasks = [
                spawn(move || sleep(HOUR).map(|()| at(1)).unwrap()),
                spawn(move || {
                    assert_eq!(with_timeout(2 * HOUR, || sleep(FOREVER)), Err(WaitError::TimedOut));
                    at(2);
                }),
                spawn_async(async move {
                    timeout_async(3 * HOUR, sleep_async(4 * HOUR)).await.unwrap_err();
                    at(3);
                }),
                Builder::new().critical().deadline(start + 4 * HOUR).spawn(move || {
                    Event::new().wait().unwrap_err();
                    at(4);
                }),
                spawn_local(move || {
                    let mut ticks = time::interval(HOUR);
                    (0..=24).for_each(|hour| ticks.tick().map(|_| at(hour)).unwrap());
                }),
                spawn_blocking(move || sleep(5 * HOUR).map(|()| at(5)).unwrap()),
            ];
            join_all(tasks).into_iter().for_each(Result::unwrap);
        });
    });
}

#[test]
fn a_seed_gives_one_run_on_one_thread_and_other_seeds_give_others() {
    fn history() -> Vec<u32> {
        let ((tx, rx), thread) = (channel::bounded(1), thread::current().id());
        let (other_tx, other_rx) = channel::bounded(1);
        for sender in 0..6 {
            let tx = if sender < 3 { tx.clone() } else { other_tx.clone() };
            let send = move || {
                assert_eq!(thread::current().id(), thread);
                (0..5).for_each(|_| tx.send(sender).unwrap());
            };
            match sender % 3 {
                0 => spawn(send),
                1 => spawn_async(async move { fibrant::allow_waits(send) }),
                _ => spawn_blocking(send),
            };
        }
        let next = |_| select! { n = rx.recv_async() => n, n = other_rx.recv_async() => n };
        (0..30).map(next).map(|number| number.unwrap().unwrap()).collect()
    }
    limited(|| {
        let runs = || (0..30).map(|seed| testing::run(seed, history)).collect::<Vec<_>>();
        let first = runs();
        assert_eq!(first, runs());
        assert_eq!(first.iter().collect::<BTreeSet<_>>().len(), first.len());
    });
}

#[test]
fn a_check_then_act_race_is_found_and_replayed() {
    let message = finds(Simulation::new(), || {
        let balance = Mutex::new(100);
        let withdraw = || {
            if *balance.lock() >= 100 {
                *balance.lock() -= 100;
            }
        };
        scope(|s| drop([s.spawn(withdraw), s.spawn(withdraw)]));
        assert!(*balance.lock() >= 0, "overdrawn");
    });
    assert!(message.contains("overdrawn"), "{message}");
}

#[test]
fn a_race_between_async_tasks_is_found() {
    finds(Simulation::new(), || {
        let count = Arc::new(Mutex::new(0));
        let increment = |count: Arc<Mutex<u32>>| {
            spawn_async(async move {
                let old = *count.lock_async().await;
                *count.lock_async().await = old + 1;
            })
        };
        join_all([Arc::clone(&count), Arc::clone(&count)].map(increment));
        assert_eq!(*count.lock(), 2);
    });
}

#[test]
fn a_race_between_calls_that_never_wait_is_found_when_asked_for() {
    fn bug() {
        let one = Semaphore::new(1);
        let take = || {
            if one.available_permits() > 0 {
                one.try_acquire().expect("it was free").forget();
            }
        };
        scope(|s| drop([s.spawn(take), s.spawn(take)]));
    }
    limited(|| testing::explore(100, bug));
    let message = finds(Simulation::new().switch_everywhere(), bug);
    assert!(message.contains("it was free"), "{message}");
}

#[test]
fn a_lost_notification_fails_with_a_dump() {
    let message = finds(Simulation::new(), || {
        let (ready, changed) = (Mutex::new(false), Condvar::new());
        scope(|s| {
            Builder::new().name("consumer").spawn_scoped(s, || {
                if !*ready.lock() {
                    drop(changed.wait(ready.lock()));
                }
            });
            *ready.lock() = true;
            changed.notify_one();
        });
    });
    for part in ["nothing can wake them", "'consumer'", "for Condvar"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_lock_order_inversion_fails_with_the_holders() {
    let message = finds(Simulation::new(), || {
        let (left, right) = (Mutex::new(()), Mutex::new(()));
        scope(|s| {
            Builder::new().name("forwards").spawn_scoped(s, || drop((left.lock(), right.lock())));
            Builder::new().name("backwards").spawn_scoped(s, || drop((right.lock(), left.lock())));
        });
    });
    assert_eq!(message.matches("held by task").count(), 2, "{message}");
}

#[test]
fn a_run_that_never_ends_fails_with_a_dump() {
    let message = finds(Simulation::new().max_steps(5000), || {
        spawn(|| while sleep(HOUR).is_ok() {});
        Event::new().wait().unwrap();
    });
    assert!(message.contains("after 5000 steps") && message.contains("for Event"), "{message}");
}

#[test]
fn a_panic_that_nobody_joins_fails_the_run_unless_the_end_caused_it() {
    let message = finds(Simulation::new(), || {
        spawn(|| panic_with("unseen"));
        sleep(HOUR).unwrap();
    });
    assert!(message.contains("nobody joined") && message.contains("unseen"), "{message}");
    finds(Simulation::new(), || {
        spawn(|| (spawn(|| panic_with("held until the end")), sleep(FOREVER)));
        sleep(HOUR).unwrap();
    });
    limited(|| {
        testing::explore(10, || {
            spawn(|| sleep(FOREVER).unwrap_or_else(|_| panic_with("cancelled")));
            assert!(spawn(|| panic_with("seen")).join().is_err());
        });
    });
}

#[test]
fn a_task_that_polls_does_not_stop_time() {
    limited(|| {
        testing::run(0, || {
            let done = AtomicBool::new(false);
            scope(|s| {
                s.spawn(|| sleep(ms(100)).map(|()| done.store(true, SeqCst)));
                while !done.load(SeqCst) {
                    yield_now();
                }
            });
        });
    });
}

#[test]
fn sockets_and_files_work_under_a_timeout() {
    limited(|| {
        Simulation::new().switch_everywhere().explore(20, || {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            spawn(move || listener.accept().and_then(|(mut peer, _)| peer.write_all(b"hello")));
            let (folder, mut text) = (TempDir::new(), String::new());
            stream.read_to_string(&mut text).unwrap();
            with_timeout(ms(1), || {
                fibrant::fs::write(folder.join("file"), text).unwrap();
                assert_eq!(fibrant::fs::read(folder.join("file")).unwrap(), b"hello");
            });
        });
    });
}

#[test]
fn the_seed_variable_picks_one_run() {
    alone(|| {
        // SAFETY: no other thread of this process reads the environment meanwhile.
        unsafe { env::set_var("FIBRANT_SEED", "77") };
        let message = panic_message(|| testing::explore(5, || panic_with("always")));
        assert!(message.starts_with("seed 77 fails"), "{message}");
    });
}
