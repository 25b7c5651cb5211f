//! Spawning, joining, and what a task may rely on.

use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use fibrant::sync::{Event, channel};
use fibrant::task::{self, Builder};
use fibrant::{sleep, spawn, spawn_async, spawn_local, yield_now, yield_now_async};

use crate::support::*;

#[test]
fn run_borrows_and_passes_a_panic_on() {
    limited(|| {
        let mut numbers = vec![1];
        fibrant::run(|| numbers.push(2));
        assert_eq!(numbers, [1, 2]);
        assert_eq!(panic_message(|| processor(1).run(|| panic_with("root"))), "root");
    });
}

#[test]
fn a_panic_ends_its_own_task_only() {
    on(1, || {
        let closure = spawn(|| panic_with("closure"));
        let future = spawn_async(async { panic_with("future") });
        let healthy = spawn(|| sleep(ms(1)));
        for (task, payload) in [(closure, "closure"), (future, "future")] {
            let error: fibrant::JoinError = task.join().map(|_: ()| ()).unwrap_err();
            assert_eq!(error.to_string(), format!("the task panicked: {payload}"));
            assert_eq!(error.into_panic().downcast_ref(), Some(&payload));
        }
        assert_eq!(healthy.join().unwrap(), Ok(()));
    });
}

#[test]
fn a_panic_in_a_destructor_of_an_unclaimed_result_or_a_skipped_body_is_contained() {
    on(1, || {
        drop(spawn(|| OnDrop::new(|| panic_with("result"))));
        let bomb = OnDrop::new(|| panic_with("body"));
        let skipped = spawn(move || drop(bomb));
        skipped.cancel();
        assert!(skipped.join().unwrap_err().is_panic());
        settle();
    });
}

#[test]
fn a_task_keeps_its_thread_and_its_thread_locals() {
    thread_local!(static OWNER: Cell<Option<thread::ThreadId>> = const { Cell::new(None) });
    on(4, || {
        let (tx, rx) = channel::bounded(1);
        let spawn_one = |_| {
            let (tx, rx) = (tx.clone(), rx.clone());
            spawn(move || {
                let first = thread::current().id();
                OWNER.set(Some(first));
                for _ in 0..5000 {
                    tx.send(()).unwrap();
                    yield_now();
                    rx.recv().unwrap();
                    assert_eq!((thread::current().id(), OWNER.get()), (first, Some(first)));
                }
            })
        };
        task::join_all((0..6).map(spawn_one)).into_iter().for_each(Result::unwrap);
    });
}

#[test]
fn local_tasks_run_and_are_dropped_on_their_own_worker() {
    on(2, || {
        let (here, alive) = (thread::current().id(), Rc::new(()));
        let check = move || assert_eq!(thread::current().id(), here);
        for _ in 0..50 {
            let alive = Rc::clone(&alive);
            drop(spawn_local(move || (check(), OnDrop::new(check), alive)));
        }
        // The other worker has every chance to steal them.
        thread::sleep(ms(10));
        assert_eq!(Rc::strong_count(&alive), 51);
        until(|| Rc::strong_count(&alive) == 1);
    });
    assert!(panic_message(|| spawn_local(|| ())).contains("must be called from a task"));
}

#[test]
fn large_closures_futures_and_results_work() {
    const SIZE: usize = 64 << 10;
    fn closure() -> fibrant::JoinHandle<u8> {
        let data = [1; SIZE];
        spawn(move || black_box(&data)[SIZE - 1])
    }
    fn future() -> fibrant::JoinHandle<u8> {
        spawn_async(async {
            let data = [2; SIZE];
            yield_now_async().await;
            black_box(&data)[SIZE - 1]
        })
    }
    fn result() -> u8 {
        spawn(|| [3; SIZE]).join().as_ref().unwrap()[SIZE - 1]
    }
    on(2, || {
        assert_eq!((closure().join().unwrap(), future().join().unwrap(), result()), (1, 2, 3))
    });
}

#[test]
fn overaligned_closures_futures_and_results_work() {
    #[repr(align(4096))]
    struct Page(u8);

    impl Page {
        fn read(&self) -> u8 {
            assert_eq!(black_box(std::ptr::from_ref(self)).addr() % 4096, 0);
            self.0
        }
    }
    on(2, || {
        let (first, second) = (Page(1), Page(2));
        assert_eq!(spawn(move || Page(first.read())).join().unwrap().read(), 1);
        let future = async move {
            yield_now_async().await;
            Page(second.read())
        };
        assert_eq!(spawn_async(future).join().unwrap().read(), 2);
    });
}

#[test]
fn several_callers_can_wait_on_one_handle() {
    on(1, || {
        let go = Arc::new(Event::new());
        let gate = Arc::clone(&go);
        let task = spawn(move || gate.wait());
        fibrant::scope(|s| {
            let waiters = [(); 4].map(|()| s.spawn(|| task.wait()));
            settle();
            waiters[0].cancel();
            settle();
            go.set();
            let ended = waiters.map(|waiter| waiter.join().unwrap().is_ok());
            assert_eq!(ended, [false, true, true, true]);
        });
    });
}

#[test]
fn a_task_knows_its_name_and_spawn_site() {
    on(1, || {
        let (line, handle) = (line!(), Builder::new().name("named").spawn(task::current));
        let outside = handle.task();
        assert_eq!(handle.join().unwrap().as_ref(), Some(&outside));
        assert_eq!((outside.name(), outside.spawn_site().line()), (Some("named"), line));
    });
}

#[test]
fn outside_any_processor_the_default_one_is_used() {
    limited(|| {
        assert_eq!(task::worker_index(), None);
        assert!(spawn(task::worker_index).join().unwrap().is_some());
        assert_eq!(futures::executor::block_on(spawn_async(async { 3 })).unwrap(), 3);
    });
}

#[test]
fn public_types_have_the_expected_auto_traits() {
    fn shareable<T: Send + Sync + std::fmt::Debug>() {}
    fn error<E: std::error::Error + Send + Sync + Into<std::io::Error>>() {}
    shareable::<(fibrant::TaskProcessor, fibrant::Handle, fibrant::JoinHandle<Cell<u8>>)>();
    shareable::<(task::CancelToken, task::TaskTracker, task::TaskSet<u8>, fibrant::time::Sleep)>();
    shareable::<(channel::Sender<Cell<u8>>, channel::Receiver<Cell<u8>>, fibrant::net::TcpStream)>(
    );
    error::<fibrant::JoinError>();
    error::<fibrant::WaitError>();
    error::<fibrant::ShutdownError>();
    error::<channel::RecvError>();
    error::<channel::SendError<u8>>();
}
