//! Shedding tasks that have not started.

use fibrant::task::{self, Builder, CancelReason};
use fibrant::{Handle, JoinError, TaskProcessor, spawn};

use crate::support::*;

fn was_shed(result: &Result<(), JoinError>) -> bool {
    result.as_ref().is_err_and(|error| error.cancel_reason() == Some(CancelReason::Overload))
}

#[test]
fn nothing_is_shed_by_default() {
    on(1, || {
        assert!(task::join_all((0..20_000).map(|_| spawn(|| ()))).iter().all(Result::is_ok));
        assert_eq!(Handle::current().tasks_shed(), 0);
    });
}

#[test]
fn tasks_past_the_queue_length_are_shed_unless_critical_or_scoped() {
    limited(|| {
        let processor = TaskProcessor::builder().workers(1).max_queue_length(10).build().unwrap();
        processor.run(|| {
            let inside: Vec<_> = (0..15).map(|_| spawn(|| ())).collect();
            let handle = Handle::current();
            let outside = std::thread::spawn(move || handle.spawn(|| ())).join().unwrap();
            let critical = Builder::new().critical().spawn(|| ());
            fibrant::scope(|s| s.spawn(|| ()).join()).unwrap();
            critical.join().unwrap();
            let shed: Vec<_> = task::join_all(inside).iter().map(was_shed).collect();
            assert_eq!(shed, [[false; 5], [false; 5], [true; 5]].concat());
            assert!(was_shed(&outside.join()));
            spawn(|| ()).join().unwrap();
        });
        assert_eq!(processor.handle().tasks_shed(), 6);
    });
}

#[test]
fn tasks_past_the_queueing_delay_are_shed_and_detached_ones_are_logged() {
    let stderr = alone(|| {
        let processor = TaskProcessor::builder().workers(1).max_queue_delay(ms(5)).build().unwrap();
        processor.run(|| {
            drop(Builder::new().name("unwatched").spawn(|| ()));
            let (late, critical) = (spawn(|| ()), Builder::new().critical().spawn(|| ()));
            std::thread::sleep(ms(10));
            settle();
            assert!(was_shed(&late.join()));
            critical.join().unwrap();
        });
        assert_eq!(processor.handle().tasks_shed(), 2);
    });
    assert!(stderr.contains("'unwatched'") && stderr.contains("overloaded"), "{stderr}");
}
