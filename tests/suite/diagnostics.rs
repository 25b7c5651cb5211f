//! Task dumps and backtraces.

use std::hint::black_box;
use std::io::Read;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::{Duration, Instant};

use fibrant::diagnostics::{self, Dump, TaskReport, TaskState};
use fibrant::net::UnixStream;
use fibrant::sync::{Barrier, Condvar, Event, Mutex, RwLock, Semaphore};
use fibrant::sync::{broadcast, channel, oneshot, watch};
use fibrant::task::Builder;
use fibrant::wait::{WaitStrategy, Waiter, wait_async, wait_for};
use fibrant::{
    Handle, TaskProcessor, block_on, signal, sleep, sleep_async, spawn, spawn_async, yield_now,
};

use crate::support::*;

fn named(name: &str) -> Builder {
    Builder::new().name(name)
}

fn find<'a>(dump: &'a Dump, name: &str) -> &'a TaskReport {
    let task = dump.tasks().iter().find(|task| task.name.as_deref() == Some(name));
    task.unwrap_or_else(|| panic!("no task is named {name} in\n{dump}"))
}

fn calls(task: &TaskReport, function: &str) -> bool {
    let mut frames = task.backtrace.iter().flat_map(|frames| &**frames);
    frames.any(|frame| frame.function.as_ref().is_some_and(|name| name.contains(function)))
}

/// Takes dumps until `count` tasks wait.
fn when_waiting(processor: &Handle, count: usize) -> Dump {
    let waiting = |dump: &Dump| dump.tasks().iter().filter(|task| task.wait().is_some()).count();
    until(|| waiting(&Dump::of(processor)) >= count);
    Dump::of(processor)
}

#[inline(never)]
fn recognisable_wait() {
    black_box(sleep(FOREVER)).unwrap_err();
}

#[test]
fn a_dump_says_what_each_kind_of_task_waits_for() {
    struct Never;

    impl WaitStrategy<'_> for Never {
        type Output = ();

        fn setup_wakeups(&mut self, _: &Waiter<'_>) -> Poll<()> {
            Poll::Pending
        }
    }

    /// Each row waits in a closure, in a migratable one, inside `wait`, and as an async task.
    macro_rules! check {
        ($($what:literal: $value:pat = $make:expr => $blocking:expr, $future:expr;)*) => {$({
            let processor = processor(2);
            let handle = processor.handle();
            let blocking = move || { let $value = $make; _ = $blocking; };
            let future = move || async move { let $value = $make; _ = $future.await; };
            Builder::new().spawn_on(&handle, blocking);
            migratable().spawn_on(&handle, blocking);
            handle.spawn(move || fibrant::wait(future()));
            handle.spawn_async(future());
            let dump = when_waiting(&handle, 4);
            let mut waits = dump.tasks().iter().filter_map(TaskReport::wait);
            assert!(waits.all(|wait| wait.what.ends_with($what)), "{} in\n{dump}", $what);
            assert_eq!(dump.tasks().iter().filter(|task| task.backtrace.is_some()).count(), 3);
        })*};
    }
    limited(|| {
        static MUTEX: Mutex<()> = Mutex::new(());
        static RWLOCK: RwLock<()> = RwLock::new(());
        let _held = (MUTEX.lock(), RWLOCK.read());
        let elsewhere = processor(1);
        static SLEEPER: std::sync::OnceLock<fibrant::JoinHandle<()>> = std::sync::OnceLock::new();
        let sleeper = SLEEPER.get_or_init(|| elsewhere.spawn(recognisable_wait));
        check! {
            "timer": () = () => sleep(FOREVER), sleep_async(FOREVER);
            "task": task = sleeper => task.wait(), task.wait_async();
            "Mutex": lock = &MUTEX => lock.lock_interruptible(), lock.lock_async();
            "RwLock": lock = &RWLOCK => lock.write_interruptible(), lock.write_async();
            "Semaphore": none = Semaphore::new(0) => none.acquire(), none.acquire_async();
            "Event": event = Event::new() => event.wait(), event.wait_async();
            "Barrier": two = Barrier::new(2) => two.wait(), two.wait_async();
            "Condvar": (c, m) = (Condvar::new(), Mutex::new(())) =>
                c.wait(m.lock()), c.wait_async(m.lock_async().await);
            "message on channel": (_tx, rx) = channel::bounded::<()>(1) => rx.recv(), rx.recv_async();
            "room in channel": (tx, _rx) = channel::bounded(0) => tx.send(()), tx.send_async(());
            "oneshot": (_tx, rx) = oneshot::channel::<()>() => rx.recv(), rx;
            "watch": (_tx, mut rx) = watch::channel(()) => rx.changed(), rx.changed_async();
            "broadcast": (_tx, mut rx) = broadcast::channel::<()>(1) => rx.recv(), rx.recv_async();
            "input on descriptor": (near, _far) = UnixStream::pair().unwrap() =>
                (&near).read(&mut [0]), near.readable_async();
            "Never": () = () => wait_for(Never), wait_async(Never);
            "future": never = std::future::pending::<()>() => fibrant::wait(never), never;
        }
    });
}

