//! Guards, overflow, running out of stacks, and giving memory back.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;

use fibrant::sync::Event;
use fibrant::task::{self, Builder, StackGuard};
use fibrant::{TaskProcessor, sleep, spawn};

use crate::support::*;

fn recurse(step: fn()) -> u8 {
    let frame = black_box([0; 64]);
    step();
    if black_box(true) { recurse(step) + black_box(&frame)[0] } else { 0 }
}

#[inline(never)]
fn use_stack<const BYTES: usize>() {
    black_box(&mut [1u8; BYTES]);
}

fn assert_overflow_is_explained(guard: StackGuard, body: fn()) {
    let ended = in_child(move || {
        limit_resource(libc::RLIMIT_CORE as _, 0);
        let processor = TaskProcessor::builder().workers(1).stack_guard(guard).build().unwrap();
        _ = Builder::new()
            .name("deep")
            .stack_size(128 << 10)
            .spawn_on(&processor.handle(), body)
            .join();
    });
    assert_eq!(ended.status.signal(), Some(libc::SIGABRT), "{}", ended.stderr);
    for part in ["task 'deep'", file!(), "128 KiB", "Builder::stack_size"] {
        assert!(ended.stderr.contains(part), "{}", ended.stderr);
    }
}

#[test]
fn unbounded_recursion_aborts_with_an_explanation() {
    assert_overflow_is_explained(StackGuard::Auto, || _ = recurse(|| ()));
}

#[test]
fn an_mprotect_guard_does_the_same() {
    assert_overflow_is_explained(StackGuard::Mprotect, || _ = recurse(|| ()));
}

#[test]
fn a_frame_far_larger_than_the_guard_does_not_jump_over_it() {
    assert_overflow_is_explained(StackGuard::Auto, use_stack::<{ 4 << 20 }>);
}

#[test]
fn an_overflow_while_running_a_child_in_place_names_the_parent() {
    assert_overflow_is_explained(StackGuard::Auto, || _ = recurse(|| spawn(|| ()).join().unwrap()));
}

fn fault() {
    // SAFETY: maps a page of our own. Reading it faults, which is the point.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        libc::mmap(std::ptr::null_mut(), 1, libc::PROT_NONE, flags, -1, 0)
            .cast::<u8>()
            .read_volatile();
    }
}

#[test]
fn a_fault_elsewhere_goes_to_the_previous_handler() {
    extern "C" fn previous(_: libc::c_int) {
        // SAFETY: no preconditions.
        unsafe { libc::_exit(42) }
    }
    let ended = in_child(|| {
        // SAFETY: the handler is async-signal-safe.
        unsafe { libc::signal(libc::SIGSEGV, previous as *const () as usize) };
        processor(1).run(fault);
    });
    assert_eq!(ended.status.code(), Some(42), "{}", ended.stderr);
}

#[test]
fn a_fault_elsewhere_without_a_handler_is_a_plain_segfault() {
    let ended = in_child(|| {
        limit_resource(libc::RLIMIT_CORE as _, 0);
        processor(1).run(fault);
    });
    assert_eq!(ended.status.signal(), Some(libc::SIGSEGV));
    assert!(!ended.stderr.contains("overflowed"), "{}", ended.stderr);
}

#[test]
fn a_full_backtrace_fits_on_the_smallest_stack() {
    let stderr = alone(|| {
        let task = Builder::new().stack_size(0).spawn(|| panic!("on a small stack"));
        assert!(task.join().map(|_: ()| ()).unwrap_err().is_panic());
    });
    assert!(stderr.contains("on a small stack") && stderr.contains("stack backtrace"), "{stderr}");
}

#[test]
fn a_task_gets_the_stack_that_it_asks_for() {
    on(1, || Builder::new().stack_size(8 << 20).spawn(use_stack::<{ 3 << 20 }>).join().unwrap());
}

#[test]
fn tasks_that_do_not_wait_share_one_stack() {
    on(1, || {
        let frame_address = || (&raw const *black_box(&0u8.wrapping_add(black_box(1)))).addr();
        let mut addresses: Vec<_> =
            task::join_all((0..100).map(|_| spawn(frame_address))).into_iter().flatten().collect();
        addresses.dedup();
        assert_eq!(addresses.len(), 1);
    });
}

