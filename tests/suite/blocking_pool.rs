//! `spawn_blocking`.

use std::sync::{Arc, Barrier};

use fibrant::{Handle, TaskProcessor, spawn_blocking, task};

use crate::support::*;

#[test]
fn a_job_blocks_no_worker_and_spawns_on_its_own_processor() {
    on(1, || {
        let (tx, rx) = std::sync::mpsc::channel();
        let job = spawn_blocking(move || {
            (
                rx.recv().unwrap(),
                task::worker_index(),
                fibrant::spawn(|| Handle::current().workers()),
            )
        });
        fibrant::spawn(move || tx.send(5));
        let (received, worker, spawned) = job.join().unwrap();
        assert_eq!((received, worker, spawned.join().unwrap()), (5, None, 1));
    });
}

#[test]
fn the_pool_grows_to_its_limit_and_shrinks_when_idle() {
    alone(|| {
        let builder = TaskProcessor::builder().workers(1).max_blocking_threads(3);
        let processor = builder.blocking_keep_alive(ms(20)).build().unwrap();
        let idle = process_status("Threads");
        for _ in 0..2 {
            let (all_three, started) = (Arc::new(Barrier::new(4)), Count::default());
            let spawn_one = |_| {
                let (all_three, started) = (Arc::clone(&all_three), started.clone());
                processor.spawn_blocking(move || (started.bump(), all_three.wait()))
            };
            let jobs: Vec<_> = (0..9).map(spawn_one).collect();
            for wave in 1..=3 {
                until(|| started.get() >= 3 * wave);
                assert_eq!((started.get(), process_status("Threads")), (3 * wave, idle + 3));
                all_three.wait();
            }
            assert!(task::join_all(jobs).iter().all(Result::is_ok));
            until(|| process_status("Threads") == idle);
        }
    });
}

#[test]
fn a_job_that_comes_as_its_thread_retires_still_runs() {
    limited(|| {
        let builder = TaskProcessor::builder().workers(1).max_blocking_threads(1);
        let processor =
            builder.blocking_keep_alive(std::time::Duration::from_micros(20)).build().unwrap();
        for n in 0..2000 {
            assert_eq!(processor.spawn_blocking(move || n).join().unwrap(), n);
        }
    });
}

#[test]
fn a_joiners_waker_can_wait_for_another_job() {
    limited(|| {
        let (processor, done) = (processor(1), Count::default());
        let ((go, gate), handle, report) =
            (std::sync::mpsc::channel::<()>(), processor.handle(), done.clone());
        let waker =
            waker_fn(move || handle.spawn_blocking(|| ()).join().map(|()| report.bump()).unwrap());
        let mut job = processor.spawn_blocking(move || gate.recv());
        let mut context = std::task::Context::from_waker(&waker);
        assert!(std::pin::Pin::new(&mut job).poll(&mut context).is_pending());
        drop(go);
        until(|| done.get() == 1);
    });
}

#[test]
fn a_job_never_waits_for_a_pool_that_jobs_have_filled() {
    fn nested(depth: u32) -> u32 {
        let read = || fibrant::fs::metadata("/").map(drop);
        fibrant::with_timeout(LIMIT, read).unwrap();
        fibrant::spawn(read).join().unwrap().unwrap();
        depth
            .checked_sub(1)
            .map_or(0, |less| spawn_blocking(move || nested(less)).join().unwrap() + 1)
    }
    limited(|| {
        let builder = TaskProcessor::builder().workers(1).max_blocking_threads(1);
        let processor = builder.build().unwrap();
        let jobs = task::join_all((0..4).map(|_| processor.spawn_blocking(|| nested(3))));
        assert!(jobs.into_iter().all(|job| job.unwrap() == 3));
    });
}
