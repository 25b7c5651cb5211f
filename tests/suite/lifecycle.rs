//! Every kind of task, with every way to end, with every fate of its handle.

use std::cell::Cell;
use std::sync::Arc;
use std::thread;

use fibrant::sync::Event;
use fibrant::task::{self, CancelReason, CancelToken, Task};
use fibrant::{JoinError, JoinHandle, ScopedJoinHandle, TaskProcessor, WaitError};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Closure,
    Async,
    Local,
    Migratable,
    Scoped,
    Blocking,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Returns,
    Panics,
    CancelledBeforeStart,
    CancelledWhileRunning,
    CancelledWhileWaiting,
    CancelledAfterwards,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    JoinedByTask,
    JoinedByThread,
    JoinedByForeignExecutor,
    Detached,
    CancelledOnDrop,
}

type Probe = Box<dyn Send>;
/// What the task's wait gave, and a value whose drop is counted.
type Output = (Result<(), WaitError>, Probe);

fibrant::task_local!(static LOCAL: Cell<Option<Probe>> = Cell::new(None));

#[derive(Default)]
struct Stage {
    started: Count,
    body_drops: Count,
    results: Count,
    result_drops: Count,
    local_drops: Count,
    go: Event,
}

/// Its drop waits, which must be possible wherever the runtime drops a user's value.
fn probe(drops: &Count) -> Probe {
    let drops = drops.clone();
    Box::new(OnDrop::new(move || {
        fibrant::shield(|| fibrant::sleep(std::time::Duration::from_micros(50))).unwrap();
        drops.bump();
    }))
}

impl Stage {
    fn begin(&self, end: End) {
        LOCAL.set(Some(probe(&self.local_drops)));
        self.started.bump();
        if end == End::CancelledWhileRunning {
            task::current().unwrap().cancel_token().cancel();
        }
    }

    fn finish(&self, end: End, waited: Result<(), WaitError>) -> Output {
        if end == End::Panics {
            panic_with("planned");
        }
        self.results.bump();
        (waited, probe(&self.result_drops))
    }
}

enum Handle<'scope> {
    Plain(JoinHandle<Output>),
    Scoped(ScopedJoinHandle<'scope, Output>),
}

impl Handle<'_> {
    fn task(&self) -> Task {
        match self {
            Self::Plain(handle) => handle.task(),
            Self::Scoped(handle) => handle.task(),
        }
    }

    fn join(self) -> Result<Output, JoinError> {
        match self {
            Self::Plain(handle) => handle.join(),
            Self::Scoped(handle) => handle.join(),
        }
    }

    async fn join_async(self) -> Result<Output, JoinError> {
        match self {
            Self::Plain(handle) => handle.await,
            Self::Scoped(handle) => {
                handle.wait_async().await;
                handle.join()
            }
        }
    }
}

fn start<'scope>(
    scope: &'scope fibrant::Scope<'scope, '_>,
    stage: &Arc<Stage>,
    kind: Kind,
    end: End,
) -> Handle<'scope> {
    let (stage, captured) = (Arc::clone(stage), probe(&stage.body_drops));
    if kind == Kind::Async {
        let mut body = Box::pin(async move {
            stage.begin(end);
            stage.go.wait_async().await;
            stage.finish(end, Ok(()))
        });
        // An `async` block would drop what it has captured inside its last poll.
        return Handle::Plain(fibrant::spawn_async(std::future::poll_fn(move |cx| {
            let _captured = &captured;
            body.as_mut().poll(cx)
        })));
    }
    let body = move || {
        let _captured = captured;
        stage.begin(end);
        stage.finish(end, stage.go.wait())
    };
    Handle::Plain(match kind {
        Kind::Scoped => return Handle::Scoped(scope.spawn(body)),
        Kind::Local => fibrant::spawn_local(body),
        Kind::Migratable => migratable().spawn(body),
        Kind::Blocking => fibrant::spawn_blocking(body),
        Kind::Closure | Kind::Async => fibrant::spawn(body),
    })
}

