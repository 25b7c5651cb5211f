//! The watchdog, on planted bugs and on programs that only look like them.

use std::sync::{Arc, mpsc};
use std::{fs, thread};

use fibrant::sync::{Barrier, Mutex, RwLock, oneshot};
use fibrant::task::Builder;
use fibrant::{JoinHandle, TaskProcessor, sleep, sleep_async, spawn, yield_now};

use crate::support::*;

const STALL: &str = "has held worker";
const DEADLOCK: &str = "deadlock";

fn watched() -> TaskProcessor {
    TaskProcessor::builder().workers(1).watchdog(Some(ms(20))).build().unwrap()
}

/// Plants a deadlock between two tasks with this name, and gives its report. Whatever was there to
/// be reported earlier has been by then.
fn plant_deadlock(log: &Log, name: &str) -> String {
    let shared = Arc::new(([Mutex::new(()), Mutex::new(())], Barrier::new(2)));
    let processor = watched();
    for first in [0, 1] {
        let shared = Arc::clone(&shared);
        Builder::new().name(name).spawn_on(&processor.handle(), move || {
            let (locks, both) = &*shared;
            let _first = locks[first].lock();
            both.wait().unwrap();
            drop(locks[1 - first].lock_interruptible());
        });
    }
    log.first_containing(&format!("each other\n  task '{name}'"))
}

#[test]
fn a_thread_sleep_in_a_task_is_reported_on_stderr_by_default() {
    let stderr = alone(|| {
        // Far longer than the limit, so that a watchdog that is kept from its core has time too.
        processor(1)
            .run(|| Builder::new().name("sleeper").spawn(|| thread::sleep(ms(3000))).join())
            .unwrap();
    });
    let report = format!("task 'sleeper' (spawned at {}:", file!());
    assert_eq!(stderr.matches(&report).count(), 1, "{stderr}");
}

#[test]
fn each_stall_is_reported_once_while_it_lasts() {
    alone(|| {
        let log = capture_log();
        let processor = watched();
        let line = line!() + 1;
        let task = processor.spawn(|| {
            for stall in 1..=3 {
                spin_until(|| log.containing(STALL).len() >= stall);
                thread::sleep(ms(100));
                assert_eq!(log.containing(STALL).len(), stall);
                // Once for long enough that the watchdog goes to sleep.
                sleep(ms(if stall == 1 { 300 } else { 1 })).unwrap();
            }
        });
        task.join().unwrap();
        let site = format!("{}:{line}:", file!());
        assert!(log.containing(STALL).iter().all(|report| report.contains(&site)));
    });
}

#[test]
fn a_task_that_blocks_on_a_std_mutex_is_named_while_it_is_stuck() {
    alone(|| {
        static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let (log, processor) = (capture_log(), watched());
        processor.spawn(|| {
            let _guard = LOCK.lock();
            Builder::new().name("neighbour").spawn(|| drop(LOCK.lock()));
            sleep(FOREVER)
        });
        log.first_containing("task 'neighbour'");
        std::mem::forget(processor);
    });
}

#[test]
fn a_lock_order_inversion_is_reported_once() {
    alone(|| {
        let log = capture_log();
        let shared = Arc::new((Mutex::new(()), RwLock::new(()), Barrier::new(2)));
        let (theirs, processors) = (Arc::clone(&shared), [watched(), watched()]);
        Builder::new().name("closure").spawn_on(&processors[0].handle(), move || {
            let _first = shared.0.lock();
            shared.2.wait().unwrap();
            drop(shared.1.read());
        });
        Builder::new().name("future").spawn_async_on(&processors[1].handle(), async move {
            let _first = theirs.1.write_async().await;
            theirs.2.wait_async().await;
            drop(theirs.0.lock_async().await);
        });
        let report = log.first_containing(DEADLOCK);
        assert!(report.contains("waits for a RwLock held by task 'future'"), "{report}");
        assert!(report.contains("waits for a Mutex held by task 'closure'"), "{report}");
        plant_deadlock(log, "later");
        assert_eq!(log.containing(DEADLOCK).len(), 2);
        // Cancelling the future is what lets the other go on.
        processors.into_iter().rev().for_each(drop);
    });
}

#[test]
fn cycles_through_joins_and_through_one_task_are_reported() {
    alone(|| {
        static LOCKS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
        let (log, processor) = (capture_log(), watched());
        Builder::new().name("parent").spawn_on(&processor.handle(), || {
            let _guard = LOCKS[0].lock();
            Builder::new().name("child").spawn(|| drop(LOCKS[0].lock())).join()
        });
        log.first_containing("waits for the end of task 'child'");

        Builder::new().name("twice").spawn_on(&processor.handle(), || {
            let _guard = LOCKS[1].lock();
            drop(LOCKS[1].lock_interruptible());
        });
        log.first_containing("waits for a Mutex held by task 'twice'");

        let (tx, rx) = oneshot::channel::<JoinHandle<()>>();
        let narcissus = Builder::new().name("narcissus");
        tx.send(narcissus.spawn_on(&processor.handle(), move || _ = rx.recv().unwrap().wait()))
            .unwrap();
        log.first_containing("waits for the end of task 'narcissus'");
    });
}

