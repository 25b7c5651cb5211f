//! What is particular to each primitive.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fibrant::WaitError::{Cancelled, TimedOut};
use fibrant::sync::channel::{RecvError, SendError};
use fibrant::sync::*;
use fibrant::time::{interval, interval_at};
use fibrant::{block_on, scope, sleep, spawn, task, with_timeout, yield_now};

use crate::support::*;

#[test]
fn locks_exclude_across_workers_threads_and_waits() {
    on(3, || {
        let (mutex, rwlock, keyed) = (Mutex::new(0), RwLock::new((0, 0)), KeyedMutex::new());
        let inside = [(); 3].map(|()| Mutex::new(()));
        let work = || {
            for round in 0..1000 {
                let pause = || (round % 8 == 0).then(yield_now);
                let mut count = mutex.lock();
                let seen = *count;
                pause();
                *count = seen + 1;
                drop(count);

                let mut pair = rwlock.write();
                pair.0 += 1;
                pause();
                pair.1 += 1;
                let pair = RwLockWriteGuard::downgrade(pair);
                pause();
                assert_eq!(pair.0, pair.1);
                drop(pair);

                let key = keyed.lock(round % 3);
                let _inside = inside[*key.key()].try_lock().expect("two hold one key");
                pause();
            }
        };
        scope(|s| {
            (0..8).for_each(|_| drop(s.spawn(work)));
            std::thread::scope(|threads| {
                let thread = threads.spawn(work);
                until(|| thread.is_finished());
            });
        });
        assert_eq!(
            (mutex.into_inner(), rwlock.into_inner(), keyed.keys_in_use()),
            (9000, (9000, 9000), 0)
        );
    });
}

#[test]
fn a_mutex_waiter_is_not_starved_by_a_task_that_always_relocks_first() {
    on(1, || {
        let mutex = Mutex::new(());
        scope(|s| {
            let mut held = mutex.lock();
            let waiters = [(); 3].map(|()| s.spawn(|| drop(mutex.lock())));
            for _ in 0..30 {
                yield_now();
                drop(held);
                held = mutex.lock();
            }
            assert!(waiters.iter().all(|waiter| waiter.is_finished()));
        });
    });
}

#[test]
fn a_starving_waiter_that_gives_up_leaves_the_mutex_usable() {
    let (mutex, wakes) = (Mutex::new(()), Count::default());
    let mut held = mutex.try_lock();
    let mut starving = Box::pin(mutex.lock_async());
    while held.is_some() {
        assert!(wakes.poll(starving.as_mut()).is_pending() && wakes.get() < 100);
        drop(held);
        held = mutex.try_lock();
    }
    drop(starving);
    assert!(mutex.try_lock().is_some());
}

#[test]
fn a_writer_is_not_starved_by_overlapping_readers() {
    on(1, || {
        let written = RwLock::new(false);
        scope(|s| {
            for _ in 0..3 {
                s.spawn(|| while !*(written.read(), yield_now()).0 {});
            }
            settle();
            *written.write() = true;
        });
    });
}

#[test]
fn owned_and_mapped_guards_hold_the_lock() {
    let mutex: Arc<Mutex<[u8]>> = Arc::new(Mutex::new([1, 2]));
    let mut second = OwnedMutexGuard::map(mutex.clone().lock_owned(), |bytes| &mut bytes[1]);
    assert!(mutex.clone().try_lock_owned().is_none());
    std::thread::spawn(move || *second = 5).join().unwrap();
    assert_eq!(*MutexGuard::map(mutex.lock(), |bytes| &mut bytes[1]), 5);
    assert_eq!(*block_on(mutex.lock_owned_async()), [1, 5]);

    let lock = Arc::new(RwLock::new((1, 2)));
    let first = OwnedRwLockReadGuard::map(lock.clone().read_owned(), |pair| &pair.0);
    let second = RwLockReadGuard::map(lock.read(), |pair| &pair.1);
    assert!((*first, *second) == (1, 2) && lock.try_write_for(ms(1)).is_none());
    drop((first, second));
    *OwnedRwLockWriteGuard::map(block_on(lock.clone().write_owned_async()), |pair| &mut pair.0) = 3;
    let part = RwLockWriteGuard::map(lock.write(), |pair| &mut pair.0);
    assert!(*part == 3 && lock.try_read_until(Instant::now()).is_none());
}

