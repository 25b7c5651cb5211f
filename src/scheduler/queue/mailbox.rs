//! How other threads ask a worker to wake a task that is pinned to it: a lock-free stack.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::{iter, ptr};

use crate::scheduler::task::{Header, Mail};
use crate::support::atomic::AtomicPtr;

#[derive(Default)]
pub(crate) struct Mailbox(AtomicPtr<Header>);

impl Mailbox {
    pub(crate) fn push(&self, mail: Mail) {
        // Guessing that it is empty saves fetching the cache line twice.
        let mut head = ptr::null_mut();
        loop {
            // Relaxed: the exchange publishes it.
            mail.link().store(head, Relaxed);
            // SeqCst: the sender goes on to check whether the worker sleeps, and the worker
            // checks the mailbox after saying that it does. One must see the other.
            match self.0.compare_exchange_weak(head, mail.as_raw(), SeqCst, Relaxed) {
                Ok(_) => return,
                Err(newer) => head = newer,
            }
        }
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        // SeqCst: see `push`.
        !self.0.load(SeqCst).is_null()
    }

    /// Empties the mailbox, oldest first.
    pub(crate) fn take(&self) -> impl Iterator<Item = Mail> {
        let unlink = |head: &mut *mut Header| {
            // SAFETY: `push` consumed the mail, and the swap below has made the chain ours.
            let mail = (!head.is_null()).then(|| unsafe { Mail::from_raw(*head) })?;
            *head = mail.link().load(Relaxed);
            Some(mail)
        };
        // Acquire: pairs with `push`.
        let (mut newest, mut oldest) = (self.0.swap(ptr::null_mut(), Acquire), ptr::null_mut());
        while let Some(mail) = unlink(&mut newest) {
            mail.link().store(oldest, Relaxed);
            oldest = mail.as_raw();
        }
        iter::from_fn(move || unlink(&mut oldest))
    }
}
