//! The state word, the queues, falling asleep, and joining.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::time::Duration;

use loom::future::block_on;
use loom::sync::atomic::AtomicBool;
use loom::sync::mpsc;
use loom::{explore, stop_exploring};

use super::{Counted, Data, check, check_on, processor, thread};
use crate::sync::Event;
use crate::task::Builder;
use crate::{Handle, JoinHandle, WaitError, spawn, wait, with_timeout};

fn migratable() -> Builder {
    // SAFETY: the models keep nothing of a thread's on their stacks.
    unsafe { Builder::new().migratable() }
}

/// Hands out its waker, and is ready at the next poll. It reads `data` then, so a wake-up has to
/// carry what its sender wrote.
fn woken_once(data: Data, wakers: mpsc::Sender<Waker>) -> impl Future<Output = u32> + Send {
    let mut wakers = Some(wakers);
    poll_fn(move |cx| match wakers.take() {
        Some(wakers) => {
            explore();
            wakers.send(cx.waker().clone()).unwrap();
            Poll::Pending
        }
        None => Poll::Ready(data.get()),
    })
}

fn wake_against_falling_asleep(start: fn(&Handle, Data, mpsc::Sender<Waker>) -> JoinHandle<u32>) {
    check_on(1, move |processor| {
        let (data, (wakers, waker)) = (Data::default(), mpsc::channel());
        let task = start(processor, data.clone(), wakers);
        let waker = waker.recv().unwrap();
        data.increment();
        waker.wake();
        assert_eq!(block_on(task).unwrap(), 1);
    });
}

#[test]
fn a_pinned_task_is_woken_as_it_falls_asleep() {
    wake_against_falling_asleep(|on, data, wakers| {
        on.spawn(|| wait(woken_once(data, wakers)).unwrap())
    });
}

#[test]
fn a_migratable_task_is_woken_as_it_falls_asleep() {
    wake_against_falling_asleep(|on, data, wakers| {
        migratable().spawn_on(on, || wait(woken_once(data, wakers)).unwrap())
    });
}

#[test]
fn an_async_task_is_woken_as_it_falls_asleep() {
    wake_against_falling_asleep(|on, data, wakers| on.spawn_async(woken_once(data, wakers)));
}

#[test]
fn a_task_is_cancelled_as_it_falls_asleep() {
    for builder in [Builder::new, migratable] {
        check_on(1, move |processor| {
            let (started, has_started) = mpsc::channel();
            let task = builder().spawn_on(processor, move || {
                explore();
                started.send(()).unwrap();
                Event::new().wait()
            });
            has_started.recv().unwrap();
            task.cancel();
            assert_eq!(block_on(task).unwrap(), Err(WaitError::Cancelled));
        });
    }
}

#[test]
fn a_notification_a_cancellation_and_a_deadline_come_at_once() {
    check_on(1, |processor| {
        let event = Arc::new(Event::auto_reset());
        let (awaited, set) = (Arc::clone(&event), Arc::clone(&event));
        let task = (Builder::new().critical())
            .spawn_on(processor, move || with_timeout(Duration::from_millis(2), || awaited.wait()));
        explore();
        let setter = thread(move || set.set());
        task.cancel();
        let passed = block_on(task).unwrap().is_ok();
        setter.join().unwrap();
        assert_ne!(passed, event.is_set(), "the notification was lost, or counted twice");
    });
}

#[test]
fn a_worker_that_is_going_to_sleep_sees_a_new_task() {
    check_on(1, |processor| {
        let (done, is_done) = mpsc::channel();
        explore();
        let _task = processor.spawn(move || done.send(()).unwrap());
        is_done.recv().unwrap();
    });
}

#[test]
fn the_child_of_a_task_that_holds_its_worker_is_stolen() {
    check(|| {
        let processor = processor(2);
        let parent = processor.spawn(|| {
            let (data, (done, is_done)) = (Data::default(), mpsc::channel());
            let theirs = data.clone();
            data.increment();
            explore();
            spawn(move || {
                theirs.increment();
                done.send(()).unwrap();
            });
            is_done.recv().unwrap();
            stop_exploring();
            data.get()
        });
        assert_eq!(block_on(parent).unwrap(), 2);
    });
}

#[test]
fn a_join_and_a_thief_want_the_same_child() {
    // A thief takes only what it has seen before, so it needs some turns first.
    for turns in 1..6 {
        check(move || {
            let processor = processor(2);
            let parent = processor.spawn(move || {
                let data = Data::default();
                let theirs = data.clone();
                let child = spawn(move || theirs.increment());
                (0..turns).for_each(|_| loom::thread::yield_now());
                explore();
                child.join().unwrap();
                stop_exploring();
                data.get()
            });
            assert_eq!(block_on(parent).unwrap(), 1);
        });
    }
}

#[test]
fn a_join_races_the_end() {
    check_on(1, |processor| {
        let data = Data::default();
        let theirs = data.clone();
        let task = processor.spawn(move || theirs.increment());
        explore();
        block_on(task).unwrap();
        assert_eq!(data.get(), 1);
    });
}

#[test]
fn a_result_is_dropped_once_when_its_handle_goes_as_it_comes() {
    check(|| {
        let (processor, drops) = (processor(1), Data::default());
        explore();
        let result = Counted(drops.clone());
        drop(Builder::new().critical().spawn_on(&processor.handle(), || {
            result.0.get();
            result
        }));
        drop(processor);
        assert_eq!(drops.get(), 1);
    });
}

#[test]
fn a_spawn_races_the_shutdown() {
    check(|| {
        let (processor, ran) = (processor(1), Arc::new(AtomicBool::new(false)));
        let (handle, report) = (processor.handle(), Arc::clone(&ran));
        explore();
        let spawner = thread(move || block_on(handle.spawn(move || report.store(true, Relaxed))));
        drop(processor);
        assert_eq!(spawner.join().unwrap().is_ok(), ran.load(Relaxed));
    });
}