#[test]
fn a_panic_releases_a_lock_and_does_not_poison_it() {
    let mutex = Mutex::new(0);
    panic_message(|| {
        let _held = mutex.lock();
        panic_with("planned")
    });
    assert_eq!(mutex.try_lock().as_deref(), Some(&0));
}

#[test]
fn misuse_is_named_and_never_hangs() {
    limited(|| {
        assert_eq!(Semaphore::new(2).acquire_many(3).unwrap_err(), AcquireError::TooMany);
        assert_eq!(Semaphore::new(2).acquire_many(usize::MAX).unwrap_err(), AcquireError::TooMany);
        let cell = OnceCell::new();
        let misuses: [(&dyn Fn(), &str); 7] = [
            (&|| _ = Semaphore::new(usize::MAX), "MAX_PERMITS"),
            (&|| Semaphore::new(1).add_permits(Semaphore::MAX_PERMITS), "MAX_PERMITS"),
            (&|| _ = interval(Duration::ZERO), "period"),
            (&|| _ = broadcast::channel::<()>(0), "capacity"),
            (&|| _ = channel::bounded::<()>(1).1.recv_many(&mut Vec::new(), 0), "limit"),
            (&|| _ = cell.get_or_init(|| *cell.get_or_init(|| 1)), "its own cell"),
            (&|| _ = fibrant::select! { () = async {}, if false => () }, "disabled"),
        ];
        for (misuse, cause) in misuses {
            assert!(panic_message(misuse).contains(cause));
        }
    });
}

#[test]
fn a_semaphore_can_be_paused_grown_spent_and_closed() {
    on(1, || {
        let semaphore = Arc::new(Semaphore::new(0));
        let acquire = |n| {
            let semaphore = Arc::clone(&semaphore);
            let task = spawn(move || semaphore.acquire_many_owned(n));
            settle();
            task
        };
        let paused = acquire(1);
        assert!(!paused.is_finished());
        semaphore.add_permits(3);
        paused.join().unwrap().unwrap().forget();
        assert_eq!((semaphore.capacity(), semaphore.available_permits()), (2, 2));

        let held = semaphore.acquire().unwrap();
        let waiting = [acquire(3), acquire(1)];
        semaphore.close();
        assert_eq!(waiting.map(|task| task.join().unwrap().err()), [Some(AcquireError::Closed); 2]);
        assert_eq!(semaphore.try_acquire().err(), Some(TryAcquireError::Closed));
        drop(held);
        assert_eq!(semaphore.available_permits(), 2);
    });
}

#[test]
fn a_condvar_gives_its_guard_back_however_the_wait_ends() {
    on(1, || {
        let (mutex, condvar) = (Mutex::new(7), Condvar::new());
        let (guard, waited) = condvar.wait_timeout_while(mutex.lock(), ms(1), |_| true).unwrap();
        assert!(waited.timed_out());
        let error = with_timeout(ms(1), || condvar.wait_timeout(guard, FOREVER)).unwrap_err();
        assert_eq!((error.interruption(), mutex.try_lock().is_none()), (TimedOut, true));
        assert_eq!(*error.into_inner(), 7);
        scope(|s| {
            let waiters = [(); 3].map(|()| {
                s.spawn(|| condvar.wait(mutex.lock()).map(drop).map_err(|e| e.interruption()))
            });
            settle();
            waiters[1].cancel();
            settle();
            condvar.notify_all();
            assert_eq!(
                waiters.map(|waiter| waiter.join().unwrap()),
                [Ok(()), Err(Cancelled), Ok(())]
            );
        });
    });
}

