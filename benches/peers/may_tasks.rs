//! The workloads on may. It has no bounded channel, so it sits out those that need back-pressure,
//! and a stack for every spawned task, so it sits out skynet.

use std::sync::Arc;

use may::coroutine::{JoinHandle, yield_now};
use may::sync::mpsc::{Receiver, Sender, channel};
use may::sync::{Mutex, MutexGuard};

use crate::harness::work;
use crate::sizes::*;

crate::closure_tasks::shared_workloads!();

pub fn spawn<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    // SAFETY: the workloads use no thread-locals, and little stack.
    unsafe { may::coroutine::spawn(f) }
}

fn lock(mutex: &Mutex<u64>) -> MutexGuard<'_, u64> {
    mutex.lock().unwrap()
}

/// Ping-pong never has more than one message in it.
fn slot() -> (Sender<u64>, Receiver<u64>) {
    channel()
}

fn recv(rx: &Receiver<u64>) -> u64 {
    rx.recv().unwrap()
}

fn recv_in_time(rx: &Receiver<u64>) -> u64 {
    rx.recv_timeout(TIMEOUT).unwrap()
}
