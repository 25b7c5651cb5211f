//! Waiting and waking allocate nothing, and tasks are freed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::future::poll_fn;
use std::hint::black_box;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::time::Duration;

use fibrant::{sleep, spawn, spawn_async, with_timeout};

use crate::subjects::{Giving, Subject, for_each_subject};
use crate::support::*;

const LARGE: usize = 20_000;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    /// Those that this thread has allocated, less those that it has freed.
    static LARGE_BLOCKS: Cell<i64> = const { Cell::new(0) };
}

/// The bytes that the whole process has allocated and not freed.
pub static LIVE_BYTES: AtomicI64 = AtomicI64::new(0);

fn count(layout: Layout, change: i64) {
    LIVE_BYTES.fetch_add(change * layout.size() as i64, Relaxed);
    LARGE_BLOCKS.set(LARGE_BLOCKS.get() + change * i64::from(layout.size() >= LARGE));
}

struct Counting;

// SAFETY: every call goes to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        count(layout, 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(layout, -1);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Counts for the whole thread, and so for all the tasks of a worker.
fn allocations_in(f: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    f();
    ALLOCATIONS.get() - before
}

#[derive(Clone, Copy)]
enum Style {
    Blocking,
    AsyncTask,
    AwaitedInTask,
}

fn wait_and_wake(subject: &Subject, style: Style) -> u64 {
    let (wait, future) = (subject.wait.clone(), (subject.wait_async)());
    let waiter = match style {
        Style::Blocking => spawn(move || with_timeout(LIMIT, || wait()).unwrap()),
        Style::AsyncTask => {
            spawn_async(async { fibrant::timeout_async(LIMIT, future).await.unwrap() })
        }
        Style::AwaitedInTask => spawn(|| with_timeout(LIMIT, || fibrant::wait(future)).unwrap()),
    };
    allocations_in(|| {
        settle();
        (subject.give)();
        waiter.join().unwrap();
    })
}

#[test]
fn no_primitive_allocates_to_wait_or_to_wake() {
    on(1, || {
        assert_eq!(allocations_in(|| drop(std::hint::black_box(Box::new(0)))), 1);
        // Fills the worker's cache of stacks.
        fibrant::task::join_all((0..8).map(|_| spawn(settle)));
        for style in [Style::Blocking, Style::AsyncTask, Style::AwaitedInTask] {
            for_each_subject(1, |subject| {
                // A socket registers with the reactor on its first wait.
                if subject.giving == Giving::OneEach {
                    wait_and_wake(&subject, style);
                }
                assert_eq!(wait_and_wake(&subject, style), 0);
            });
        }
    });
}

#[test]
fn sleeps_and_wake_ups_between_threads_allocate_nothing() {
    on(1, || {
        let (ping, pong) = (fibrant::sync::Event::auto_reset(), fibrant::sync::Event::auto_reset());
        let play = |rounds, first: &dyn Fn(), second: &dyn Fn()| {
            (0..rounds).for_each(|_| (first(), second()).0)
        };
        let measure = |first: &dyn Fn(), second: &dyn Fn()| {
            // A thread makes its waker the first time that it has to wait.
            let (_tx, rx) = fibrant::sync::channel::bounded::<()>(1);
            rx.recv_timeout(Duration::ZERO).unwrap_err();
            allocations_in(|| play(100, first, second))
        };
        std::thread::scope(|s| {
            let thread = s.spawn(|| measure(&|| ping.wait().unwrap(), &|| pong.set()));
            let nap = || sleep(Duration::from_micros(20)).map(|()| ping.set()).unwrap();
            assert_eq!(measure(&nap, &|| pong.wait().unwrap()), 0);
            assert_eq!(thread.join().unwrap(), 0);
        });
    });
}

#[test]
fn a_task_is_freed_with_its_last_waker_however_many_it_has_made_and_dropped() {
    on(1, || {
        for (clones, outlived) in [0, 1, 255, 256, 1000].into_iter().flat_map(|n| [(n, 0), (n, 1)])
        {
            // Too large for the worker to keep for its next task.
            let ballast = [0u8; LARGE];
            let before = LARGE_BLOCKS.get();
            let task = spawn_async(async move {
                let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
                for _ in 0..2 {
                    drop(vec![waker.clone(); clones]);
                    fibrant::sleep_async(ms(1)).await;
                }
                black_box(&ballast);
                (outlived == 1).then_some(waker)
            });
            let waker = task.join().unwrap();
            assert_eq!(LARGE_BLOCKS.get() - before, outlived);
            waker.into_iter().for_each(Waker::wake);
            assert_eq!(LARGE_BLOCKS.get(), before);
        }
    });
}
