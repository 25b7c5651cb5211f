//! Every kind of task, primitive and socket at once, under cancellation, deadlines, panics and
//! shutdowns. `FIBRANT_SOAK_SECONDS` says for how long, and `FIBRANT_SEED` gives the first round.
//!
//! A seed fixes what each task tries, and not how the threads interleave.

mod actor;
mod world;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use actor::{Actor, PLANTED};
use fastrand::Rng;
use fibrant::diagnostics::{self, Dump};
use fibrant::task::Builder;
use fibrant::{Handle, JoinHandle, TaskProcessor};
use futures::FutureExt;
use world::{Token, World};

/// For one round, which takes well under a second.
const LIMIT: Duration = Duration::from_secs(120);

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().expect(name))
}

#[test]
fn nothing_is_lost_duplicated_or_left_waiting() {
    let duration = Duration::from_secs(setting("FIBRANT_SOAK_SECONDS").unwrap_or(2));
    let (first, start) = (setting("FIBRANT_SEED").unwrap_or(0), Instant::now());
    let (mut totals, mut seed) = ([0; 5], first);
    while seed == first || start.elapsed() < duration {
        let (done, figures) = mpsc::channel();
        thread::spawn(move || done.send(round(seed)));
        match figures.recv_timeout(LIMIT) {
            Ok(figures) => totals.iter_mut().zip(figures).for_each(|(total, n)| *total += n),
            Err(mpsc::RecvTimeoutError::Disconnected) => panic!("round {seed} failed"),
            Err(_) => panic!("round {seed} hangs:\n{}", diagnostics::dump()),
        }
        seed += 1;
    }
    let ([operations, messages, tasks, panics, cancelled], rounds) = (totals, seed - first);
    println!(
        "{rounds} rounds in {:.0?}: {operations} operations, {messages} messages, {tasks} tasks, \
         {panics} panics, {cancelled} cancelled",
        start.elapsed(),
    );
}

/// Gives the counts of operations, messages, tasks, panics and cancelled tasks.
fn round(seed: u64) -> [u64; 5] {
    let mut rng = Rng::with_seed(seed);
    // Its tasks answer the actors' requests, and so have to outlive them.
    let servers = TaskProcessor::builder().name("servers").workers(rng.usize(1..=2));
    let servers = servers.watchdog(None).build().unwrap();
    let world = World::new(&servers.handle());
    let mut settings =
        TaskProcessor::builder().workers(rng.usize(1..=16)).watchdog(Some(LIMIT / 4));
    if rng.u8(..4) == 0 {
        settings = settings.max_queue_length(rng.usize(2..40));
    }
    let processor = settings.build().unwrap();
    let handle = processor.handle();

    let threads: Vec<_> = (0..rng.u8(..2))
        .map(|_| {
            let actor = Actor::new(&world, &handle, rng.u64(..), 300);
            thread::spawn(|| actor.run_blocking())
        })
        .collect();
    let tasks: Vec<_> =
        (0..rng.usize(4..48)).map(|_| start_actor(&world, &handle, &mut rng)).collect();

    let patience = Duration::from_millis(if rng.bool() { rng.u64(..20) } else { 1000 });
    let end = Instant::now() + patience;
    while Instant::now() < end && !tasks.iter().all(JoinHandle::is_finished) {
        thread::sleep(Duration::from_micros(rng.u64(..4000)));
        match rng.u8(..100) {
            0 => drop(Dump::of(&handle).to_string()),
            1..30 => tasks[rng.usize(..tasks.len())].cancel(),
            _ => drop(diagnostics::Metrics::of(&handle)),
        }
    }
    if rng.bool() {
        drop(processor)
    } else {
        processor.shutdown(LIMIT).unwrap()
    }

    let mut outcomes: Vec<_> = threads.into_iter().map(thread::JoinHandle::join).collect();
    for task in tasks {
        assert!(task.is_finished());
        outcomes.extend(task.join().err().and_then(|error| error.try_into_panic().ok()).map(Err));
    }
    for payload in outcomes.into_iter().filter_map(Result::err) {
        if payload.downcast_ref() != Some(&PLANTED) {
            panic::resume_unwind(payload);
        }
    }
    let metrics = diagnostics::Metrics::of(&handle);
    assert_eq!((metrics.tasks_alive, metrics.total.stacks_in_use), (0, 0), "{metrics:?}");
    drop(servers);
    let ledger = World::close(world);
    let [operations, messages, panics] =
        [&ledger.operations, &ledger.sent.count, &ledger.panics].map(|count| count.load(Relaxed));
    [operations, messages, metrics.total.tasks_started, panics, metrics.total.tasks_cancelled]
}

fn start_actor(world: &Arc<World>, processor: &Handle, rng: &mut Rng) -> JoinHandle<Token> {
    let mut actor = Actor::new(world, processor, rng.u64(..), rng.u32(1..8000));
    let mut builder = Builder::new();
    if rng.u8(..8) == 0 {
        builder = builder.deadline(Instant::now() + Duration::from_micros(rng.u64(..50_000)));
    }
    if rng.bool() {
        builder = builder.critical();
    }
    if rng.u8(..3) == 0 {
        // SAFETY: an actor has no thread-locals, and holds nothing that is not `Send`.
        builder = unsafe { builder.migratable() };
    }
    match rng.u8(..20) {
        0 => processor.spawn_blocking(|| actor.run_blocking()),
        1..3 => processor.spawn(|| {
            let spare = actor.token();
            let local = fibrant::spawn_local(|| actor.run_blocking()).cancel_on_drop();
            local.join().unwrap_or_else(|error| actor::pass_on(error, spare))
        }),
        3..10 => builder.spawn_async_on(processor, actor.run(true)),
        10..13 => builder.spawn_on(processor, || fibrant::block_on(actor.run(true))),
        _ => builder.spawn_on(processor, || actor.run(false).now_or_never().unwrap()),
    }
}
