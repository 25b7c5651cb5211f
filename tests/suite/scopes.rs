//! Scopes, sets, trackers and the combinators.

use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use fibrant::WaitError::{Cancelled, TimedOut};
use fibrant::sync::{Event, Mutex, channel};
use fibrant::task::{self, CancelReason, TaskSet, TaskTracker};
use fibrant::{scope, shield, sleep, spawn, try_scope, with_timeout};

use crate::support::*;

#[test]
fn a_scope_waits_for_forgotten_children_and_their_children() {
    let check = || {
        let ran = Count::default();
        scope(|s| {
            mem::forget(s.spawn(|| {
                sleep(ms(2)).unwrap();
                s.spawn(|| sleep(ms(2)).map(|()| ran.bump()));
            }));
        });
        assert_eq!(ran.get(), 1);
    };
    on(2, check);
    limited(check);
}

#[test]
fn a_scope_whose_body_panics_still_runs_and_waits_for_its_children() {
    on(1, || {
        let ran = Count::default();
        let message = panic_message(|| {
            scope(|s| {
                s.spawn(|| sleep(ms(2)).map(|()| ran.bump()));
                panic_with("body");
            })
        });
        assert_eq!((message.as_str(), ran.get()), ("body", 1));
    });
}

#[test]
fn children_of_a_cancelled_owner_start_cancelled_unless_it_is_shielded() {
    on(2, || {
        task::current().unwrap().cancel_token().cancel();
        let child_sees = || scope(|s| shield(|| s.spawn(task::cancel_reason).join()).unwrap());
        assert_eq!(child_sees(), Some(CancelReason::Requested));
        assert_eq!(shield(child_sees), None);
    });
}

#[test]
fn cancellation_reaches_children_while_their_owner_waits_for_a_lock() {
    on(1, || {
        let owner = spawn(|| {
            let mutex = Mutex::new(Ok(()));
            scope(|s| {
                s.spawn(|| {
                    let mut held = mutex.lock();
                    *held = sleep(FOREVER);
                });
                settle();
                *mutex.lock()
            })
        });
        sleep(ms(5)).unwrap();
        owner.cancel();
        assert_eq!(owner.join().unwrap(), Err(Cancelled));
    });
}

#[test]
fn cancellation_reaches_the_bottom_of_deeply_nested_scopes() {
    fn nest(depth: u32, bottom: &Event) {
        if depth == 0 {
            bottom.set();
            return assert_eq!(sleep(FOREVER), Err(Cancelled));
        }
        scope(|s| drop(s.spawn(|| nest(depth - 1, bottom))));
    }
    on(2, || {
        let bottom = Event::new();
        scope(|s| {
            s.spawn(|| nest(3000, &bottom));
            bottom.wait().unwrap();
            s.cancel();
            assert_eq!(s.spawn(fibrant::checkpoint).join().unwrap(), Err(Cancelled));
        });
    });
}

#[test]
fn children_inherit_the_deadline() {
    on(2, || {
        let mut slept = Ok(());
        with_timeout(ms(2), || scope(|s| drop(s.spawn(|| slept = sleep(FOREVER)))));
        assert_eq!(slept, Err(TimedOut));
    });
}

#[test]
fn a_childs_panic_is_the_scopes_unless_it_was_joined() {
    on(1, || {
        scope(|s| {
            assert!(s.spawn(|| panic_with("seen")).join().map(|_: ()| ()).unwrap_err().is_panic())
        });
        let unseen = || scope(|s| drop(s.spawn::<_, ()>(|| panic_with("unseen"))));
        assert!(panic_message(unseen).contains("a scoped task panicked"));
    });
}

#[test]
fn try_scope_gives_the_first_error_and_cancels_the_rest() {
    on(2, || {
        let forever = || sleep(FOREVER).map_err(|_| "cancelled");
        let from_child = try_scope(|s| {
            s.spawn(forever);
            s.spawn(|| Err::<(), _>("child")).join().map_err(|_| "body")
        });
        assert_eq!(from_child, Err("child"));
        let from_body: Result<(), _> = try_scope(|s| {
            s.spawn(forever);
            Err("body")
        });
        assert_eq!(from_body, Err("body"));
        assert_eq!(try_scope(|s| s.spawn(|| Ok(4)).join().map_err(drop)), Ok(4));
        panic_message(|| {
            try_scope(|s| {
                s.spawn(forever);
                s.spawn::<_, ()>(|| panic_with("child"));
                Ok(())
            })
        });
    });
}

#[test]
fn wait_any_and_join_all_take_scoped_handles() {
    on(2, || {
        let gates = [(); 3].map(|()| Event::new());
        scope(|s| {
            let tasks = [0, 1, 2]
                .map(|i| (i, &gates[i]))
                .map(|(i, gate)| s.spawn(move || gate.wait().map(|()| i)));
            assert_eq!(with_timeout(ms(1), || task::wait_any(&tasks)), Err(TimedOut));
            gates[2].set();
            assert_eq!(task::wait_any(&tasks), Ok(Some(2)));
            assert_eq!(fibrant::block_on(task::wait_any_async(&tasks)), Some(2));
            assert_eq!(task::wait_any(&tasks[..0]), Ok(None));
            gates.iter().for_each(Event::set);
            assert_eq!(
                task::join_all(tasks).into_iter().flatten().collect::<Vec<_>>(),
                [Ok(0), Ok(1), Ok(2)]
            );
        });
    });
}

