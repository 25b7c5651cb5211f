//! Loom's models: `tests/prove models`.
//!
//! They run the shipped workers, stacks and primitives. Five modules are swapped for the files in
//! `stand_ins/`: the atomics, the threads, the current worker's slot, the clock, and epoll.

mod primitives;
mod readiness;
mod scheduler;
mod spinning;

use std::io::{self, Write};
use std::sync::Arc;
use std::{panic, process};

use loom::cell::UnsafeCell;

use crate::context::Fiber;
use crate::reactor::clock;
use crate::scheduler::Config;
use crate::support::atomic;
use crate::{Handle, TaskProcessor};

/// Runs `model` in every way that takes at most `LOOM_MAX_PREEMPTIONS` pre-emptions, from
/// where it calls `explore`.
fn check(model: impl Fn() + Copy + Send + Sync + 'static) {
    // Unwinding out of a failed execution would wait for workers that loom no longer runs. A panic
    // without a message is how loom ends its own threads.
    panic::set_hook(Box::new(|failure| {
        if failure.payload_as_str().is_some() {
            let _ = writeln!(io::stderr(), "{:?} {failure}", std::thread::current().name());
            process::exit(101);
        }
    }));
    // Keeps a slab mapped, which would otherwise be most of an execution's cost.
    let _stack = Fiber::<()>::new(Config::default().stack).unwrap();
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.expect_explicit_explore = true;
    builder.max_branches = 20_000;
    builder.check(move || {
        atomic::begin_execution();
        clock::begin_execution();
        // Loom's first thread has too small a stack.
        thread(model).join().unwrap();
    });
}

/// Like `check`, with a processor. Exploring ends before its shutdown.
fn check_on(workers: usize, model: impl Fn(&Handle) + Copy + Send + Sync + 'static) {
    check(move || {
        let processor = processor(workers);
        model(&processor.handle());
        loom::stop_exploring();
    });
}

fn processor(workers: usize) -> TaskProcessor {
    static SETTINGS: std::sync::LazyLock<crate::ProcessorBuilder> =
        std::sync::LazyLock::new(|| TaskProcessor::builder().watchdog(None));
    SETTINGS.clone().workers(workers).build().unwrap()
}

pub(crate) fn thread<T: Send + 'static>(
    f: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    // In words.
    loom::thread::Builder::new().stack_size(32 << 10).spawn(f).unwrap()
}

/// A number that nothing protects but the code under test. Loom fails on a race for it.
#[derive(Clone, Default)]
struct Data(Arc<UnsafeCell<u32>>);

// SAFETY: loom checks each access.
unsafe impl Send for Data {}
// SAFETY: as above.
unsafe impl Sync for Data {}

impl Data {
    fn increment(&self) {
        // SAFETY: as above.
        self.0.with_mut(|number| unsafe { *number += 1 });
    }

    fn get(&self) -> u32 {
        // SAFETY: as above.
        self.0.with(|number| unsafe { *number })
    }
}

/// Counts its drop.
struct Counted(Data);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.increment();
    }
}