#[test]
fn a_dump_has_the_site_worker_duration_holder_and_backtrace() {
    on(1, || {
        let locks = Arc::new((Mutex::new(()), RwLock::new(())));
        let (held, mutex, rwlock) = (Arc::clone(&locks), Arc::clone(&locks), locks);
        let line = line!() + 1;
        let holder = named("holder").spawn(move || {
            let _guards = (held.0.lock(), held.1.write());
            recognisable_wait();
        });
        settle();
        named("closure").spawn(move || drop(mutex.0.lock()));
        named("async").spawn_async(async move { drop(rwlock.1.read_async().await) });
        settle();
        sleep(ms(100)).unwrap();

        let dump = Dump::of(&Handle::current());
        let report = find(&dump, "holder");
        assert_eq!((report.spawn_site.file(), report.spawn_site.line()), (file!(), line));
        assert_eq!((report.id, report.worker), (holder.task().id(), Some(0)));
        assert!((ms(80)..LIMIT).contains(&report.wait().unwrap().duration));
        assert!(calls(report, "recognisable_wait"), "{dump}");
        assert!(!calls(report, "diagnostics::dump"), "{dump}");
        for waiter in ["closure", "async"] {
            assert_eq!(find(&dump, waiter).wait().unwrap().blocked_by, Some(report.id), "{dump}");
        }
        let text = dump.to_string();
        assert!(text.contains(&format!("held by task {:#x} named 'holder'", report.id)), "{text}");
    });
}

#[test]
fn a_dump_answers_while_the_only_worker_is_stuck() {
    limited(|| {
        let processor = processor(1);
        let handle = processor.handle();
        named("parked").spawn_on(&handle, recognisable_wait);
        when_waiting(&handle, 1);
        let ((_release, released), stuck) = (mpsc::channel::<()>(), Count::default());
        let (report, line) = (stuck.clone(), line!() + 1);
        handle.spawn(move || {
            // A child that has run in place must not hide its parent.
            spawn(|| ()).join().unwrap();
            report.bump();
            released.recv()
        });
        until(|| stuck.get() == 1);
        named("queued").spawn_on(&handle, || ());

        let dump = Dump::of(&handle);
        assert!(calls(find(&dump, "parked"), "recognisable_wait"), "{dump}");
        assert_eq!(find(&dump, "queued").state, TaskState::Unstarted);
        let mut running = dump.tasks().iter().filter(|task| task.state == TaskState::Running);
        assert_eq!(running.next().unwrap().spawn_site.line(), line, "{dump}");
    });
}

#[test]
fn a_dump_finds_a_task_that_is_just_starting() {
    limited(|| {
        for round in 0..300 {
            // A new processor has no stacks yet, which makes the start take long.
            let processor = TaskProcessor::builder().workers(2).build().unwrap();
            named("new").spawn_async_on(&processor.handle(), std::future::pending::<()>());
            let moment = Instant::now() + Duration::from_micros(round % 100);
            while Instant::now() < moment {}
            find(&Dump::of(&processor.handle()), "new");
        }
    });
}