#[test]
fn parallel_map_keeps_order_and_its_limit() {
    on(2, || {
        let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let doubled = task::parallel_map(0..40u64, 4, |n| {
            most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            until(|| most.load(SeqCst) >= 4);
            sleep(Duration::from_micros(40 - n))?;
            running.fetch_sub(1, SeqCst);
            Ok::<_, fibrant::WaitError>(2 * n)
        });
        assert_eq!(doubled, Ok((0..40).map(|n| 2 * n).collect()));
        assert_eq!(most.into_inner(), 4);
        assert!(panic_message(|| task::parallel_map([1], 0, Ok::<_, ()>)).contains("limit"));
    });
}

#[test]
fn parallel_map_fails_fast() {
    on(2, || {
        let calls = Count::default();
        let result = task::parallel_map(0..1000, 3, |n| {
            calls.bump();
            if n == 2 { Err("broken") } else { sleep(FOREVER).map_err(|_| "cancelled") }
        });
        assert_eq!((result, calls.get()), (Err("broken"), 3));
    });
}

#[test]
fn a_task_set_gives_results_as_they_finish() {
    on(2, || {
        let mut set = TaskSet::new();
        let mut gates: Vec<_> = (0..4)
            .map(|n| {
                let (tx, rx) = channel::bounded::<()>(1);
                set.spawn(move || rx.recv().map_or(n, |()| unreachable!()));
                tx
            })
            .collect();
        assert_eq!(with_timeout(ms(1), || set.join_next()).map(drop), Err(TimedOut));
        assert!(set.try_join_next().is_none());
        for n in (0..4).rev() {
            gates.pop();
            let next = if n % 2 == 0 {
                set.join_next().unwrap()
            } else {
                fibrant::block_on(set.join_next_async())
            };
            assert_eq!(next.unwrap().unwrap(), n);
        }
        let ended = spawn(|| 9);
        ended.wait().unwrap();
        set.insert(ended);
        assert_eq!(set.try_join_next().unwrap().unwrap(), 9);
        assert!(set.join_next().unwrap().is_none());
    });
}

#[test]
fn dropping_a_set_or_a_tracker_cancels_and_waits_even_under_an_interruption() {
    on(1, || {
        let ended = Count::default();
        let body = || {
            let ended = ended.clone();
            move || {
                assert_eq!(sleep(FOREVER), Err(Cancelled));
                assert_eq!(task::cancel_reason(), Some(CancelReason::OwnerGone));
                shield(|| sleep(ms(2))).map(|()| ended.bump())
            }
        };
        let (mut set, tracker) = (TaskSet::new(), TaskTracker::new());
        set.spawn(body());
        tracker.spawn(body());
        settle();
        with_timeout(Duration::ZERO, || drop((set, tracker)));
        assert_eq!(ended.get(), 2);
    });
}

#[test]
fn a_tracker_keeps_no_results_and_drains() {
    on(2, || {
        let (tracker, dropped) = (TaskTracker::new(), Count::default());
        for _ in 0..100 {
            let result = dropped.on_drop();
            tracker.spawn(move || sleep(ms(1)).map(|()| result));
        }
        assert!(tracker.drain(LIMIT));
        assert_eq!(dropped.get(), 100);

        let stubborn = tracker.spawn_async(std::future::pending::<()>());
        assert_eq!(tracker.len(), 1);
        assert_eq!(with_timeout(ms(1), || tracker.wait()), Err(TimedOut));
        assert!(!tracker.drain(ms(1)));
        assert!(stubborn.is_finished());
        tracker.spawn(|| sleep(FOREVER));
        fibrant::block_on(tracker.wait_async());
    });
}

#[test]
fn a_tracker_and_the_handles_owner_can_wait_for_one_task_at_once() {
    on(1, || {
        for tracker_gives_up in [false, true] {
            let (tracker, (tx, rx)) = (TaskTracker::new(), channel::bounded::<()>(1));
            let task = tracker.spawn(move || rx.recv());
            scope(|s| {
                let bystander = s.spawn(|| tracker.wait());
                settle();
                let owner = fibrant::spawn_async(task);
                settle();
                if tracker_gives_up {
                    bystander.cancel();
                    settle();
                }
                drop(tx);
                assert_eq!(bystander.join().unwrap().is_err(), tracker_gives_up);
                assert!(owner.join().unwrap().is_ok());
            });
        }
    });
}

#[test]
fn a_joiners_waker_that_panics_as_it_is_dropped_does_not_abort_the_worker() {
    on(1, || {
        let bomb = OnDrop::new(|| panic_with("waker"));
        let (waker, mut task) = (waker_fn(move || _ = &bomb), spawn(|| ()));
        let poll = std::pin::Pin::new(&mut task).poll(&mut std::task::Context::from_waker(&waker));
        assert!(poll.is_pending());
        drop((waker, task));
        settle();
    });
}

#[test]
fn children_of_a_try_scope_with_a_boxed_error_can_borrow() {
    type Error = Box<dyn std::error::Error + Send + Sync>;
    fn length(text: &str) -> Result<usize, Error> {
        try_scope(|s| Ok(s.spawn(|| Ok(text.len())).join()?))
    }
    assert_eq!(limited(|| length(&String::from("four")).unwrap()), 4);
}
