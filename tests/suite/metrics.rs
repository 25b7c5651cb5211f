//! Metrics, and stack use.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;

use fibrant::diagnostics::{self, Metrics, stack_use};
use fibrant::task::{self, Builder};
use fibrant::{Handle, TaskProcessor, sleep, spawn, spawn_blocking, yield_now};

use crate::support::*;

fn now() -> Metrics {
    Metrics::of(&Handle::current())
}

#[test]
fn tasks_and_stacks_are_counted() {
    on(1, || {
        let tasks: Vec<_> = (0..50).map(|_| spawn(|| sleep(FOREVER))).collect();
        let queued = now();
        assert_eq!((queued.tasks_alive, queued.total.queue_length), (51, 50));

        settle();
        let waiting = now().total;
        assert_eq!((waiting.tasks_started, waiting.tasks_alive, waiting.queue_length), (51, 51, 0));
        assert_eq!(waiting.stacks_in_use, 51);

        tasks[..20].iter().for_each(|task| task.cancel());
        settle();
        let after = now();
        assert_eq!((after.tasks_alive, after.total.tasks_cancelled), (31, 20));
        assert_eq!(after.total.stacks_in_use, 31);
        assert_eq!(after.total.stacks_pooled, waiting.stacks_pooled + 20);
    });
}

#[test]
fn shed_tasks_and_blocking_jobs_are_counted() {
    limited(|| {
        let builder = TaskProcessor::builder().name("counted").workers(1);
        builder.max_queue_length(3).max_blocking_threads(1).build().unwrap().run(|| {
            task::join_all((0..10).map(|_| spawn(|| ())));
            settle();
            assert_eq!(now().workers[0].tasks_shed, 7);

            let (_release, released) = mpsc::channel::<()>();
            spawn_blocking(move || released.recv());
            spawn_blocking(|| ());
            until(|| now().blocking_jobs_running == 1);
            let mut all = diagnostics::metrics().into_iter();
            let ours = all.find(|processor| processor.name == "counted").unwrap();
            assert_eq!((ours.blocking_threads, ours.blocking_jobs_queued), (1, 1));
        });
        assert!(diagnostics::metrics().iter().all(|processor| processor.name != "counted"));
    });
}

#[test]
fn thefts_are_counted_for_the_thief() {
    on(2, || {
        let thief = 1 - task::worker_index().unwrap();
        let before = now().workers[thief].steals;
        let child = spawn(|| ());
        spin_until(|| child.is_finished());
        assert_eq!(now().workers[thief].steals, before + 1);
    });
}

#[test]
fn busy_time_counts_a_slice_in_progress_and_no_sleep() {
    on(1, || {
        let start = std::time::Instant::now();
        let before = now().total.busy_time;
        thread::sleep(ms(50));
        assert!(now().total.busy_time - before >= ms(50));
        sleep(ms(300)).unwrap();
        let busy = now().total.busy_time - before;
        assert!(busy >= ms(50) && busy + ms(100) <= start.elapsed(), "{busy:?}");
    });
}

#[test]
fn queue_delay_rises_behind_slow_tasks_and_falls_when_idle() {
    limited(|| {
        let processor = processor(1);
        let delay = || Metrics::of(&processor.handle()).total.queue_delay;
        let slow = || {
            while fibrant::checkpoint().is_ok() {
                thread::sleep(ms(2));
                yield_now();
            }
        };
        let tasks: Vec<_> = (0..10).map(|_| processor.spawn(slow).cancel_on_drop()).collect();
        until(|| delay() >= ms(20));
        drop(tasks);
        until(|| delay().is_zero());

        let (_release, released) = mpsc::channel::<()>();
        processor.spawn(move || released.recv());
        processor.spawn(|| ());
        until(|| delay() >= ms(20));
    });
}

#[test]
fn the_deepest_stack_use_of_each_site_is_found() {
    #[inline(never)]
    fn touch<const BYTES: usize>() {
        black_box(&mut [0u8; BYTES]);
    }
    limited(|| {
        let plain = processor(1);
        plain.run(|| ());
        assert!(stack_use(&plain.handle()).is_empty());

        TaskProcessor::builder().workers(1).measure_stacks().build().unwrap().run(|| {
            let line = line!();
            spawn(touch::<{ 100 << 10 }>).join().unwrap();
            spawn(touch::<100>).join().unwrap();
            Builder::new().stack_size(1 << 20).spawn(|| (touch::<{ 400 << 10 }>(), sleep(FOREVER)));
            settle();
            let sites = stack_use(&Handle::current());
            let at = |offset| sites.iter().find(|s| s.spawn_site.line() == line + offset).unwrap();
            assert!((100 << 10..132 << 10).contains(&at(1).deepest), "{sites:?}");
            // It ran on the stack that the first had used.
            assert!(at(2).deepest < 32 << 10, "{sites:?}");
            assert!((400 << 10..432 << 10).contains(&at(3).deepest), "{sites:?}");
            assert_eq!((at(3).stack_size, at(3).spawn_site), (1 << 20, sites[0].spawn_site));
        });
    });
}