#[test]
fn memory_goes_back_to_the_os_after_a_burst() {
    const TASKS: usize = if cfg!(debug_assertions) { 2000 } else { 10_000 };
    alone(|| {
        let processor = processor(2);
        let before = process_status("VmRSS");
        processor.run(|| {
            let (go, touched) = (Event::new(), Count::default());
            fibrant::scope(|s| {
                for _ in 0..TASKS {
                    s.spawn(|| {
                        // Still in use during the wait, or it could be trimmed before the peak.
                        let mut frame = [1u8; 128 << 10];
                        black_box(&mut frame);
                        touched.bump();
                        go.wait().map(|()| _ = black_box(&mut frame))
                    });
                }
                until(|| touched.get() == TASKS);
                let peak = process_status("VmRSS");
                go.set();
                assert!(peak > before + TASKS * 120);
            });
        });
        until(|| sleep(ms(50)).is_ok() && process_status("VmRSS") < before + TASKS * 8);
    });
}

#[test]
fn when_stacks_run_out_the_join_says_so_and_the_rest_runs_on() {
    let stderr = alone(|| {
        let processor = TaskProcessor::builder().workers(1).stack_size(64 << 20).build().unwrap();
        processor.run(|| {
            let (go, ticks) = (Arc::new(Event::new()), Count::default());
            let ticked = ticks.clone();
            let ticker = fibrant::spawn_async(async move {
                loop {
                    ticked.bump();
                    fibrant::sleep_async(ms(1)).await;
                }
            });
            settle();
            limit_resource(libc::RLIMIT_AS as _, (process_status("VmSize") << 10) + (700 << 20));
            let spawn_one = |_| {
                // A destructor that waits holds on to the stack that was kept in reserve.
                let (go, slow) =
                    (Arc::clone(&go), OnDrop::new(|| fibrant::shield(|| sleep(ms(1))).unwrap()));
                spawn(move || go.wait().map(|()| drop(slow)))
            };
            let tasks: Vec<_> = (0..30).map(spawn_one).collect();
            drop(Builder::new().name("unwatched").spawn(|| ()));
            until(|| tasks[29].is_finished());
            let seen = ticks.get();
            until(|| ticks.get() > seen + 3);
            go.set();

            let errors: Vec<_> =
                task::join_all(tasks).into_iter().filter_map(Result::err).collect();
            assert!((10..30).contains(&errors.len()), "{errors:?}");
            assert!(
                errors.iter().all(|e| e.is_out_of_stacks() && e.to_string().contains("ulimit -v"))
            );
            assert_eq!(fibrant::Handle::current().tasks_out_of_stacks(), errors.len() as u64 + 1);
            assert!(!ticker.is_finished());
            spawn(|| sleep(ms(1))).join().unwrap().unwrap();
        });
    });
    assert!(stderr.contains("'unwatched'") && stderr.contains("got no stack"), "{stderr}");
}

/// The sanitizer's leak check, at the exit, has to find what each of these stacks owns.
#[test]
fn the_process_can_exit_while_tasks_wait_unwind_and_run() {
    alone(|| {
        let (processor, arrived) = (processor(1), Count::default());
        let stay = |wait: fn()| {
            let arrived = arrived.clone();
            move || {
                let _owned = black_box(vec![1u8; 100]);
                arrived.bump();
                wait();
            }
        };
        let (waits, unwinds) = (stay(|| _ = sleep(FOREVER)), stay(|| _ = sleep(FOREVER)));
        processor.spawn(waits);
        processor.spawn(|| {
            let _wait = OnDrop::new(unwinds);
            panic_with("planned")
        });
        until(|| arrived.get() == 2);
        processor.spawn(stay(|| std::thread::sleep(FOREVER)));
        until(|| arrived.get() == 3);
        std::mem::forget(processor);
    });
}

