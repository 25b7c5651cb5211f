//! How much memory a waiting task takes, on Linux:
//! `cargo run --release --example many_tasks [COUNT] [async | small | mprotect]`.
//!
//! The default, a million closure tasks, needs 9 GB and Linux 6.13. `small` gives them stacks of
//! 256 KiB. With `mprotect` guards, or on an older kernel, it shows what happens when stacks run out.

mod support;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, io};

use fibrant::sync::Event;
use fibrant::task::StackGuard;
use fibrant::{Handle, TaskProcessor};
use support::memory;

static WAITING: AtomicUsize = AtomicUsize::new(0);
static GO: Event = Event::new();

fn main() -> io::Result<()> {
    let count = env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1_000_000usize);
    let has = |word| env::args().any(|argument| argument == word);
    let guard = if has("mprotect") { StackGuard::Mprotect } else { StackGuard::Auto };
    let spawn_one = match has("async") {
        true => |_| {
            fibrant::spawn_async(async {
                WAITING.fetch_add(1, Relaxed);
                GO.wait_async().await;
            })
        },
        false => |_| {
            fibrant::spawn(|| {
                WAITING.fetch_add(1, Relaxed);
                GO.wait().expect("nothing interrupts it");
            })
        },
    };

    let mut builder = TaskProcessor::builder().stack_guard(guard);
    if has("small") {
        builder = builder.stack_size(256 << 10);
    }
    builder.build()?.run(|| {
        let (before, start) = (memory()?, Instant::now());
        let tasks: Vec<_> = (0..count).map(spawn_one).collect();
        while WAITING.load(Relaxed) + (Handle::current().tasks_out_of_stacks() as usize) < count {
            fibrant::sleep(Duration::from_millis(10))?;
        }
        let waiting = WAITING.load(Relaxed);
        let each = memory()?.saturating_sub(before) / waiting.max(1);
        println!("{waiting} tasks wait after {:.1?}, at {each} bytes each", start.elapsed());

        GO.set();
        let mut errors = tasks.into_iter().filter_map(|task| task.join().err());
        if let Some(first) = errors.next() {
            println!("{} did not start: {first}", 1 + errors.count());
        }
        println!("all have ended, and a new task gives {}", fibrant::spawn(|| 42).join()?);
        Ok(())
    })
}