#[test]
fn an_event_lets_through_those_that_a_set_found_waiting() {
    on(1, || {
        let (manual, auto) = (Event::new(), Event::auto_reset());
        scope(|s| {
            let waiters = [&manual, &manual, &auto, &auto].map(|event| s.spawn(|| event.wait()));
            settle();
            manual.set();
            manual.reset();
            (0..4).for_each(|_| auto.set());
            assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [Ok(()); 4]);
        });
        assert!(!manual.is_set() && auto.wait().is_ok() && !auto.is_set());
    });
}

#[test]
fn a_barrier_keeps_its_rounds_apart() {
    on(3, || {
        let (barrier, arrived, leaders) = (Barrier::new(5), Count::default(), Count::default());
        scope(|s| {
            for _ in 0..5 {
                s.spawn(|| {
                    for round in 1..=200 {
                        arrived.bump();
                        barrier.wait().unwrap().is_leader().then(|| leaders.bump());
                        assert!((5 * round..5 * round + 5).contains(&arrived.get()));
                    }
                });
            }
        });
        assert_eq!(leaders.get(), 200);
    });
}

#[test]
fn the_next_caller_initialises_a_cell_after_a_failure_a_panic_or_a_cancellation() {
    on(1, || {
        let (cell, go) = (OnceCell::new(), Event::new());
        scope(|s| {
            let begin = |init: fn(&Event) -> Result<u8, ()>| {
                let (cell, go) = (&cell, &go);
                let task = s.spawn(move || cell.get_or_try_init(|| init(go)).copied());
                settle();
                task
            };
            let cancelled = begin(|_| sleep(FOREVER).map(|()| 1).map_err(drop));
            let panics = begin(|_| panic_with("planned"));
            let succeeds = begin(|go| go.wait().map(|()| 3).map_err(drop));
            let too_late = begin(|_| Ok(4));
            cancelled.cancel();
            go.set();
            assert!(cancelled.join().unwrap().is_err() && panics.join().is_err());
            assert_eq!((succeeds.join().unwrap(), too_late.join().unwrap()), (Ok(3), Ok(3)));
        });
    });
}

#[test]
fn each_producers_messages_arrive_once_and_in_order() {
    on(3, || {
        for capacity in [0, 1, 64, usize::MAX] {
            let (tx, rx) = channel::bounded(capacity);
            for producer in 0..4 {
                let tx = tx.clone();
                spawn(move || (0..2000).for_each(|n| tx.send((producer, n)).unwrap()));
            }
            drop(tx);
            let consume = |batch| {
                let mut got = Vec::new();
                while rx.recv_many(&mut got, batch).is_ok() {}
                assert!((0..4).all(|producer| got.iter().filter(|m| m.0 == producer).is_sorted()));
                Ok::<_, ()>(got)
            };
            let mut all = task::parallel_map([1, 1, 7], 3, consume).unwrap().concat();
            all.sort();
            assert!(
                all.into_iter()
                    .eq((0..4).flat_map(|producer| (0..2000).map(move |n| (producer, n))))
            );
        }
    });
}

#[test]
fn a_send_that_fails_gives_its_message_back() {
    on(1, || {
        for capacity in [0, 1] {
            let (tx, rx) = channel::bounded(capacity);
            let unread = Count::default();
            _ = tx.try_send((0, unread.on_drop()));
            let error = with_timeout(ms(1), || tx.send((1, unread.on_drop()))).unwrap_err();
            assert!(matches!(error, SendError::Interrupted((1, _), TimedOut)));
            spawn(move || drop(rx));
            let closed = tx.send((2, unread.on_drop()));
            assert!(matches!(closed, Err(SendError::Closed((2, _)))));
            // The last receiver took what was in the channel with it.
            assert_eq!(unread.get(), 1);
        }
    });
}

