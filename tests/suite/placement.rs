//! Where tasks run.
//!
//! Not stranding a task wins over balance, so a worker that the OS stops for a millisecond loses
//! the tasks that are queued on it. The tests of balance therefore judge most trials, not all.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use fibrant::sync::{Barrier, Event, channel};
use fibrant::task::{self, TaskSet, worker_index};
use fibrant::{sleep, spawn, spawn_async, yield_now};

use crate::support::*;

fn mostly(workers: usize, trial: fn() -> bool) {
    let held = (0..15).filter(|_| on(workers, trial)).count();
    assert!(held >= 10, "it held in {held} of 15 trials");
}

#[test]
fn handlers_that_start_by_waiting_spread_evenly() {
    for workers in [2, 4] {
        let counts = on(workers, move || {
            let (tx, rx) = channel::unbounded();
            let mut counts = vec![0usize; workers];
            for _ in 0..1000 {
                let tx = tx.clone();
                spawn(move || tx.send(worker_index().unwrap()).map(|()| sleep(FOREVER)));
                // As an acceptor waits between connections.
                counts[rx.recv().unwrap()] += 1;
            }
            counts
        });
        assert!(counts.iter().all(|count| count.abs_diff(1000 / workers) <= 50), "{counts:?}");
    }
}

#[test]
fn a_burst_of_handlers_spreads_evenly() {
    mostly(2, || {
        let (tx, rx) = channel::unbounded();
        for _ in 0..10 {
            for _ in 0..100 {
                let tx = tx.clone();
                spawn(move || tx.send(worker_index().unwrap()).map(|()| sleep(FOREVER)));
            }
            until(|| rx.len() % 100 == 0 && !rx.is_empty());
        }
        rx.iter().take(1000).map(Result::unwrap).sum::<usize>().abs_diff(500) <= 100
    });
}

#[test]
fn siblings_start_next_to_their_neighbours() {
    type Spawn = fn(Arc<Barrier>) -> fibrant::JoinHandle<usize>;
    fn in_long_runs(spawn_one: Spawn) -> bool {
        let tasks: Vec<_> =
            std::iter::repeat_n(Arc::new(Barrier::new(1000)), 1000).map(spawn_one).collect();
        // A join would run them in place.
        until(|| tasks.iter().all(|task| task.is_finished()));
        let workers: Vec<_> = tasks.into_iter().map(|task| task.join().unwrap()).collect();
        workers.chunk_by(usize::eq).count() < 40
    }
    mostly(2, || {
        in_long_runs(|all| spawn(move || all.wait().map(|_| worker_index().unwrap()).unwrap()))
    });
    mostly(2, || {
        in_long_runs(|all| {
            spawn_async(async move {
                let first_worker = worker_index().unwrap();
                all.wait_async().await;
                first_worker
            })
        })
    });
}

/// The first may end and be freed on its new worker while the others are still being sent.
#[test]
fn detached_tasks_that_are_handed_over_together_all_run() {
    on(2, || {
        // A crowded worker hands over even brief tasks.
        (0..100).for_each(|_| drop(fibrant::spawn_local(|| sleep(FOREVER))));
        let ran = Count::default();
        for burst in 1..=100 {
            for ran in std::iter::repeat_n(ran.clone(), 100) {
                spawn_async(async move { ran.bump() });
            }
            until(|| ran.get() == 100 * burst);
        }
    });
}

#[test]
fn two_busy_tasks_that_start_by_waiting_get_a_worker_each() {
    mostly(2, || {
        let go = Arc::new(Event::new());
        let tasks = [Arc::clone(&go), Arc::clone(&go)]
            .map(|go| spawn(move || go.wait().map(|()| worker_index())));
        sleep(ms(2)).unwrap();
        go.set();
        let [first, second] = tasks.map(|task| task.join().unwrap());
        first != second
    });
}

#[test]
fn two_busy_tasks_that_are_joined_get_a_worker_each() {
    mostly(2, || {
        let started = Count::default();
        let tasks = [started.clone(), started].map(|started| {
            spawn(move || {
                started.bump();
                until(|| started.get() == 2);
                worker_index()
            })
        });
        let [first, second] = tasks.map(|task| task.join().unwrap());
        first != second
    });
}

#[test]
fn a_short_child_that_is_joined_runs_on_its_parents_worker() {
    on(2, || {
        let here = (0..10_000).filter(|_| spawn(worker_index).join().unwrap() == worker_index());
        assert!(here.count() > 9500);
    });
}

