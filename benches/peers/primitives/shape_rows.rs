//! Other sizes and shapes of the core workloads, written once in the same way as those in `rows`.

use std::sync::LazyLock;

/// How many tasks wait at once. Without guard regions, there are not that many stacks.
pub static MANY: LazyLock<u64> = LazyLock::new(|| {
    const MADV_GUARD_INSTALL: libc::c_int = 102;
    // SAFETY: with a length of zero, the call only checks the advice.
    if unsafe { libc::madvise(std::ptr::null_mut(), 0, MADV_GUARD_INSTALL) } == 0 {
        return 100_000;
    }
    eprintln!("this kernel is older than 6.13, so 100,000 waiting tasks are 25,000");
    25_000
});

macro_rules! rows {
    () => {
        use std::time::{Duration, Instant};

        use crate::primitives::shape_rows::MANY;

        pub async fn batches(size: u64) -> u64 {
            for _ in 0..100_000 / size {
                for task in (0..size).map(|_| spawn(async {})).collect::<Vec<_>>() {
                    join(task).await;
                }
            }
            100_000
        }

        /// All wait, and are then released and joined.
        pub async fn many_waiting() -> u64 {
            let all = Arc::new(Barrier::new(*MANY as usize));
            let arrive = |all: Arc<Barrier>| spawn(async move { _ = op!(all.wait | wait_async()) });
            for task in std::iter::repeat_n(all, *MANY as usize).map(arrive).collect::<Vec<_>>() {
                join(task).await;
            }
            *MANY
        }

        /// Each task has 4 KiB in its body, and as much in its result.
        pub async fn large_tasks() -> u64 {
            for _ in 0..OPS / 1000 {
                let start = |byte| {
                    let block = black_box([byte; 4096]);
                    spawn_value(move || black_box(block))
                };
                for (byte, task) in (0..).zip((0..100).map(start).collect::<Vec<_>>()) {
                    assert_eq!(black_box(outcome(task).await.unwrap())[4095], byte);
                }
            }
            OPS / 10
        }

        pub async fn large_messages() -> u64 {
            let (tx, mut rx) = bounded(64);
            spawn(async move {
                for step in 0..OPS / 2 {
                    op!(tx.send | send_async(black_box([step; 128]))).unwrap();
                }
            });
            for step in 0..OPS / 2 {
                assert_eq!(black_box(op!(rx.recv | recv_async()).unwrap())[127], step);
            }
            OPS / 2
        }

        /// A round trip over the channels of the futures crate.
        pub async fn foreign_futures() -> u64 {
            use ::futures::channel::mpsc::unbounded;
            let ((ping, mut pings), (pong, mut pongs)) = (unbounded(), unbounded());
            spawn(async move {
                while let Some(step) = foreign(::futures::StreamExt::next(&mut pings)).await {
                    pong.unbounded_send(step).unwrap();
                }
            });
            for step in 0..OPS / 4 {
                ping.unbounded_send(step).unwrap();
                assert_eq!(foreign(::futures::StreamExt::next(&mut pongs)).await, Some(step));
            }
            OPS / 4
        }

        /// The timers fall due in no order, within a tenth of a second. Gives the 99th percentile of
        /// their lateness in nanoseconds.
        pub async fn timers_that_fire() -> u64 {
            let first = Instant::now() + Duration::from_millis(250);
            let late = Arc::new(std::sync::Mutex::new(Vec::with_capacity(*MANY as usize)));
            let start = |index| {
                let due = first + Duration::from_micros(index * 7919 % 100_000);
                let late = Arc::clone(&late);
                spawn(async move {
                    sleep_until(due).await;
                    let lateness = due.elapsed();
                    late.lock().unwrap().push(lateness);
                })
            };
            for task in (0..*MANY).map(start).collect::<Vec<_>>() {
                join(task).await;
            }
            let mut late = late.lock().unwrap();
            late.select_nth_unstable(*MANY as usize / 100 * 99).1.as_nanos() as u64
        }
    };
}
pub(super) use rows;
