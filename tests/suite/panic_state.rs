//! `thread::panicking()` follows the task.

use std::sync::Arc;
use std::thread;

use fibrant::sync::Event;
use fibrant::{spawn, task, yield_now};

use crate::support::*;

#[test]
fn a_neighbour_does_not_see_the_panic_of_a_task_that_waits_while_unwinding() {
    on(1, || {
        let (go, waiting) = (Arc::new(Event::new()), Count::default());
        let mutex = Arc::new(std::sync::Mutex::new(()));
        let (shared, seen, resume) = (Arc::clone(&mutex), waiting.clone(), Arc::clone(&go));
        let neighbour = spawn(move || {
            let guard = shared.lock().unwrap();
            until(|| seen.get() == 1);
            assert!(!thread::panicking());
            drop(guard);
            let _resume = OnDrop::new(|| resume.set());
            panic_with("neighbour");
        });
        let unwinding = spawn(move || {
            let _wait = OnDrop::new(|| {
                waiting.bump();
                go.wait().unwrap();
                assert!(thread::panicking());
            });
            panic_with("unwinding");
        });
        for (task, payload) in [(neighbour, "neighbour"), (unwinding, "unwinding")] {
            let error = task.join().map(|_: ()| ()).unwrap_err();
            assert_eq!(error.into_panic().downcast_ref(), Some(&payload));
        }
        assert!(!mutex.is_poisoned() && !thread::panicking());
    });
}

#[test]
fn nested_panics_in_many_tasks_are_all_hidden_and_restored() {
    on(1, || {
        let pause = || {
            yield_now();
            assert!(thread::panicking());
        };
        let inner = move || {
            let _pause = OnDrop::new(pause);
            panic_with("inner")
        };
        let outer = move || {
            let _nested = OnDrop::new(move || {
                panic_message(inner);
                pause();
                assert!(!spawn(thread::panicking).join().unwrap());
            });
            panic_with("outer")
        };
        let tasks: Vec<fibrant::JoinHandle<()>> = (0..100).map(|_| spawn(outer)).collect();
        until(|| {
            assert!(!thread::panicking());
            tasks.iter().all(|task| task.is_finished())
        });
        assert!(task::join_all(tasks).into_iter().all(|result| result.unwrap_err().is_panic()));
    });
}

#[test]
fn the_panic_moves_with_a_migrating_task() {
    limited(|| {
        let processor = processor(2);
        let task = migratable().spawn_on(&processor.handle(), || {
            let _move = OnDrop::new(|| {
                for _ in 0..10 {
                    crate::migration::change_worker(|| assert!(!thread::panicking()));
                    assert!(thread::panicking());
                }
            });
            panic_with("moving")
        });
        assert_eq!(
            task.join().map(|_: ()| ()).unwrap_err().to_string(),
            "the task panicked: moving"
        );
        // Two tasks that hold their workers until both have started are on one each.
        let started = Count::default();
        let probes = [started.clone(), started].map(|started| {
            processor.spawn(move || {
                started.bump();
                spin_until(|| started.get() == 2);
                thread::panicking()
            })
        });
        assert_eq!(probes.map(|probe| probe.join().unwrap()), [false; 2]);
    });
}

#[test]
fn the_helper_thread_leaves_when_no_task_unwinds() {
    alone(|| {
        let unwind = || {
            let _pause = OnDrop::new(yield_now);
            panic_with("planned")
        };
        assert!(processor(1).spawn(unwind).wait().is_ok());
        panic_message(|| processor(1).run(unwind));
        until(|| runtime_threads() == 0);
    });
}