#[test]
fn fork_join_runs_depth_first() {
    static LIVE: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    fn enter() -> impl Send {
        MOST.fetch_max(LIVE.fetch_add(1, SeqCst) + 1, SeqCst);
        OnDrop::new(|| _ = LIVE.fetch_sub(1, SeqCst))
    }
    fn children(depth: u32) -> std::ops::Range<u32> {
        0..if depth == 0 { 0 } else { 10 }
    }
    fn by_join(depth: u32) {
        let _live = enter();
        task::join_all(children(depth).map(|_| spawn(move || by_join(depth - 1))));
    }
    fn by_scope(depth: u32) {
        let _live = enter();
        fibrant::scope(|s| children(depth).for_each(|_| drop(s.spawn(|| by_scope(depth - 1)))));
    }
    fn by_set(depth: u32) {
        let _live = enter();
        let mut set: TaskSet<_> =
            children(depth).map(|_| spawn(move || by_set(depth - 1))).collect();
        while set.join_next().unwrap().is_some() {}
    }
    fn by_await(depth: u32) -> fibrant::JoinHandle<()> {
        spawn_async(async move {
            let _live = enter();
            for child in children(depth).map(|_| by_await(depth - 1)).collect::<Vec<_>>() {
                child.await.unwrap();
            }
        })
    }
    let trees: [(_, fn(u32)); 4] = [
        ("join", by_join),
        ("scope", by_scope),
        ("set", by_set),
        ("await", |depth| by_await(depth).join().unwrap()),
    ];
    for workers in [1, 2] {
        for (name, tree) in trees {
            on(workers, move || tree(5));
            // Breadth first, all 11,111 inner nodes would be live at once.
            let most = MOST.swap(0, SeqCst);
            assert!(most <= 300, "{most} tasks were live at once, by {name} on {workers} workers");
        }
    }
}

#[test]
fn an_idle_worker_runs_the_children_of_a_task_that_never_waits() {
    on(2, || {
        for children in [1, 1, 1000] {
            // So that the other worker is fast asleep.
            sleep(ms(20)).unwrap();
            let ran = Count::default();
            for _ in 0..children {
                let ran = ran.clone();
                spawn(move || ran.bump());
            }
            spin_until(|| ran.get() == children);
        }
    });
}

#[test]
fn no_task_is_stranded_while_any_worker_is_free() {
    limited(|| {
        let processor = processor(6);
        for round in 0..100 {
            // Each of the six holds a worker until all have one.
            let started = Count::default();
            let hog = move || {
                started.bump();
                spin_until(|| started.get() == 6);
            };
            let spawn_hogs =
                |handle: fibrant::Handle| (0..6).map(|_| handle.spawn(hog.clone())).collect();
            let hogs: Vec<_> = match round % 2 {
                0 => spawn_hogs(processor.handle()),
                _ => processor.run(|| spawn_hogs(fibrant::Handle::current())),
            };
            task::join_all(hogs).into_iter().for_each(Result::unwrap);
            std::thread::sleep(std::time::Duration::from_micros(20 * round));
        }
    });
}

#[test]
fn an_async_task_that_is_woken_by_a_spinning_task_runs_elsewhere() {
    on(2, || {
        for _ in 0..20 {
            let (go, progress) = (Arc::new(Event::new()), Count::default());
            let (gate, report) = (Arc::clone(&go), progress.clone());
            spawn_async(async move {
                report.bump();
                gate.wait_async().await;
                report.bump();
            });
            until(|| progress.get() == 1);
            sleep(ms(2)).unwrap();
            go.set();
            spin_until(|| progress.get() == 2);
            yield_now();
        }
    });
}

#[test]
fn a_task_that_has_moved_is_woken_without_the_worker_that_it_left() {
    on(2, || {
        for _ in 0..20 {
            let (go, progress) = (Arc::new(Event::new()), Count::default());
            let (gate, report) = (Arc::clone(&go), progress.clone());
            let slow_drop = OnDrop::new(move || {
                report.bump();
                fibrant::shield(|| gate.wait()).unwrap();
            });
            let task = spawn_async(async move { (slow_drop, std::future::pending::<()>().await) });
            // The join starts it on this worker, which is then held until it has ended.
            fibrant::with_timeout(ms(1), || task.wait()).unwrap_err();
            std::thread::scope(|s| {
                s.spawn(|| {
                    task.cancel();
                    spin_until(|| progress.get() == 1);
                    std::thread::sleep(ms(1));
                    go.set();
                });
            });
            spin_until(|| task.is_finished());
        }
    });
}
