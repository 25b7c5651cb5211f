//! A set of threads whose end can be awaited without blocking.

#![forbid(unsafe_code)]

use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::{io, mem, thread};

use super::{contain_panic, lock};

#[derive(Clone, Default)]
pub(crate) struct ThreadSet(Arc<Mutex<Members>>);

#[derive(Default)]
struct Members {
    running: usize,
    handles: Vec<thread::JoinHandle<()>>,
    on_empty: Option<Waker>,
}

impl ThreadSet {
    pub(crate) fn spawn(&self, name: String, f: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let set = self.clone();
        let mut members = lock(&self.0);
        members.handles.retain(|handle| !handle.is_finished());
        let handle = thread::Builder::new()
            .name(name)
            .spawn(move || {
                contain_panic(f);
                set.leave();
            })
            .map_err(|e| io::Error::new(e.kind(), format!("cannot start a thread: {e}")))?;
        members.handles.push(handle);
        members.running += 1;
        Ok(())
    }

    fn leave(&self) {
        let mut members = lock(&self.0);
        members.running -= 1;
        if members.running == 0
            && let Some(waker) = members.on_empty.take()
        {
            drop(members);
            waker.wake();
        }
    }

    /// Ready when every thread has ended. Blocks only for their thread-local destructors.
    pub(crate) fn poll_join(&self, waker: &Waker) -> Poll<()> {
        let mut members = lock(&self.0);
        if members.running > 0 {
            members.on_empty = Some(waker.clone());
            return Poll::Pending;
        }
        let handles = mem::take(&mut members.handles);
        drop(members);
        for handle in handles {
            // The thread's panics were contained.
            let _ = handle.join();
        }
        Poll::Ready(())
    }
}