#[test]
fn a_reservation_on_a_rendezvous_waits_for_a_receiver() {
    on(1, || {
        let (tx, rx) = channel::bounded(0);
        assert!(with_timeout(ms(1), || tx.reserve()).is_err());
        let receiver = spawn(move || rx.recv());
        tx.reserve().unwrap().send(5).unwrap();
        assert_eq!(receiver.join().unwrap(), Ok(5));
    });
}

#[test]
fn either_end_of_a_oneshot_learns_that_the_other_has_gone() {
    on(1, || {
        let (tx, rx) = oneshot::channel::<u8>();
        spawn(move || drop(tx));
        assert_eq!(block_on(rx), Err(RecvError::Closed));
        let (tx, rx) = oneshot::channel();
        spawn(move || drop(rx));
        assert_eq!((tx.closed(), tx.send(1)), (Ok(()), Err(1)));
        let (tx, rx) = oneshot::channel();
        spawn(move || tx.send(2));
        assert_eq!(block_on(rx), Ok(2));
    });
}

#[test]
fn a_watch_shows_the_latest_value_and_its_last_change_after_closing() {
    let (tx, mut rx) = watch::channel(0);
    let snapshot = rx.borrow();
    assert!(!rx.has_changed());
    (1..=3).for_each(|n| tx.send(n).unwrap());
    drop(tx);
    assert_eq!((rx.changed(), *rx.borrow(), *snapshot), (Ok(()), 3, 0));
    assert_eq!(rx.changed(), Err(RecvError::Closed));

    let (tx, _) = watch::channel(0);
    assert_eq!(tx.send(1), Err(SendError::Closed(1)));
    tx.store(2);
    assert_eq!(*tx.subscribe().borrow(), 2);
}

#[test]
fn rcu_readers_keep_their_snapshots_across_waits_and_writers_lose_no_update() {
    on(2, || {
        let rcu = Rcu::new((0, 0));
        scope(|s| {
            for _ in 0..4 {
                migratable().spawn_scoped(s, || {
                    for _ in 0..200 {
                        let (snapshot, mut writer) = (rcu.read(), rcu.write());
                        let seen = *snapshot;
                        writer.0 += 1;
                        yield_now();
                        writer.1 += 1;
                        writer.commit();
                        assert!(*snapshot == seen && seen.0 == seen.1);
                    }
                });
            }
        });
        rcu.write().0 = -1;
        assert_eq!(*rcu.read(), (800, 800));
    });
}

#[test]
fn an_interval_keeps_its_grid_and_skips_what_it_missed() {
    on(1, || {
        let (period, start) = (ms(4), Instant::now() - ms(1001));
        let mut ticks = interval_at(start, period);
        assert_eq!(ticks.tick(), Ok(start));
        for next in [ticks.tick().unwrap(), block_on(ticks.tick_async())] {
            assert!(next >= start + ms(1004) && next <= Instant::now());
            assert_eq!((next - start).as_nanos() % period.as_nanos(), 0);
        }
        let mut once = interval(FOREVER);
        assert!(once.tick().is_ok());
        assert_eq!(with_timeout(ms(1), || once.tick()), Err(TimedOut));
    });
}

#[test]
fn room_for_several_reaches_every_waiting_sender_and_none_is_starved() {
    on(1, || {
        let (tx, rx) = channel::bounded(4);
        (0..4).for_each(|_| tx.send(0).unwrap());
        scope(|s| {
            let tx = &tx;
            let waiting = [1, 2, 3, 4].map(|n| s.spawn(move || tx.send(n)));
            settle();
            assert_eq!(rx.try_iter().count(), 4);
            assert!(task::join_all(waiting).into_iter().all(|sent| sent.unwrap().is_ok()));

            s.spawn(|| while tx.send(0).is_ok() {});
            s.spawn(|| tx.send(9));
            assert!(rx.iter().take(100).any(|message| message == Ok(9)));
            s.cancel();
        });
    });
}