#[test]
fn many_like_tasks_make_a_short_dump() {
    const EACH: usize = 5000;
    on(2, || {
        for number in 0..EACH {
            named(&format!("connection-{number}")).spawn(|| Event::new().wait());
            spawn_async(sleep_async(FOREVER));
        }
        let dump = when_waiting(&Handle::current(), 2 * EACH + 1);
        let text = dump.to_string();
        assert_eq!(text.matches("5000 tasks spawned at").count(), 2, "{text}");
        assert!(text.len() < 20_000, "{text}");
    });
}

#[test]
fn tasks_that_wait_at_different_places_are_not_grouped() {
    #[inline(never)]
    fn elsewhere() {
        black_box(sleep(ms(1 << 40))).unwrap_err();
    }
    limited(|| {
        let processor = processor(1);
        for wait in [recognisable_wait, elsewhere, elsewhere] {
            processor.spawn(black_box(wait));
        }
        let text = when_waiting(&processor.handle(), 3).to_string();
        assert!(text.contains("\n1 task spawned") && text.contains("\n2 tasks spawned"), "{text}");
    });
}

#[test]
fn dumps_do_not_disturb_tasks_that_are_being_woken() {
    limited(|| {
        let processor = processor(2);
        let (handle, stop) = (processor.handle(), Arc::new(AtomicBool::new(false)));
        let pair = |builder: Builder| {
            let ((ping, pings), (pong, pongs)) = (channel::bounded(0), channel::bounded(0));
            builder.clone().spawn_on(&handle, move || {
                pings.iter().try_for_each(|number| pong.send(number.unwrap())).unwrap();
            });
            let stop = Arc::clone(&stop);
            builder.spawn_on(&handle, move || {
                for number in (0u64..).take_while(|_| !stop.load(SeqCst)) {
                    ping.send(number).unwrap();
                    assert_eq!(pongs.recv(), Ok(number));
                    spawn_async(async { fibrant::allow_waits(|| block_on(sleep_async(ms(0)))) })
                        .join()
                        .unwrap();
                    yield_now();
                }
            })
        };
        let pairs = [Builder::new(), Builder::new(), migratable(), migratable()].map(pair);
        let mut traces = 0;
        until(|| {
            traces += Dump::of(&handle).tasks().iter().filter(|t| t.backtrace.is_some()).count();
            traces >= 300
        });
        stop.store(true, SeqCst);
        pairs.into_iter().for_each(|task| task.join().unwrap());
    });
}

#[test]
fn a_dump_survives_a_lock_that_was_freed_under_a_leaked_future() {
    on(1, || {
        named("leaker").spawn_async(async {
            let lock = Box::new(Mutex::new(()));
            let guard = lock.lock_async().await;
            let mut future = Box::pin(lock.lock_async());
            assert!(futures::poll!(&mut future).is_pending());
            std::mem::forget((future, guard));
            drop(lock);
            std::future::pending::<()>().await;
        });
        settle();
        assert!(find(&Dump::of(&Handle::current()), "leaker").wait().is_some());
    });
}

#[test]
fn a_signal_logs_a_dump_while_every_worker_is_stuck() {
    alone(|| {
        let log = capture_log();
        diagnostics::dump_on_signal(signal::SIGUSR1).unwrap();
        processor(1).run(|| {
            named("parked").spawn(recognisable_wait);
            settle();
            // SAFETY: no preconditions.
            unsafe { libc::raise(libc::SIGUSR1) };
            let text = log.first_containing("on SIGUSR1");
            assert!(text.contains("'parked'") && text.contains("recognisable_wait"), "{text}");
        });
    });
}

#[test]
fn a_panics_backtrace_runs_through_the_task_and_into_its_worker() {
    #[inline(never)]
    fn recognisable_panic() {
        yield_now();
        panic!("{}", black_box("planted"));
    }
    let stderr = alone(|| {
        let task = processor(1).run(|| spawn(recognisable_panic).join());
        assert!(task.unwrap_err().is_panic());
    });
    let (_, below) = stderr.split_once("recognisable_panic").expect(&stderr);
    assert!(below.contains("run_laps"), "{stderr}");
}
