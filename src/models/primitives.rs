//! The wait list, and the primitives on it.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use loom::explore;
use loom::future::block_on;

use super::{Data, check, check_on, thread};
use crate::sync::{Event, Mutex, RwLock, channel};
use crate::wait::WaitList;

/// Polls `future` once, and gives it up.
fn try_once<F: Future>(future: F) -> Option<F::Output> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        std::task::Poll::Ready(output) => Some(output),
        std::task::Poll::Pending => None,
    }
}

#[test]
fn a_batch_of_waiters_is_notified_while_one_leaves() {
    check(|| {
        explore();
        let (event, data) = (Arc::new(Event::new()), Data::default());
        let (stayer, leaver, theirs) = (Arc::clone(&event), Arc::clone(&event), data.clone());
        let stayer = thread(move || {
            block_on(stayer.wait_async());
            theirs.get()
        });
        let leaver = thread(move || {
            let mut wait = pin!(leaver.wait_async());
            try_once(&mut wait);
            loom::thread::yield_now();
        });
        // The others go first unless they are pre-empted.
        loom::thread::yield_now();
        data.increment();
        event.set();
        assert_eq!(stayer.join().unwrap(), 1);
        leaver.join().unwrap();
    });
}

#[test]
fn a_notification_passes_from_a_waiter_that_leaves_to_the_next() {
    check(|| {
        explore();
        let (tx, rx) = channel::unbounded();
        let (quitter, sender) = (rx.clone(), tx.clone());
        let mut first = Box::pin(quitter.recv_async());
        assert!(try_once(&mut first).is_none());
        let stayer = thread(move || block_on(rx.recv_async()));
        let sender = thread(move || sender.try_send(7).unwrap());
        // The others go first unless they are pre-empted.
        loom::thread::yield_now();
        drop(first);
        assert_eq!(stayer.join().unwrap(), Ok(7));
        sender.join().unwrap();
    });
}

#[test]
fn a_wait_list_guards_its_state() {
    check(|| {
        explore();
        let list = Arc::new(WaitList::new(Data::default()));
        let theirs = Arc::clone(&list);
        let other = thread(move || theirs.lock().increment());
        list.lock().increment();
        other.join().unwrap();
        assert_eq!(list.lock().get(), 2);
    });
}

#[test]
fn a_mutex_excludes_and_wakes_while_a_waiter_gives_up() {
    check(|| {
        explore();
        let mutex = Arc::new(Mutex::new(Data::default()));
        let (stayer, quitter) = (Arc::clone(&mutex), Arc::clone(&mutex));
        let guard = mutex.try_lock().unwrap();
        let stayer = thread(move || block_on(stayer.lock_async()).increment());
        let quitter = thread(move || try_once(quitter.lock_async()).map(|data| data.increment()));
        guard.increment();
        drop(guard);
        stayer.join().unwrap();
        let expected = 2 + quitter.join().unwrap().map_or(0, |()| 1);
        assert_eq!(mutex.try_lock().unwrap().get(), expected);
    });
}

#[test]
fn a_mutex_passes_between_a_task_and_a_thread() {
    check_on(1, |processor| {
        let mutex = Arc::new(Mutex::new(Data::default()));
        let theirs = Arc::clone(&mutex);
        let task = processor.spawn(move || theirs.lock().increment());
        explore();
        block_on(mutex.lock_async()).increment();
        block_on(task).unwrap();
        assert_eq!(mutex.try_lock().unwrap().get(), 2);
    });
}

#[test]
fn a_writer_excludes_readers_while_another_gives_up() {
    check(|| {
        explore();
        let lock = Arc::new(RwLock::new(Data::default()));
        let (reader, quitter) = (Arc::clone(&lock), Arc::clone(&lock));
        let reader = thread(move || block_on(reader.read_async()).get());
        let quitter = thread(move || drop(try_once(quitter.write_async())));
        block_on(lock.write_async()).increment();
        assert!(reader.join().unwrap() <= 1);
        quitter.join().unwrap();
        assert!(lock.try_write().is_some());
    });
}

#[test]
fn a_channel_delivers_all_in_order_and_then_closes() {
    for capacity in [0, 1] {
        check_on(1, move |processor| {
            let (tx, rx) = channel::bounded(capacity);
            let sent = processor.spawn(move || {
                for count in 1..=2 {
                    let data = Data::default();
                    (0..count).for_each(|_| data.increment());
                    tx.send(data).unwrap();
                }
            });
            explore();
            let received = std::iter::from_fn(|| block_on(rx.recv_async()).ok());
            assert_eq!(received.map(|data| data.get()).collect::<Vec<_>>(), [1, 2]);
            block_on(sent).unwrap();
        });
    }
}