#[test]
fn closing_a_semaphore_takes_no_permits() {
    let (semaphore, wakes) = (Semaphore::new(1), Count::default());
    let held = semaphore.try_acquire().unwrap();
    let mut waiters = [(); 2].map(|()| Box::pin(semaphore.acquire_async()));
    assert!(waiters.iter_mut().all(|waiter| wakes.poll(waiter.as_mut()).is_pending()));
    semaphore.close();
    drop(held);
    assert_eq!(semaphore.available_permits(), 1);
    let [mut polled, dropped] = waiters;
    drop(dropped);
    assert!(matches!(
        wakes.poll(polled.as_mut()),
        std::task::Poll::Ready(Err(AcquireError::Closed))
    ));
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn lowering_a_semaphores_capacity_keeps_the_order_of_those_who_still_fit() {
    let (semaphore, wakes) = (Semaphore::new(2), Count::default());
    let held = semaphore.try_acquire_many(2).unwrap();
    let mut waiters = [1, 2, 1].map(|permits| Box::pin(semaphore.acquire_many_async(permits)));
    assert!(waiters.iter_mut().all(|waiter| wakes.poll(waiter.as_mut()).is_pending()));
    semaphore.set_capacity(1);
    let [first, large, last] = &mut waiters;
    assert!(wakes.poll(last.as_mut()).is_pending() && wakes.poll(first.as_mut()).is_pending());
    assert!(matches!(
        wakes.poll(large.as_mut()),
        std::task::Poll::Ready(Err(AcquireError::TooMany))
    ));
    drop(held);
    assert!(wakes.poll(last.as_mut()).is_pending() && wakes.poll(first.as_mut()).is_ready());
}

#[test]
fn tasks_that_share_a_channel_as_a_pool_all_get_their_turns() {
    on(1, || {
        let ((tx, rx), total) = (channel::bounded(2), Count::default());
        (0..2).for_each(|connection| tx.send(connection).unwrap());
        let borrower = || {
            let mut turns = 0;
            while total.get() < 8000 {
                let connection = rx.recv().unwrap();
                total.bump();
                yield_now();
                turns += 1;
                tx.send(connection).unwrap();
            }
            turns
        };
        let turns =
            scope(|s| [(); 16].map(|()| s.spawn(borrower)).map(|task| task.join().unwrap()));
        assert!(turns.iter().all(|&turns| turns > 200), "{turns:?}");
    });
}

#[test]
fn a_message_that_is_earmarked_for_a_receiver_goes_on_if_that_gives_up() {
    for capacity in [0, 8] {
        for ends_by_closing in [false, true] {
            let ((tx, rx), wakes) = (channel::bounded(capacity), Count::default());
            let (mut starving, mut next) = (Box::pin(rx.recv_async()), Box::pin(rx.recv_async()));
            assert!(
                wakes.poll(starving.as_mut()).is_pending()
                    && wakes.poll(next.as_mut()).is_pending()
            );
            let overtaken = (0..100).take_while(|&message| {
                assert!(wakes.poll(starving.as_mut()).is_pending());
                tx.try_send(message).unwrap();
                rx.try_recv().is_ok()
            });
            assert_eq!(overtaken.count(), 4);
            if ends_by_closing {
                tx.close();
            } else {
                drop(starving);
            }
            assert_eq!(wakes.poll(next.as_mut()), std::task::Poll::Ready(Ok(4)));
        }
    }
}

#[test]
fn a_reservation_on_a_rendezvous_is_not_starved_by_senders() {
    on(1, || {
        let (tx, rx) = channel::bounded(0);
        scope(|s| {
            (0..3).for_each(|_| drop(s.spawn(|| while tx.send(false).is_ok() {})));
            s.spawn(|| (settle(), tx.reserve().map(|permit| permit.send(true))));
            let reserved = (0..1000).any(|_| {
                settle();
                rx.recv().unwrap()
            });
            rx.close();
            assert!(reserved);
        });
    });
}
