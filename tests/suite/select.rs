//! `select!`.

use std::future::ready;
use std::io::Write;

use fibrant::WaitError::TimedOut;
use fibrant::sync::channel;
use fibrant::{select, sleep_async, spawn, with_timeout};

use crate::support::*;

#[test]
fn arms_that_are_all_ready_win_equally_often() {
    fastrand::seed(1);
    let mut wins = [0u32; 4];
    for _ in 0..3000 {
        let winner = select! {
            n = ready(0) => n,
            n = ready(1), if false => n,
            n = ready(2) => { n }
            n = ready(3), if true => n
        };
        wins[winner.unwrap()] += 1;
    }
    assert!(
        wins[1] == 0 && [0, 2, 3].iter().all(|&arm| wins[arm].abs_diff(1000) < 150),
        "{wins:?}"
    );
}

#[test]
fn it_takes_channels_tasks_sockets_and_timers_and_the_losers_lose_nothing() {
    on(2, || {
        let ((mut client, server), (tx, rx)) = (crate::tcp::pair(), channel::bounded(1));
        let (out, collected) = channel::bounded(1);
        let collector = spawn(move || collected.iter().count());
        let mut task = spawn(move || {
            for _ in 0..500 {
                tx.send(()).unwrap();
                client.write_all(&[0]).unwrap();
            }
        });
        let (mut messages, mut bytes, mut sent, mut ticks, mut running) = (0, 0, 0, 0, true);
        let mut buffer = [0; 4];
        while running || messages < 500 || bytes < 500 || sent < 500 {
            select! {
                message = rx.recv_async(), if messages < 500 => messages += message.map(|()| 1).unwrap(),
                count = server.read_async(&mut buffer), if bytes < 500 => bytes += buffer[..count.unwrap()].len(),
                permit = out.reserve_async(), if sent < 500 => sent += permit.unwrap().send(()).map(|()| 1).unwrap(),
                ended = &mut task, if running => running = ended.is_err(),
                () = sleep_async(std::time::Duration::from_micros(20)) => {
                    ticks += 1;
                    if ticks > 10_000_000 {
                        break;
                    }
                }
            }
            .unwrap();
        }
        drop(out);
        assert_eq!((messages, bytes, collector.join().unwrap()), (500, 500, 500));
    });
}

#[test]
fn it_is_interrupted_and_its_bodies_run_after_the_wait() {
    on(1, || {
        let (mutex, (_tx, rx)) = (fibrant::sync::Mutex::new(()), channel::bounded::<()>(1));
        assert_eq!(with_timeout(ms(1), || select! { _ = rx.recv_async() => () }), Err(TimedOut));
        let held = mutex.lock();
        let relocked = select! {
            _guard = mutex.lock_async() => unreachable!(),
            // Were the other arm still queued, it would be given the lock and never release it.
            () = sleep_async(ms(1)) => spawn(|| ()).join().map(|()| (drop(held), mutex.try_lock().is_some()).1),
        };
        assert!(relocked.unwrap().unwrap());
    });
}
