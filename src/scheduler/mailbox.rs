//! How other threads ask a worker to wake a task that is pinned to it: a lock-free stack.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::{iter, ptr};

use super::{Header, TaskPtr};
use crate::support::atomic::AtomicPtr;

#[derive(Default)]
pub(super) struct Mailbox(AtomicPtr<Header>);

impl Mailbox {
    /// The caller has set the task's `MAILED` bit.
    pub(super) fn post(&self, task: TaskPtr) {
        // Guessing that it is empty saves fetching the cache line twice.
        let mut head = ptr::null_mut();
        loop {
            // Relaxed: the exchange publishes it.
            task.mail_next.store(head, Relaxed);
            // SeqCst: the sender goes on to check whether the worker sleeps, and the worker
            // checks the mailbox after saying that it does. One must see the other.
            match self.0.compare_exchange_weak(head, task.as_raw(), SeqCst, Relaxed) {
                Ok(_) => return,
                Err(newer) => head = newer,
            }
        }
    }

    #[inline]
    pub(super) fn has_mail(&self) -> bool {
        // SeqCst: see `post`.
        !self.0.load(SeqCst).is_null()
    }

    /// Empties the mailbox, oldest first. Each task must be received before the next is asked for.
    pub(super) fn take(&self) -> impl Iterator<Item = TaskPtr> {
        // Acquire: pairs with `post`. The links are then ours (record rule 5).
        let mut newest = self.0.swap(ptr::null_mut(), Acquire);
        let mut oldest = ptr::null_mut();
        while let Some(task) = unlink(&mut newest) {
            task.mail_next.store(oldest, Relaxed);
            oldest = task.as_raw();
        }
        iter::from_fn(move || unlink(&mut oldest))
    }
}

fn unlink(head: &mut *mut Header) -> Option<TaskPtr> {
    // SAFETY: a record stays while it is `MAILED`.
    let task = (!head.is_null()).then(|| unsafe { TaskPtr::from_raw(*head) })?;
    *head = task.mail_next.load(Relaxed);
    Some(task)
}
