//! Tasks that move between workers with their stacks.

use std::io::{Read, Write};
use std::sync::Arc;
use std::thread;

use fibrant::net::{TcpListener, TcpStream};
use fibrant::sync::{Mutex, channel};
use fibrant::{WaitError, sleep, spawn_local, task, with_timeout, yield_now};

use crate::support::*;

/// Moves the calling task, by leaving behind one that holds the worker and then runs `left_behind`.
pub fn change_worker(left_behind: impl FnOnce() + 'static) {
    let (before, moved) = (task::worker_index(), Count::default());
    let seen = moved.clone();
    let hog = spawn_local(move || {
        left_behind();
        spin_until(|| seen.get() == 1);
    });
    while task::worker_index() == before {
        yield_now();
    }
    moved.bump();
    fibrant::shield(|| hog.join()).unwrap();
}

#[inline(never)]
fn thread_name() -> String {
    thread::current().name().unwrap().into()
}

fn as_migratable(test: impl FnOnce() + Send + 'static) {
    on(2, || migratable().spawn(test).join().unwrap());
}

#[test]
fn the_runtime_always_knows_the_current_task_and_worker() {
    as_migratable(|| {
        let me = task::current();
        for round in 0..10_000 {
            if round % 500 == 0 {
                change_worker(|| ())
            } else {
                yield_now()
            }
            assert_eq!(thread_name(), format!("fibrant-{}", task::worker_index().unwrap()));
            assert_eq!(task::current(), me);
        }
    });
}

#[test]
fn deadlines_locks_and_sockets_follow_a_task_that_moves() {
    as_migratable(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (server, _) = listener.accept().unwrap();
        fibrant::spawn(move || std::io::copy(&mut &server, &mut &server));
        let mutex = Mutex::new(0);
        for round in 0..20 {
            let mut held = mutex.lock();
            let slept = with_timeout(ms(2), || {
                change_worker(|| ());
                sleep(FOREVER)
            });
            assert_eq!(slept, Err(WaitError::TimedOut));
            stream.write_all(&[round]).unwrap();
            let mut reply = [0];
            stream.read_exact(&mut reply).unwrap();
            *held += u32::from(reply[0]);
        }
        assert_eq!(mutex.into_inner(), 190);
    });
}

#[test]
fn many_migratable_tasks_share_primitives_under_timeouts() {
    on(4, || {
        let (total, (tx, rx)) = (Arc::new(Mutex::new(0)), channel::bounded(2));
        let spawn_one = |_| {
            let (total, tx, rx) = (Arc::clone(&total), tx.clone(), rx.clone());
            migratable().spawn(move || {
                for _ in 0..500 {
                    tx.send(1).unwrap();
                    let brief = std::time::Duration::from_micros(5);
                    let received =
                        std::iter::repeat_with(|| rx.recv_timeout(brief)).flatten().next();
                    let mut total = total.lock();
                    yield_now();
                    *total += received.unwrap();
                }
            })
        };
        task::join_all((0..16).map(spawn_one)).into_iter().for_each(Result::unwrap);
        assert_eq!(*total.lock(), 16 * 500);
    });
}
