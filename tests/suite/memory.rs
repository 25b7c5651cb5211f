//! Whatever grows in a burst shrinks afterwards. Each test has a process of its own.

use std::hint::black_box;
use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fibrant::net::{UdpSocket, UnixStream};
use fibrant::sync::{Event, KeyedMutex, broadcast, channel};
use fibrant::task::{self, Builder, TaskSet, TaskTracker};
use fibrant::{TaskProcessor, sleep, sleep_async, spawn_async, spawn_blocking};

use crate::allocations::LIVE_BYTES;
use crate::support::*;

fn heap() -> i64 {
    LIVE_BYTES.load(Relaxed)
}

fn resident() -> i64 {
    1024 * (process_status("VmRSS") + process_status("VmPTE")) as i64
}

/// Calls `work` with the usual size, then with ten times that, and then with a trickle until nine
/// tenths of what the burst took have come back. `work` calls its second argument at its peak.
fn comes_back(measure: fn() -> i64, usual: usize, mut work: impl FnMut(usize, &mut dyn FnMut())) {
    work(usual, &mut || ());
    let (before, mut peak) = (measure(), 0);
    work(10 * usual, &mut || peak = measure());
    assert!(peak > before, "the burst took nothing");
    for _ in 0..1500 {
        if measure() - before <= (peak - before) / 10 {
            return;
        }
        work(1, &mut || ());
        sleep(ms(20)).unwrap();
    }
    panic!("from {before} bytes to {peak}, and back only to {}", measure());
}

macro_rules! bursts {
    ($($name:ident $body:block)*) => {$(
        #[test]
        fn $name() {
            alone(|| on(2, || $body));
        }
    )*};
}

/// A future that keeps its task's record large.
async fn handler(go: Arc<Event>) {
    let mut buffer = [0u8; 4000];
    go.wait_async().await;
    black_box(&mut buffer);
}

/// Has `start` make tasks that wait for an event, and lets them all end after the peak.
fn gated(count: usize, at_peak: &mut dyn FnMut(), mut start: impl FnMut(Arc<Event>)) {
    let go = Arc::new(Event::new());
    (0..count).for_each(|_| start(Arc::clone(&go)));
    at_peak();
    go.set();
    until(|| Arc::strong_count(&go) == 1);
}

/// Puts off the peak until `count` tasks have started.
fn once_started(started: &Count, count: usize, at_peak: &mut dyn FnMut()) -> impl FnMut() {
    move || {
        until(|| started.get() >= count);
        at_peak();
    }
}

#[inline(never)]
fn go_deep() {
    black_box(&mut [1u8; 200 << 10]);
}