#[test]
fn long_waits_that_will_end_are_no_deadlock() {
    alone(|| {
        static LOCKS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
        let (log, processor) = (capture_log(), watched());
        let (waiting, owned) = (Count::default(), Arc::new(Mutex::new(())));
        let report = waiting.clone();
        processor.spawn(move || {
            // A chain, and a guard that is handed on.
            let (_guard, handed) = (LOCKS[0].lock(), Arc::clone(&owned).lock_owned());
            spawn(|| spawn(|| drop(LOCKS[0].lock())).join());
            spawn(move || (sleep(FOREVER), drop(handed)));
            report.bump();
            drop(owned.lock());
        });
        // Two futures of one task.
        processor.spawn_async(async {
            let turn = async || {
                let _guard = LOCKS[1].lock_async().await;
                sleep_async(FOREVER).await;
            };
            futures::join!(turn(), turn());
        });
        processor.spawn(|| {
            let lock = Mutex::new(());
            let turn = async || {
                let _guard = lock.lock_async().await;
                std::future::pending::<()>().await;
            };
            fibrant::wait(futures::future::join(turn(), turn()))
        });
        until(|| waiting.get() == 1);
        sleep(ms(60)).unwrap();
        plant_deadlock(log, "real");
        assert_eq!(log.containing(DEADLOCK).len(), 1, "{:?}", log.containing(DEADLOCK));
    });
}

#[test]
fn a_busy_task_that_yields_is_no_stall_and_a_watchdog_can_be_off() {
    alone(|| {
        let log = capture_log();
        let unwatched = TaskProcessor::builder().workers(1).watchdog(None).build().unwrap();
        let (_release, released) = mpsc::channel::<()>();
        unwatched.spawn(move || released.recv());
        let patient = TaskProcessor::builder().workers(1).watchdog(Some(ms(1000))).build().unwrap();
        patient.run(|| {
            for _ in 0..200 {
                thread::sleep(ms(10));
                yield_now();
            }
        });
        assert_eq!(log.containing(STALL), [""; 0]);
    });
}

#[test]
fn the_watchdog_of_an_idle_processor_stops_waking() {
    alone(|| {
        let processor = TaskProcessor::builder().name("w").watchdog(Some(ms(4))).build().unwrap();
        processor.spawn(|| sleep(FOREVER));
        let switches = || {
            let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
            let mut threads =
                threads.map(|thread| format!("self/task/{}", thread.file_name().display()));
            let name = |thread: &String| fs::read_to_string(format!("/proc/{thread}/comm"));
            let watchdog = threads.find(|thread| name(thread).is_ok_and(|n| n == "w-watchdog\n"));
            watchdog.map(|thread| status_of(&thread, "voluntary_ctxt_switches"))
        };
        // One that went on looking would wake a hundred times in each try.
        until(|| {
            let before = switches();
            thread::sleep(ms(200));
            before.is_some() && switches() == before
        });
    });
}

#[test]
fn a_lock_that_has_been_released_to_a_stalled_waiter_is_no_deadlock() {
    alone(|| {
        static LOCK: Mutex<()> = Mutex::new(());
        let (log, stalled, other) = (capture_log(), watched(), watched());
        let ((_release, released), handle) = (mpsc::channel::<()>(), stalled.handle());
        let joining = Count::default();
        let report = joining.clone();
        other.spawn(move || {
            let guard = LOCK.lock();
            let waiter = handle.spawn(|| drop(LOCK.lock()));
            handle.spawn(move || released.recv());
            until(|| !log.containing(STALL).is_empty());
            drop(guard);
            report.bump();
            waiter.join()
        });
        until(|| joining.get() == 1);
        sleep(ms(60)).unwrap();
        plant_deadlock(log, "real");
        assert_eq!(log.containing(DEADLOCK).len(), 1, "{:?}", log.containing(DEADLOCK));
    });
}

#[test]
fn a_parent_that_joins_one_slow_child_after_another_is_a_stall() {
    alone(|| {
        let log = capture_log();
        TaskProcessor::builder().workers(1).watchdog(Some(ms(200))).build().unwrap().run(|| {
            while log.containing("with the parent that joins it").is_empty() {
                // Their records exist together, and so differ.
                for child in [(); 50].map(|()| spawn(|| thread::sleep(ms(10)))) {
                    child.join().unwrap();
                }
            }
        });
    });
}

#[test]
fn a_report_reaches_stderr_when_the_logger_is_what_is_stuck() {
    /// Holds a lock of std's across a wait, as one that writes to a `fibrant::fs::File` does.
    struct Logger(std::sync::Mutex<()>);

    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, _: &log::Record<'_>) {
            let _held = self.0.lock();
            _ = fibrant::sleep(FOREVER);
        }

        fn flush(&self) {}
    }
    alone(|| {
        static LOGGER: Logger = Logger(std::sync::Mutex::new(()));
        log::set_logger(&LOGGER).unwrap();
        log::set_max_level(log::LevelFilter::Info);
        let (stderr, writer) = std::io::pipe().unwrap();
        let real = rustix::io::dup(std::io::stderr()).unwrap();
        rustix::stdio::dup2_stderr(writer).unwrap();

        let processor = TaskProcessor::builder().workers(1).watchdog(Some(ms(20))).build().unwrap();
        processor.spawn(|| [(); 2].map(|()| spawn(|| log::info!("a request"))));
        std::mem::forget(processor);
        let report = std::io::BufRead::lines(std::io::BufReader::new(stderr)).next();
        rustix::stdio::dup2_stderr(real).unwrap();
        assert!(report.unwrap().unwrap().contains(STALL));
    });
}
