//! A processor's threads, as loom's.

use std::io;
use std::sync::Mutex;
use std::task::{Poll, Waker};

use super::lock;

#[derive(Default)]
pub(crate) struct ThreadSet(Mutex<Vec<loom::thread::JoinHandle<()>>>);

impl ThreadSet {
    pub(crate) fn spawn(&self, _: String, f: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let thread = crate::models::thread(f);
        lock(&self.0).push(thread);
        Ok(())
    }

    pub(crate) fn poll_join(&self, _: &Waker) -> Poll<()> {
        let threads = std::mem::take(&mut *lock(&self.0));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        Poll::Ready(())
    }
}