bursts! {
    channels {
        for (tx, rx) in [channel::unbounded(), channel::bounded(1_000_000)] {
            for batch in [1, 64] {
                comes_back(heap, 2000, |count, at_peak| {
                    (0..count).for_each(|_| tx.send([0u8; 128]).unwrap());
                    at_peak();
                    while !rx.is_empty() {
                        rx.recv_many(&mut Vec::new(), batch).unwrap();
                    }
                });
            }
        }
    }

    the_offers_of_a_rendezvous {
        let (tx, rx) = channel::bounded(0);
        comes_back(heap, 200, |count, at_peak| {
            let mut sends: Vec<_> = (0..count).map(|_| Box::pin(tx.send_async([0u8; 1024]))).collect();
            for send in &mut sends {
                // With a fresh budget, the poll gets as far as its offer.
                fibrant::yield_now();
                assert!(Count::default().poll(send.as_mut()).is_pending());
            }
            at_peak();
            assert_eq!(rx.try_iter().count(), count);
        });
    }

    a_broadcast {
        let (tx, mut rx) = broadcast::channel(1_000_000);
        comes_back(heap, 2000, |count, at_peak| {
            (0..count).for_each(|_| _ = tx.send([0u8; 128]));
            at_peak();
            while rx.try_recv().is_ok() {}
        });
    }

    a_keyed_mutex {
        let keys = KeyedMutex::new();
        comes_back(heap, 2000, |count, at_peak| {
            let _held: Vec<_> = (0..count).map(|key| keys.lock([key; 8])).collect();
            at_peak();
        });
    }

    a_task_set_whose_last_task_stays {
        let mut set = TaskSet::new();
        comes_back(heap, 5000, |count, at_peak| {
            (0..count).for_each(|_| drop(set.spawn(|| ())));
            if count > 1 {
                set.spawn(|| _ = sleep(FOREVER));
            }
            at_peak();
            (0..count).for_each(|_| set.join_next().unwrap().unwrap().unwrap());
        });
    }

    a_tracker {
        let tracker = TaskTracker::new();
        comes_back(heap, 500, |count, at_peak| {
            gated(count, at_peak, |go| drop(tracker.spawn_async(handler(go))));
        });
        comes_back(heap, 500, |count, at_peak| {
            gated(count, at_peak, |go| tracker.track(&spawn_async(handler(go))));
        });
    }

    a_scope_that_stays_open {
        fibrant::scope(|s| {
            comes_back(heap, 100, |count, at_peak| {
                let buffer = [0u8; 4000];
                gated(count, at_peak, |go| drop(s.spawn(move || go.wait().map(|()| _ = black_box(buffer)))));
            });
        });
    }

    cached_records_and_timers {
        comes_back(heap, 100, |count, at_peak| {
            let tasks: Vec<_> = (0..count).map(|_| spawn_async(sleep_async(ms(5)))).collect();
            at_peak();
            task::join_all(tasks);
        });
    }

    stacks_of_many_sizes {
        comes_back(resident, 100, |count, at_peak| {
            let (mut size, started) = (256 << 10, Count::default());
            gated(count, &mut once_started(&started, count, at_peak), |go| {
                size = (256 << 10) + (size + 4096) % (256 << 10);
                let started = started.clone();
                Builder::new().stack_size(size).spawn(move || (go_deep(), started.bump(), go.wait()));
            });
        });
    }

    the_table_of_sockets_whose_last_one_stays {
        limit_resource(libc::RLIMIT_NOFILE as _, 4096);
        let mut kept = Vec::new();
        comes_back(heap, 90, |count, at_peak| {
            let waited_for = |_| {
                let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
                assert!(Count::default().poll(std::pin::pin!(socket.readable_async())).is_pending());
                socket
            };
            let mut sockets: Vec<_> = (0..count).map(waited_for).collect();
            kept.extend(sockets.pop().filter(|_| count > 1));
            at_peak();
        });
    }

    the_buffers_of_a_proxy {
        let mut ends = Vec::with_capacity(200);
        for _ in 0..100 {
            let ((client, front), (back, server)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
            spawn_async(async move { fibrant::io::copy_bidirectional_async(&front, &back, None).await });
            ends.push((client, server));
        }
        comes_back(heap, 10, |count, at_peak| {
            let mut data = vec![0; if count == 1 { 1 } else { 128 << 10 }];
            for (client, server) in &mut ends[..count] {
                fibrant::scope(|s| {
                    let len = data.len();
                    s.spawn(move || client.write_all(&vec![0; len]).unwrap());
                    server.read_exact(&mut data).unwrap();
                });
            }
            at_peak();
        });
    }
}

#[test]
fn the_blocking_pools_threads_and_queue() {
    alone(|| {
        let builder = TaskProcessor::builder().workers(1).max_blocking_threads(100);
        builder.blocking_keep_alive(Duration::from_millis(500)).build().unwrap().run(|| {
            let burst = |count, at_peak: &mut dyn FnMut()| {
                let started = Count::default();
                gated(count, &mut once_started(&started, count.min(100), at_peak), |go| {
                    let started = started.clone();
                    spawn_blocking(move || (go_deep(), started.bump(), go.wait()));
                });
            };
            comes_back(|| runtime_threads() as i64, 10, burst);
            comes_back(resident, 10, burst);
            comes_back(heap, 1000, burst);
        });
    });
}

#[test]
fn tasks_that_wait_for_long_give_back_the_pages_below_their_frames_and_the_workers_then_sleep() {
    const TASKS: i64 = 600;
    alone(|| {
        let (processor, started, go) = (processor(2), Count::default(), Arc::new(Event::new()));
        let before = resident();
        let start = |index| {
            let (started, go, handle) = (started.clone(), Arc::clone(&go), processor.handle());
            let body = move || {
                let frame = black_box([index as u8; 2000]);
                go_deep();
                started.bump();
                go.wait().unwrap();
                go_deep();
                assert_eq!(black_box(&frame), &[index as u8; 2000]);
            };
            match index % 3 {
                0 => handle.spawn(body),
                1 => migratable().spawn_on(&handle, body),
                _ => handle.spawn_async(async { fibrant::allow_waits(body) }),
            }
        };
        let tasks: Vec<_> = (0..TASKS).map(start).collect();
        until(|| started.get() == TASKS as usize);
        let peak = resident() - before;
        until(|| sleep(ms(50)).is_ok() && resident() - before < TASKS * (50 << 10));
        assert!(peak > TASKS * (200 << 10));

        let wake_ups = || -> usize {
            let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
            let ours = |id: &String| {
                std::fs::read_to_string(format!("/proc/{id}/comm")).unwrap().starts_with("fibrant")
            };
            let ids = threads.map(|thread| thread.file_name().into_string().unwrap()).filter(ours);
            ids.map(|id| status_of(&id, "voluntary_ctxt_switches")).sum()
        };
        // Longer than the period of tidying.
        until(|| {
            let before = wake_ups();
            sleep(ms(1500)).unwrap();
            wake_ups() == before
        });
        go.set();
        task::join_all(tasks).into_iter().for_each(Result::unwrap);
    });
}

#[test]
fn a_task_that_waits_inside_a_generator_keeps_its_frames() {
    alone(|| {
        on(1, || {
            let (trimmed, go) = (Count::default(), Event::new());
            fibrant::scope(|s| {
                s.spawn(|| {
                    let frame = black_box([7u8; 100_000]);
                    corosensei::on_stack(corosensei::stack::DefaultStack::default(), || go.wait())
                        .unwrap();
                    assert!(black_box(&frame).iter().all(|&byte| byte == 7));
                });
                // These wait after it, and so are trimmed after it.
                for _ in 0..100 {
                    s.spawn(|| (go_deep(), trimmed.bump(), go.wait()));
                }
                until(|| trimmed.get() == 100);
                let peak = resident();
                until(|| sleep(ms(50)).is_ok() && resident() < peak - (15 << 20));
                go.set();
            });
        });
    });
}
