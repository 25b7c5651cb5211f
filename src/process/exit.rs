//! Ending the process from a task.

#![forbid(unsafe_code)]

use std::process;
use std::thread::{self, JoinHandle};

use crate::task::worker_index;
use crate::wait::forbid_waits;

/// Ends the process, like [`std::process::exit`]. Use this one in a task.
///
/// std's drops the calling thread's thread-locals, and a worker's other tasks may be in the middle
/// of using those. If one of the destructors waited, these tasks would run on with freed values.
/// With this one, no other task runs on the worker, and its thread-locals are left alone, as those
/// of all other threads are.
///
/// ```
/// fibrant::run(|| fibrant::process::exit(0));
/// ```
pub fn exit(code: i32) -> ! {
    if worker_index().is_none() {
        process::exit(code);
    }
    let _ = thread::Builder::new().spawn(move || process::exit(code)).map(JoinHandle::join);
    // No thread could be had. The destructors then do run here, but cannot switch.
    forbid_waits(|| process::exit(code))
}
