//! A poll does not wait, and neither does anything else under a ban. `interruption.rs` has each call.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::Context;

use fibrant::sync::{Event, KeyedMutex, Mutex, channel};
use fibrant::task::{CancelReason, TaskSet, TaskTracker};
use fibrant::{
    JoinHandle, TaskProcessor, allow_waits, block_on, forbid_waits, shield, sleep, spawn,
    spawn_async,
};

use crate::support::*;

#[test]
fn no_task_sees_the_task_local_that_another_tasks_poll_has_set() {
    tokio::task_local!(static USER: &'static str);
    on(1, || {
        let alice = spawn_async(USER.scope("alice", async { sleep(ms(1)) }));
        let neighbour = spawn(|| USER.try_with(|user| *user).ok());
        settle();
        assert_eq!(neighbour.join().unwrap(), None);
        let message = alice.join().unwrap_err().to_string();
        for way_out in ["*_async", "cancel_on_drop().await", "allow_waits"] {
            assert!(message.contains(way_out), "{message}");
        }
    });
}

#[test]
fn bans_nest_and_end_with_their_closures() {
    let check = || {
        let waits = || std::panic::catch_unwind(|| sleep(ms(0))).is_ok();
        assert!(!forbid_waits(|| allow_waits(waits)));
        assert!(!forbid_waits(|| shield(waits)));
        assert!(!block_on(async { allow_waits(|| forbid_waits(waits)) }));
        assert!(!block_on(async { allow_waits(|| block_on(async { waits() })) }));
        assert!(!block_on(async { allow_waits(waits) && waits() }));
        panic_message(|| forbid_waits(|| panic_with("planned")));
        panic_message(|| block_on(async { panic_with("planned") }));
        assert!(waits() && allow_waits(waits));
        assert!(forbid_waits(|| spawn(waits)).join().unwrap());
    };
    on(1, check);
    limited(check);
}

/// Whether another task gets to run during `f`.
fn switches(f: impl FnOnce()) -> bool {
    let neighbour = fibrant::spawn_local(|| ());
    f();
    neighbour.is_finished()
}

#[test]
fn nothing_switches_under_a_ban_however_much_of_the_budget_is_spent() {
    let busy = || {
        let ((tx, rx), event, mutex) = (channel::unbounded(), Event::new(), Mutex::new(()));
        for n in 0..10_000 {
            tx.send(n).unwrap();
            event.set();
            drop(mutex.try_lock());
            rx.try_recv().unwrap();
            fibrant::checkpoint().unwrap();
        }
    };
    let check = move || {
        assert!(!switches(|| forbid_waits(busy)));
        assert!(!block_on(async { switches(busy) }));
    };
    on(1, move || {
        check();
        assert!(switches(busy));
    });
    limited(move || fibrant::testing::Simulation::new().switch_everywhere().explore(5, check));
}

#[test]
fn an_unbounded_send_never_switches_and_so_can_fill_a_lazy_lock() {
    static IDS: LazyLock<channel::Receiver<u32>> = LazyLock::new(|| {
        let (tx, rx) = channel::unbounded();
        assert!(!switches(|| (0..10_000).for_each(|id| tx.send(id).unwrap())));
        rx
    });
    on(1, || assert_eq!(IDS.len(), 10_000));
}

#[test]
fn an_owner_that_is_dropped_under_a_ban_cancels_its_tasks_and_leaves_them_to_end() {
    type Owner = Box<dyn Send>;
    let owners: [fn(JoinHandle<()>) -> Owner; 3] = [
        |task| Box::new(task.cancel_on_drop()),
        |task| Box::new(TaskSet::from_iter([task])),
        |task| {
            let tracker = TaskTracker::new();
            tracker.track(&task);
            Box::new(tracker)
        },
    ];
    let bans: [fn(Owner); 3] = [
        |owner| forbid_waits(|| drop(owner)),
        |owner| block_on(async { drop(owner) }),
        |owner| spawn_async(async { drop(owner) }).join().unwrap(),
    ];
    on(1, move || {
        for drop_under_ban in bans {
            let go = Arc::new(Event::new());
            let stubborn = || {
                let go = Arc::clone(&go);
                move || shield(|| go.wait()).unwrap()
            };
            let other = processor(1);
            let mut tasks = vec![
                (fibrant::task::Builder::new().critical().spawn_on(&other.handle(), stubborn()))
                    .task(),
            ];
            drop_under_ban(Box::new(other));
            for own in owners {
                let handle = spawn(stubborn());
                tasks.push(handle.task());
                settle();
                let token = handle.cancel_token();
                drop_under_ban(own(handle));
                assert_eq!(token.reason(), Some(CancelReason::OwnerGone));
            }
            assert!(!tasks.iter().any(|task| task.is_finished()));
            go.set();
            until(|| tasks.iter().all(|task| task.is_finished()));
        }
    });
}

#[test]
fn a_destructor_may_wait_while_a_poll_unwinds() {
    alone(|| {
        let waited = Count::default();
        let body = |waited: Count| async move {
            let _waits = OnDrop::new(|| sleep(ms(1)).map(|()| waited.bump()).unwrap());
            // The ban's own panic.
            sleep(ms(1))
        };
        assert!(spawn_async(body(waited.clone())).join().unwrap_err().is_panic());
        let polled = body(waited.clone());
        assert!(spawn(|| block_on(polled)).join().unwrap_err().is_panic());
        assert_eq!(waited.get(), 2);
    });
}

#[test]
fn a_foreign_waker_that_waits_holds_up_no_task_that_was_woken_with_it() {
    limited(|| {
        let (processor, event) = (processor(1), Arc::new(Event::new()));
        let tasks = Arc::new(std::sync::Mutex::new(Vec::<JoinHandle<_>>::new()));
        let joined = Arc::clone(&tasks);
        let waker =
            waker_fn(move || joined.lock().unwrap().iter().for_each(|task| task.wait().unwrap()));
        let mut first = pin!(event.wait_async());
        assert!(first.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        // More than are woken for one hold of the lock.
        for event in vec![Arc::clone(&event); 40] {
            tasks.lock().unwrap().push(processor.spawn(move || event.wait()));
        }
        let waiting = || {
            let dump = fibrant::diagnostics::Dump::of(&processor.handle());
            let waits = dump.tasks().iter().filter_map(|task| task.wait());
            waits.filter(|wait| wait.what == "Event").count()
        };
        until(|| waiting() == 40);
        event.set();
        assert!(tasks.lock().unwrap().iter().all(JoinHandle::is_finished));
    });
}

#[test]
fn a_waker_that_would_block_a_worker_between_tasks_panics() {
    let stderr = alone(|| {
        on(1, || {
            let (mutex, woken) = (Arc::new(Mutex::new(())), Count::default());
            let (wanted, count, held) = (Arc::clone(&mutex), woken.clone(), mutex.lock());
            let waker = waker_fn(move || {
                count.bump();
                drop(wanted.lock());
            });
            let mut timer = pin!(fibrant::sleep_async(ms(50)));
            assert!(timer.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            until(|| woken.get() == 1);
            drop(held);
        });
    });
    assert!(stderr.contains("a waker"), "{stderr}");
}

#[test]
fn two_tasks_can_write_one_join_error_to_writers_that_wait() {
    struct Slow;

    impl Write for Slow {
        fn write(&mut self, text: &[u8]) -> std::io::Result<usize> {
            Ok(sleep(ms(1)).map(|()| text.len())?)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    on(1, || {
        let error = spawn::<_, ()>(|| panic_with("planned")).join().unwrap_err();
        fibrant::scope(|s| (0..2).for_each(|_| drop(s.spawn(|| write!(Slow, "{error}").unwrap()))));
        assert_eq!(error.to_string(), "the task panicked: planned");
    });
}

#[test]
fn code_that_runs_under_a_lock_of_the_runtimes_cannot_wait() {
    #[derive(Clone, Debug, Eq)]
    struct Key;

    impl Hash for Key {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }

    impl PartialEq for Key {
        fn eq(&self, _: &Self) -> bool {
            !WAITS.take() || sleep(ms(1)).is_ok()
        }
    }
    thread_local!(static WAITS: Cell<bool> = const { Cell::new(false) });
    on(1, || {
        let keys = KeyedMutex::new();
        let _held = keys.lock(Key);
        WAITS.set(true);
        assert!(panic_message(|| keys.try_lock(Key)).contains("KeyedMutex"));
        let (reader, writer) = fibrant::io::pipe().unwrap();
        assert!(panic_message(|| writer.write_with(|_| Ok(sleep(ms(1))))).contains("`Fd`"));
        assert!(panic_message(|| reader.read_with(|_| Ok(sleep(ms(1))))).contains("`Fd`"));
    });
}

#[test]
fn waits_work_in_the_hook_for_a_workers_start() {
    limited(|| {
        let done = Count::default();
        let report = done.clone();
        let hook = move |_| {
            block_on(fibrant::sleep_async(ms(1)));
            let (mut near, mut far) = fibrant::net::UnixStream::pair().unwrap();
            let writer = spawn(move || sleep(ms(1)).map(|()| far.write_all(b"x")));
            assert_eq!(std::io::Read::read(&mut near, &mut [0]).unwrap(), 1);
            assert!(writer.join().is_ok() && fibrant::fs::metadata("/").is_ok());
            assert!(fibrant::process::Command::new("true").status().unwrap().success());
            report.bump();
        };
        let processor = TaskProcessor::builder().workers(1).on_worker_start(hook).build().unwrap();
        assert_eq!(processor.run(|| done.get()), 1);
    });
}

#[test]
fn no_other_task_runs_once_a_task_has_called_exit() {
    thread_local!(static BACKGROUND: TaskTracker = const { TaskTracker::new() });
    let ended = in_child(|| {
        processor(1).run(|| {
            BACKGROUND.with(|tasks| tasks.spawn(|| (sleep(FOREVER), eprintln!("a neighbour ran"))));
            settle();
            fibrant::process::exit(7);
        });
    });
    assert_eq!((ended.status.code(), &*ended.stderr), (Some(7), ""));
}
