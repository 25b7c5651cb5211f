//! Workers that spin before they sleep, and tasks that spin before they park.

use std::sync::Arc;

use loom::future::block_on;
use loom::sync::mpsc;
use loom::{explore, stop_exploring};

use super::{Data, check, processor};
use crate::reactor::clock;
use crate::sync::Event;
use crate::{TaskProcessor, spawn};

fn take_turns(turns: u32) {
    (0..turns).for_each(|_| loom::thread::yield_now());
}

/// Its workers have just fallen asleep, so each will spin after its next wake-up.
fn ready_to_spin(workers: usize) -> TaskProcessor {
    clock::let_workers_spin();
    let processor = processor(workers);
    take_turns(2);
    processor
}

#[test]
fn a_notification_reaches_a_task_that_spins_on_its_node_or_has_just_stopped() {
    // The task spins for a few turns, and then its worker does.
    for turns in 0..7 {
        check(move || {
            let (processor, event, data) =
                (ready_to_spin(1), Arc::new(Event::new()), Data::default());
            let (awaited, theirs, (started, has_started)) =
                (Arc::clone(&event), data.clone(), mpsc::channel());
            let task = processor.spawn(move || {
                started.send(()).unwrap();
                awaited.wait().map(|()| theirs.get())
            });
            has_started.recv().unwrap();
            take_turns(turns);
            explore();
            data.increment();
            event.set();
            assert_eq!(block_on(task).unwrap(), Ok(1));
            stop_exploring();
        });
    }
}

#[test]
fn a_worker_that_spins_or_has_just_stopped_steals_the_child_of_one_that_is_held() {
    for turns in 0..7 {
        check(move || {
            let processor = ready_to_spin(2);
            let parent = processor.spawn(move || {
                let (done, is_done) = mpsc::channel();
                // Stealing this child is what sets the other worker spinning.
                let first_done = done.clone();
                spawn(move || first_done.send(()).unwrap());
                is_done.recv().unwrap();
                take_turns(turns);
                explore();
                spawn(move || done.send(()).unwrap());
                is_done.recv().unwrap();
                stop_exploring();
            });
            block_on(parent).unwrap();
        });
    }
}
