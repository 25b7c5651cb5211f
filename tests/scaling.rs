//! Cost grows no faster than the work: `tests/prove scaling`.
//!
//! It is judged by callgrind's counts of instructions, which do not depend on what else the machine
//! is doing. They leave out the kernel, so the time is printed too.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use fibrant::net::{TcpListener, TcpStream};
use fibrant::sync::{Barrier, Event, Mutex};
use fibrant::task::{TaskTracker, join_all};
use fibrant::{TaskProcessor, sleep, spawn, spawn_async, testing, with_timeout};

const SIZE: &str = "FIBRANT_SCALING_SIZE";

/// Ten times the work may cost this many times as much, which leaves room for a tree's logarithm.
const MOST: f64 = 12.5;

fn check(size: usize, work: fn(usize)) {
    if let Ok(size) = env::var(SIZE) {
        // Under Valgrind everything looks like a stall.
        let processor = TaskProcessor::builder().workers(1).watchdog(None).build().unwrap();
        return processor.run(|| work(size.parse().unwrap()));
    }
    let name = thread::current().name().unwrap().to_owned();
    let run = |runner: &str, size: usize| {
        let mut command = Command::new("timeout");
        command.arg("300").args(runner.split_whitespace()).arg(env::current_exe().unwrap());
        let start = Instant::now();
        let output = command.args([&name, "--exact"]).env(SIZE, size.to_string()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        (start.elapsed(), String::from_utf8(output.stderr).unwrap())
    };
    let count = |size| -> f64 {
        let (_, report) = run("valgrind --tool=callgrind --callgrind-out-file=/dev/null", size);
        let (_, rest) = report.split_once("Collected : ").expect(&report);
        rest.lines().next().unwrap().parse().unwrap()
    };
    let [start_up, small, large] = [0, size, 10 * size].map(count);
    let growth = (large - start_up) / (small - start_up);
    let [small, large] = [size, 10 * size].map(|size| run("", size).0);
    println!(
        "{name}, from {size}: {growth:.1} times the instructions; {small:.1?}, then {large:.1?}"
    );
    assert!(growth <= MOST);
}

#[test]
fn waiting_tasks() {
    check(1000, |count| {
        let all = Arc::new(Barrier::new(count));
        let arrive = |all: Arc<Barrier>| spawn(move || all.wait().unwrap());
        join_all(std::iter::repeat_n(all, count).map(arrive));
    });
}

#[test]
fn timers_in_no_order() {
    // With virtual time, since how often a worker wakes depends on how fast it is.
    check(1000, |count| {
        testing::run(0, move || {
            let mut rng = fastrand::Rng::with_seed(0);
            let nap = |_| fibrant::sleep_async(Duration::from_secs(rng.u64(1000..1_000_000)));
            join_all((0..count).map(nap).map(spawn_async));
        });
    });
}

#[test]
fn waiters_on_one_lock() {
    check(1000, |count| {
        let mutex = Arc::new(Mutex::new(()));
        let take_turn =
            |mutex: Arc<Mutex<()>>| spawn(move || (mutex.lock(), fibrant::yield_now()).1);
        let guard = mutex.lock();
        let tasks: Vec<_> = std::iter::repeat_n(Arc::clone(&mutex), count).map(take_turn).collect();
        while fibrant::diagnostics::metrics()[0].total.queue_length > 0 {
            fibrant::yield_now();
        }
        drop(guard);
        join_all(tasks);
    });
}

#[test]
fn cancellations_of_timed_waits_on_one_event() {
    check(1000, |count| {
        static NEVER: Event = Event::new();
        let (tracker, all) = (TaskTracker::new(), Arc::new(Barrier::new(count + 1)));
        let wait = |all: Arc<Barrier>| {
            tracker.spawn(move || {
                with_timeout(Duration::from_secs(600), || all.wait().and(NEVER.wait()))
            })
        };
        let mut tasks: Vec<_> = std::iter::repeat_n(Arc::clone(&all), count).map(wait).collect();
        all.wait().unwrap();
        sleep(Duration::from_millis(1)).unwrap();
        fastrand::Rng::with_seed(0).shuffle(&mut tasks);
        tasks[..count / 2].iter().for_each(|task| task.cancel());
    });
}

/// Stays within the usual limit of 1,024 descriptors.
#[test]
fn open_connections() {
    check(48, |count| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = |_| {
            let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (server, _) = listener.accept().unwrap();
            spawn(move || std::io::copy(&mut &server, &mut &server));
            client
        };
        let clients: Vec<_> = (0..count).map(connect).collect();
        for mut client in clients.iter().cycle().take(10 * count) {
            client.write_all(b"x").and_then(|()| client.read_exact(&mut [0])).unwrap();
        }
    });
}
