//! A set of threads whose end can be awaited without blocking.

#![forbid(unsafe_code)]

use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::{io, mem, thread};

use super::{ShrinkingMap, contain_panic, lock};

#[derive(Clone, Default)]
pub(crate) struct ThreadSet(Arc<Mutex<Members>>);

#[derive(Default)]
struct Members {
    running: ShrinkingMap<thread::ThreadId, thread::JoinHandle<()>>,
    /// A thread keeps its stack until it is joined, so each one that leaves joins the one before.
    last_to_leave: Option<thread::JoinHandle<()>>,
    on_empty: Option<Waker>,
}

impl ThreadSet {
    pub(crate) fn spawn(&self, name: String, f: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let set = self.clone();
        let mut members = lock(&self.0);
        let handle = thread::Builder::new()
            .name(name)
            .spawn(move || {
                contain_panic(f);
                set.leave();
            })
            .map_err(|e| io::Error::new(e.kind(), format!("cannot start a thread: {e}")))?;
        members.running.insert(handle.thread().id(), handle);
        Ok(())
    }

    fn leave(&self) {
        let mut members = lock(&self.0);
        let own = members.running.remove_entry(&thread::current().id()).map(|(_, handle)| handle);
        let previous = mem::replace(&mut members.last_to_leave, own);
        let waker = if members.running.is_empty() { members.on_empty.take() } else { None };
        drop(members);
        join(previous);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Ready when every thread has ended. Blocks only for their thread-local destructors.
    pub(crate) fn poll_join(&self, waker: &Waker) -> Poll<()> {
        let mut members = lock(&self.0);
        if !members.running.is_empty() {
            members.on_empty = Some(waker.clone());
            return Poll::Pending;
        }
        let last = members.last_to_leave.take();
        drop(members);
        join(last);
        Poll::Ready(())
    }
}

fn join(thread: Option<thread::JoinHandle<()>>) {
    // The thread's panics were contained.
    let _ = thread.map(thread::JoinHandle::join);
}