/// Runs as a task on a processor with one worker and one blocking thread.
fn check(kind: Kind, end: End, fate: Fate) {
    let stage = Arc::new(Stage::default());
    let cancelled_early = !matches!(end, End::Returns | End::Panics | End::CancelledAfterwards);
    let mut joined = None;
    let body = std::panic::AssertUnwindSafe(|| {
        fibrant::scope(|scope| {
            // Keeps a job from starting until it may.
            let (release, held) = std::sync::mpsc::channel::<()>();
            fibrant::spawn_blocking(move || held.recv());
            let handle = start(scope, &stage, kind, end);
            let task = handle.task();
            let token: CancelToken = task.cancel_token();
            if end == End::CancelledBeforeStart {
                token.cancel();
            }
            drop(release);
            if end != End::CancelledBeforeStart {
                until(|| stage.started.get() == 1);
            }
            match end {
                End::CancelledWhileWaiting => token.cancel(),
                End::CancelledBeforeStart | End::CancelledWhileRunning => {}
                End::Returns | End::Panics => stage.go.set(),
                End::CancelledAfterwards => {
                    stage.go.set();
                    until(|| task.is_finished());
                    token.cancel();
                }
            }
            let elsewhere = |join: &mut (dyn FnMut() -> _ + Send)| {
                thread::scope(|threads| {
                    let joiner = threads.spawn(join);
                    until(|| joiner.is_finished());
                    joiner.join().unwrap()
                })
            };
            let mut handle = Some(handle);
            let mut take = || handle.take().unwrap();
            joined = match fate {
                Fate::JoinedByTask => Some(take().join()),
                Fate::JoinedByThread => Some(elsewhere(&mut || take().join())),
                Fate::JoinedByForeignExecutor => {
                    Some(elsewhere(&mut || futures::executor::block_on(take().join_async())))
                }
                Fate::Detached => {
                    drop(take());
                    None
                }
                Fate::CancelledOnDrop => {
                    match take() {
                        Handle::Plain(handle) => {
                            drop(handle.cancel_on_drop());
                            assert!(task.is_finished());
                        }
                        // A scope is what waits for its children.
                        Handle::Scoped(handle) => handle.cancel(),
                    }
                    None
                }
            };
            until(|| task.is_finished());
            if fate != Fate::CancelledOnDrop || cancelled_early {
                assert_eq!(token.reason(), cancelled_early.then_some(CancelReason::Requested));
            }
        });
    });
    let scope_panics = kind == Kind::Scoped
        && end == End::Panics
        && matches!(fate, Fate::Detached | Fate::CancelledOnDrop);
    assert_eq!(std::panic::catch_unwind(body).is_err(), scope_panics);

    let starts = end != End::CancelledBeforeStart || kind == Kind::Scoped;
    let is_dropped_unfinished = !starts || (kind == Kind::Async && cancelled_early);
    match joined {
        None => {}
        Some(Ok((waited, _result))) => {
            assert!(end != End::Panics && !is_dropped_unfinished);
            assert_eq!(waited, if cancelled_early { Err(WaitError::Cancelled) } else { Ok(()) });
            assert_eq!(stage.result_drops.get(), 0);
        }
        Some(Err(error)) => {
            assert_eq!(
                (error.is_panic(), error.is_cancelled()),
                (end == End::Panics, is_dropped_unfinished)
            );
        }
    }
    assert_eq!(stage.started.get(), usize::from(starts));
    assert_eq!(stage.body_drops.get(), 1);
    assert_eq!(stage.local_drops.get(), stage.started.get());
    assert_eq!(stage.result_drops.get(), stage.results.get());
    assert_eq!(Arc::strong_count(&stage), 1);
}

#[test]
fn everything_is_dropped_exactly_once() {
    use {End::*, Fate::*, Kind::*};
    limited(|| {
        let processor =
            TaskProcessor::builder().workers(1).max_blocking_threads(1).build().unwrap();
        let ends = [
            Returns,
            Panics,
            CancelledBeforeStart,
            CancelledWhileRunning,
            CancelledWhileWaiting,
            CancelledAfterwards,
        ];
        for kind in [Closure, Async, Local, Migratable, Scoped, Blocking] {
            for end in ends {
                for fate in [
                    JoinedByTask,
                    JoinedByThread,
                    JoinedByForeignExecutor,
                    Detached,
                    CancelledOnDrop,
                ] {
                    let checked = processor.spawn(move || check(kind, end, fate)).join();
                    assert!(checked.is_ok(), "{kind:?}, {end:?}, {fate:?}: {checked:?}");
                }
            }
        }
    });
}

#[test]
fn a_handle_that_is_dropped_as_its_task_ends_leaves_the_result_dropped_once() {
    limited(|| {
        let (processor, drops) = (processor(2), Count::default());
        for _ in 0..5000 {
            let (result, ending) = (drops.on_drop(), Count::default());
            let announce = ending.clone();
            let handle = processor.spawn(move || (announce.bump(), result));
            spin_until(|| ending.get() == 1);
            drop(handle);
        }
        drop(processor);
        assert_eq!(drops.get(), 5000);
    });
}

#[test]
fn a_handle_that_goes_while_the_task_drops_its_locals_leaves_the_result_to_the_task() {
    on(1, || {
        let (drops, dropping, go) = (Count::default(), Count::default(), Arc::new(Event::new()));
        let (result, announce, gate) = (probe(&drops), dropping.clone(), Arc::clone(&go));
        let handle = fibrant::spawn(move || {
            LOCAL.set(Some(Box::new(OnDrop::new(move || {
                announce.bump();
                gate.wait().unwrap();
            }))));
            result
        });
        until(|| dropping.get() == 1);
        let task = handle.task();
        drop(handle);
        go.set();
        until(|| task.is_finished());
        assert_eq!(drops.get(), 1);
    });
}

#[test]
fn destructors_that_wait_do_not_block_the_worker() {
    on(1, || {
        let (waiting, go) = (Count::default(), Arc::new(Event::new()));
        let blocker = || {
            let (waiting, go) = (waiting.clone(), Arc::clone(&go));
            OnDrop::new(move || {
                waiting.bump();
                fibrant::shield(|| go.wait()).unwrap();
            })
        };
        let (captured, result, local) = (blocker(), blocker(), blocker());
        let skipped = fibrant::spawn(move || unreachable!("{}", size_of_val(&{ captured })));
        skipped.cancel();
        drop(fibrant::spawn(move || result));
        let with_local = fibrant::spawn(move || LOCAL.set(Some(Box::new(local))));
        until(|| waiting.get() == 3);
        go.set();
        assert!(skipped.join().map(|_: ()| ()).unwrap_err().is_cancelled());
        with_local.join().unwrap();
    });
}
