//! The `tracing` feature.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use fibrant::{sleep, spawn, spawn_async, task, yield_now};
use tracing::{Instrument, Subscriber, info, instrument};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::support::*;

/// Each event's target, with the names of the spans that it was logged under.
static EVENTS: Mutex<Vec<(&str, String)>> = Mutex::new(Vec::new());
static CLOSED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

struct Recorder;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_event(&self, event: &tracing::Event<'_>, context: Context<'_, S>) {
        let spans = context.event_scope(event).into_iter().flat_map(|scope| scope.from_root());
        let path = spans.map(|span| span.name()).collect::<Vec<_>>().join("/");
        EVENTS.lock().unwrap().push((event.metadata().target(), path));
    }

    fn on_close(&self, id: tracing::Id, context: Context<'_, S>) {
        CLOSED.lock().unwrap().push(context.span(&id).unwrap().name());
    }
}

/// Every way to switch. Each event's target is the path that it should have.
macro_rules! switch_and_log {
    ($path:literal) => {
        let waits: [fn(); 4] = [
            yield_now,
            || sleep(ms(1)).unwrap(),
            || spawn(|| (info!(target: "", ""), yield_now(), info!(target: "", "")).0).join().unwrap(),
            || (0..300).for_each(|_| fibrant::checkpoint().unwrap()),
        ];
        for wait in waits {
            wait();
            info!(target: $path, "");
        }
    };
}

#[instrument]
fn outer() {
    inner();
    switch_and_log!("outer");
}

#[instrument]
fn inner() {
    switch_and_log!("outer/inner");
}

#[instrument]
fn other() {
    switch_and_log!("other");
}

#[instrument]
fn moving() {
    for _ in 0..5 {
        crate::migration::change_worker(log_outside);
        log_while_moving();
    }
}

#[inline(never)]
fn log_while_moving() {
    info!(target: "moving", "");
}

fn log_outside() {
    info!(target: "", "");
}

#[test]
fn each_event_is_logged_under_its_own_tasks_spans() {
    alone(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Recorder))
            .unwrap();
        on(1, || {
            let future = async {
                fibrant::allow_waits(|| {
                    switch_and_log!("future");
                });
            };
            let bare = || {
                switch_and_log!("");
            };
            let tasks = [
                spawn(outer),
                spawn(other),
                spawn(bare),
                spawn_async(future.instrument(tracing::info_span!("future"))),
            ];
            task::join_all(tasks).into_iter().for_each(Result::unwrap);
        });
        on(2, || migratable().spawn(moving).join().unwrap());

        let (events, mut closed) = (EVENTS.lock().unwrap(), CLOSED.lock().unwrap());
        assert_eq!(events.len(), 5 * 6 + 10);
        events.iter().for_each(|(expected, path)| assert_eq!(expected, path));
        closed.sort();
        assert_eq!(*closed, ["future", "inner", "moving", "other", "outer"]);
    });
}

#[test]
fn a_scope_waits_for_its_children_although_the_subscriber_panics() {
    struct Panicky;

    impl<S: Subscriber> Layer<S> for Panicky {
        fn on_exit(&self, _: &tracing::Id, _: Context<'_, S>) {
            if !ENDED.load(SeqCst) {
                panic_with("from the subscriber");
            }
        }
    }
    static ENDED: AtomicBool = AtomicBool::new(false);
    alone(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Panicky))
            .unwrap();
        processor(1).run(|| {
            let _span = tracing::info_span!("parent").entered();
            fibrant::scope(|s| drop(s.spawn(|| sleep(ms(1)).map(|()| ENDED.store(true, SeqCst)))));
            assert!(ENDED.load(SeqCst));
        });
    });
}

#[test]
fn a_subscriber_that_waits_as_a_task_leaves_its_span_panics_and_the_task_goes_on() {
    struct Forward(fibrant::sync::channel::Sender<()>);

    impl<S: Subscriber> Layer<S> for Forward {
        fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
            self.0.send(()).unwrap();
        }

        fn on_exit(&self, _: &tracing::Id, _: Context<'_, S>) {
            self.0.send(()).unwrap();
        }
    }
    let stderr = alone(|| {
        std::panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
        let (tx, rx) = fibrant::sync::channel::bounded(1);
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Forward(tx)))
            .unwrap();
        on(1, move || {
            spawn(move || {
                while rx.recv().is_ok() && sleep(ms(1)).is_ok() {
                    assert!(tracing::Span::current().is_disabled());
                }
            });
            let request = || {
                let _spans = [
                    tracing::info_span!("outer").entered(),
                    tracing::info_span!("inner").entered(),
                ];
                (0..5).for_each(|_| info!("working"));
            };
            task::join_all((0..3).map(|_| spawn(request))).into_iter().for_each(Result::unwrap);
        });
    });
    assert!(stderr.contains("tracing subscriber") && !stderr.contains("is_disabled"), "{stderr}");
}
