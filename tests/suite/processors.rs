//! Building processors, having several, and stopping them.

use std::io::ErrorKind;
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use fibrant::sync::{Event, channel};
use fibrant::task::{self, Builder, CancelReason};
use fibrant::{Handle, TaskProcessor, shield, sleep, spawn};

use crate::support::*;

#[test]
fn nonsense_settings_are_refused() {
    let builder = TaskProcessor::builder;
    for nonsense in [
        builder().workers(0),
        builder().workers(usize::MAX),
        builder().stack_size(100),
        builder().stack_size(usize::MAX),
        builder().max_blocking_threads(0),
        builder().max_queue_length(0),
        builder().name("a\0b"),
    ] {
        assert_eq!(nonsense.build().unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn each_worker_runs_the_start_hook_on_its_named_thread() {
    limited(|| {
        let (tx, rx) = mpsc::channel();
        let hook =
            move |index| tx.send((index, thread::current().name().unwrap().to_owned())).unwrap();
        drop(TaskProcessor::builder().name("db").workers(2).on_worker_start(hook).build());
        let mut started: Vec<_> = rx.iter().collect();
        started.sort();
        assert_eq!(started, [(0, "db-0".into()), (1, "db-1".into())]);
    });
}

#[test]
fn tasks_spawn_join_and_wake_across_processors() {
    on(1, || {
        let other = TaskProcessor::builder().name("other").workers(2).build().unwrap();
        let (home, (tx, rx)) = (Handle::current(), channel::bounded(0));
        let sender = other.spawn(move || {
            assert_eq!(spawn(|| Handle::current().name().to_owned()).join().unwrap(), "other");
            (0..1000).for_each(|n| tx.send(n).unwrap());
            home.spawn(|| Handle::current().workers()).join().unwrap()
        });
        assert!(rx.iter().map(Result::unwrap).eq(0..1000));
        assert_eq!(sender.join().unwrap(), 1);
        assert_eq!(other.run(|| Handle::current().workers()), 2);
    });
}

#[test]
fn a_thousand_pairs_of_processors_leave_nothing_behind() {
    alone(|| {
        let pair = || {
            let (first, second) = (processor(1), processor(2));
            second.spawn(|| sleep(FOREVER));
            let inner = second.handle();
            first
                .run(|| {
                    inner
                        .spawn(|| {
                            fibrant::spawn_blocking(|| {
                                fibrant::block_on(fibrant::sleep_async(
                                    std::time::Duration::from_micros(50),
                                ))
                            })
                            .join()
                        })
                        .join()
                })
                .unwrap()
                .unwrap();
        };
        // Stacks are the only mappings that ask for no huge pages and no swap reservation.
        let stack_mappings = || {
            let maps = fs::read_to_string("/proc/self/smaps").unwrap();
            maps.lines()
                .filter(|line| {
                    line.starts_with("VmFlags") && line.contains(" nr") && line.contains(" nh")
                })
                .count()
        };
        // The first processor also starts what the `tokio` feature keeps for the whole process.
        let while_running = processor(1).run(stack_mappings);
        let descriptors = open_descriptors();
        (0..1000).for_each(|_| pair());
        assert_eq!((open_descriptors(), stack_mappings()), (descriptors, 0));
        // A kernel without huge pages does not show the flag.
        assert!(while_running > 0 || !fs::exists("/sys/kernel/mm/transparent_hugepage").unwrap());
        // A joined thread can still be counted for a moment.
        until(|| runtime_threads() == 0);
    });
}

#[test]
fn shutdown_cancels_every_kind_of_task_and_waits_for_it() {
    limited(|| {
        let (processor, started, ended) = (processor(2), Count::default(), Count::default());
        let body = |wait: fn()| {
            let (started, ended) = (started.clone(), ended.clone());
            move || {
                started.bump();
                wait();
                assert_eq!(task::cancel_reason(), Some(CancelReason::Shutdown));
                shield(|| sleep(ms(2))).map(|()| ended.bump())
            }
        };
        let (sleeping, inside_poll) = (|| _ = sleep(FOREVER), body(|| _ = sleep(FOREVER)));
        processor.spawn(body(sleeping));
        processor.spawn_blocking(body(sleeping));
        migratable().spawn_on(&processor.handle(), body(sleeping));
        processor.spawn_async(async move { fibrant::allow_waits(inside_poll) });
        let idle = processor.spawn_async(std::future::pending::<()>());
        until(|| started.get() == 4);
        // This one never waits, and so is in no list.
        processor.spawn(body(|| spin_until(|| task::cancel_reason().is_some())));
        until(|| started.get() == 5);
        processor.shutdown(LIMIT).unwrap();
        assert_eq!(ended.get(), 5);
        assert_eq!(idle.join().unwrap_err().cancel_reason(), Some(CancelReason::Shutdown));
    });
}

#[test]
fn a_failed_shutdown_names_the_tasks_and_lets_them_finish() {
    limited(|| {
        let (processor, go, started) = (processor(2), Arc::new(Event::new()), Count::default());
        let (gate, announce) = (Arc::clone(&go), started.clone());
        let waiting = Builder::new().name("flusher").spawn_on(&processor.handle(), move || {
            announce.bump();
            shield(|| gate.wait())
        });
        until(|| started.get() == 1);
        let (gate, announce) = (Arc::clone(&go), started.clone());
        let spinning = processor.spawn(move || spin_until(|| (announce.bump(), gate.is_set()).1));
        until(|| started.get() > 1);
        let error = processor.shutdown(ms(20)).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.unfinished(), 2);
        assert!(message.contains("'flusher'"), "{message}");
        assert!(message.contains(&spinning.task().spawn_site().to_string()), "{message}");
        go.set();
        assert_eq!(waiting.join().unwrap(), Ok(()));
        spinning.join().unwrap();
    });
}

#[test]
fn a_slow_drop_says_whom_it_waits_for() {
    let stderr = alone(|| {
        let processor = processor(1);
        Builder::new()
            .name("slowpoke")
            .critical()
            .spawn_on(&processor.handle(), || shield(|| sleep(ms(6000))));
    });
    assert!(stderr.contains("still waiting") && stderr.contains("'slowpoke'"), "{stderr}");
}

#[test]
fn a_spawn_during_or_after_shutdown_reports_cancellation() {
    limited(|| {
        let processor = processor(1);
        let handle = processor.handle();
        let during = Builder::new().critical().spawn_on(&handle, || {
            _ = sleep(FOREVER);
            let late =
                [spawn(|| ()), fibrant::spawn_blocking(|| ()), fibrant::spawn_async(async {})];
            assert_eq!(fibrant::scope(|s| shield(|| s.spawn(|| 1).join())).unwrap(), 1);
            shield(|| task::join_all(late))
        });
        drop(processor);
        let dropped = Count::default();
        let captured = dropped.on_drop();
        let after = [
            handle.spawn(move || drop(captured)),
            handle.spawn_async(async {}),
            handle.spawn_blocking(|| ()),
            Builder::new().critical().spawn_on(&handle, || ()),
        ];
        for result in during.join().unwrap().into_iter().chain(task::join_all(after)) {
            assert_eq!(result.unwrap_err().cancel_reason(), Some(CancelReason::Shutdown));
        }
        assert_eq!(dropped.get(), 1);
    });
}

#[test]
fn spawns_that_race_shutdown_all_end() {
    limited(|| {
        for _ in 0..200 {
            let processor = processor(2);
            let (handle, spawned) = (processor.handle(), Count::default());
            thread::scope(|threads| {
                threads.spawn(|| {
                    let spawn_one = |n| {
                        spawned.bump();
                        if n % 8 == 0 {
                            handle.spawn_blocking(|| ())
                        } else {
                            handle.spawn(|| _ = sleep(FOREVER))
                        }
                    };
                    task::join_all((0..100).map(spawn_one));
                });
                spin_until(|| spawned.get() > 0);
                drop(processor);
            });
        }
    });
}

#[test]
fn a_task_can_drop_its_own_processor() {
    limited(|| {
        for blocking in [false, true] {
            let (owned, (tx, rx)) = (processor(2), mpsc::channel::<TaskProcessor>());
            let body = move || {
                drop(rx.recv());
                task::cancel_reason()
            };
            let builder = Builder::new().critical();
            let task = owned
                .run(|| if blocking { builder.spawn_blocking(body) } else { builder.spawn(body) });
            tx.send(owned).unwrap();
            assert_eq!(task.join().unwrap(), Some(CancelReason::Shutdown));
        }
    });
}

#[test]
fn an_idle_processor_never_wakes() {
    alone(|| {
        let switches = || {
            let of_thread = |thread: std::io::Result<fs::DirEntry>| {
                let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
                let lines = status.lines().filter(|line| line.contains("ctxt_switches"));
                status.contains("fibrant-").then(|| lines.collect::<String>())
            };
            fs::read_dir("/proc/self/task").unwrap().filter_map(of_thread).collect::<Vec<_>>()
        };
        let processor = processor(4);
        processor.run(|| task::join_all((0..100).map(|_| spawn(|| sleep(ms(1))))));
        processor.spawn(|| sleep(FOREVER));
        // Longer than the period at which spare stacks are freed. The fifth thread is the watchdog.
        until(|| {
            let before = switches();
            thread::sleep(ms(1200));
            before.len() == 5 && before == switches()
        });
    });
}

#[test]
fn shutdown_reaches_a_task_that_waits_as_it_drops_a_result_whose_handle_went_at_the_last_moment() {
    type Handle = fibrant::JoinHandle<Box<dyn Send>>;
    fibrant::task_local!(static OWN: std::cell::Cell<Option<Handle>> = None.into());
    limited(|| {
        let (processor, waiting) = (processor(1), Count::default());
        let (tx, rx) = fibrant::sync::oneshot::channel();
        let report = waiting.clone();
        let handle = processor.spawn(move || -> Box<dyn Send> {
            fibrant::yield_now();
            // Task-locals are dropped after the task has looked whether it has a handle.
            OWN.set(rx.recv().ok());
            Box::new(OnDrop::new(move || {
                report.bump();
                _ = fibrant::sleep(FOREVER);
            }))
        });
        assert!(tx.send(handle).is_ok());
        until(|| waiting.get() == 1);
        processor.run(settle);
        processor.shutdown(LIMIT / 2).unwrap();
    });
}