#[test]
fn what_fits_on_a_thread_fits_in_a_task_and_what_fits_in_main_fits_in_run() {
    alone(|| {
        fibrant::run(|| {
            use_stack::<{ 7 << 19 }>();
            spawn(use_stack::<{ 7 << 17 }>).join().unwrap();
            fibrant::spawn_async(async { use_stack::<{ 7 << 17 }>() }).join().unwrap();
        });
        fibrant::testing::run(0, use_stack::<{ 7 << 19 }>);
    });
}

/// Holds the rest of a chain, and notes how far down the stack it is dropped.
struct Link<R>(Option<R>, std::sync::mpsc::Sender<usize>);

impl<R> Drop for Link<R> {
    fn drop(&mut self) {
        self.1.send(black_box(&raw const *black_box(&mut 0u8)).addr()).unwrap();
    }
}

/// The stack that each level takes as a chain of `$holder`s is dropped.
macro_rules! bytes_per_level {
    ($holder:ident, |$link:ident| $hold:expr) => {{
        struct Chain(#[expect(dead_code, reason = "it is only dropped")] Link<$holder<Chain>>);
        let (tx, depths) = std::sync::mpsc::channel();
        let wrap = |$link, _| Chain(Link(Some($hold), tx.clone()));
        drop((0..10).fold(Chain(Link(None, tx.clone())), wrap));
        let depths: Vec<usize> = depths.try_iter().collect();
        (depths[1] - depths[9]) / 8
    }};
}

#[test]
fn nested_channels_and_handles_are_dropped_in_no_more_stack_than_stds_or_tokios() {
    use fibrant::JoinHandle as Ours;
    use fibrant::sync::channel::Receiver as Channel;
    use fibrant::sync::oneshot::Receiver as Oneshot;
    use std::sync::mpsc::Receiver as StdChannel;
    use tokio::sync::mpsc::UnboundedReceiver as TokioChannel;
    use tokio::sync::oneshot::Receiver as TokioOneshot;
    use tokio::task::JoinHandle as TokioTask;
    macro_rules! sent {
        ($make:expr, $link:ident) => {{
            let (tx, rx) = $make;
            assert!(tx.send($link).is_ok());
            rx
        }};
    }
    macro_rules! ended {
        ($handle:expr) => {{
            let handle = $handle;
            until(|| handle.is_finished());
            handle
        }};
    }
    limited(|| {
        let tokio = tokio::runtime::Runtime::new().unwrap();
        let ours = [
            bytes_per_level!(Channel, |link| sent!(fibrant::sync::channel::unbounded(), link)),
            bytes_per_level!(Oneshot, |link| sent!(fibrant::sync::oneshot::channel(), link)),
            bytes_per_level!(Ours, |link| ended!(spawn(|| link))),
        ];
        let std_channel =
            bytes_per_level!(StdChannel, |link| sent!(std::sync::mpsc::channel(), link));
        let theirs = [
            std_channel.max(bytes_per_level!(TokioChannel, |link| sent!(
                tokio::sync::mpsc::unbounded_channel(),
                link
            ))),
            std_channel.max(bytes_per_level!(TokioOneshot, |link| sent!(
                tokio::sync::oneshot::channel(),
                link
            ))),
            bytes_per_level!(TokioTask, |link| ended!(tokio.spawn(async { link }))),
        ];
        assert!(
            ours.iter().zip(theirs).all(|(&ours, theirs)| ours <= theirs),
            "{ours:?} {theirs:?}"
        );
    });
}

#[test]
fn thousands_of_nested_channels_and_handles_can_be_dropped_in_a_task() {
    struct Channels(#[expect(dead_code)] Option<fibrant::sync::channel::Receiver<Channels>>);
    struct Handles(#[expect(dead_code)] Option<fibrant::JoinHandle<Handles>>);
    alone(|| {
        let chains = || {
            drop((0..2000).fold(Channels(None), |rest, _| {
                let (tx, rx) = fibrant::sync::channel::unbounded();
                Channels(tx.send(rest).ok().map(|()| rx))
            }));
            drop((0..2000).fold(Handles(None), |rest, _| {
                let task = spawn(|| rest);
                Handles(task.wait().ok().map(|()| task))
            }));
        };
        on(1, move || spawn(chains).join().unwrap());
    });
}
