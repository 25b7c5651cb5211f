//! fibrant inside a shared library: `cargo build --example plugin`, then load it with `dlopen`.
//!
//! The library must not be unloaded while a processor is running.

use std::cell::RefCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ThreadId};
use std::time::Duration;

use fibrant::task::{self, Builder};
use fibrant::{TaskProcessor, scope, yield_now};

// More than the room that glibc sets aside for libraries that need theirs at a fixed place.
thread_local!(static SCRATCH: RefCell<[u8; 16 << 10]> = const { RefCell::new([0; _]) });

/// A migratable task uses thread-locals only in functions like this one.
#[inline(never)]
fn whereabouts() -> (Option<usize>, ThreadId) {
    SCRATCH.with_borrow_mut(|scratch| std::hint::black_box(scratch)[0] = 1);
    (task::worker_index(), thread::current().id())
}

/// Runs tasks until they have moved between workers `wanted` times, and says how often they did.
#[unsafe(no_mangle)]
pub extern "C" fn count_moves(wanted: u32) -> u32 {
    let moves = AtomicU32::new(0);
    let wander = || {
        let mut before = whereabouts();
        for steps in (0u32..).take_while(|_| moves.load(Relaxed) < wanted) {
            yield_now();
            let (worker, now) = (task::worker_index(), whereabouts());
            assert_eq!((worker, worker == before.0), (now.0, now.1 == before.1));
            moves.fetch_add((now != before).into(), Relaxed);
            before = now;
            // Holding a worker has the other one take its tasks.
            thread::sleep(Duration::from_millis(2 * u64::from(steps % 7 == 0)));
        }
    };
    let processor = TaskProcessor::builder().workers(2).build().expect("cannot start");
    processor.run(|| {
        scope(|s| {
            for _ in 0..5 {
                // SAFETY: see `whereabouts`.
                unsafe { Builder::new().migratable() }.spawn_scoped(s, wander);
            }
        });
    });
    moves.into_inner()
}
