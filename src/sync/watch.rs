//! A value whose latest version any number of receivers can read and wait for.
//!
//! Receivers read snapshots, so a send never waits, and a snapshot may be held across a wait.
//!
//! ```
//! use fibrant::sync::watch;
//!
//! let (tx, mut rx) = watch::channel("starting");
//! fibrant::spawn(move || tx.send("ready"));
//! assert_eq!(*rx.wait_for(|phase| *phase == "ready").unwrap(), "ready");
//! ```

#![forbid(unsafe_code)]

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::{fmt, mem};

#[doc(no_inline)]
pub use super::channel::{RecvError, SendError};
use super::publisher::{Published, Publisher};
use crate::wait::{
    Caller, Effect, Limit, Object, WaitKind, WaitList, WaitReason, WaitStrategy, Waiter, block,
    pend, poll_budget, switch_point,
};

static WAIT: WaitKind = WaitKind::new("watch", Object::Address);

/// A sender, and a receiver that has seen `initial`.
pub fn channel<T>(initial: T) -> (Sender<T>, Receiver<T>) {
    let state = State { value: Arc::new(initial), version: 0, senders: 0, receivers: 0 };
    let sender = Sender(Publisher::new(state));
    let receiver = sender.subscribe();
    (sender, receiver)
}

struct State<T> {
    value: Arc<T>,
    version: u64,
    senders: usize,
    receivers: usize,
}

impl<T> Published for State<T> {
    fn senders(&mut self) -> &mut usize {
        &mut self.senders
    }
}

/// Replaces the value. It can be cloned and shared.
pub struct Sender<T>(Publisher<State<T>>);

impl<T> Sender<T> {
    /// Replaces the value, and wakes the receivers. It does not wait.
    ///
    /// # Errors
    /// If there is no receiver. The value is then left as it was.
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        switch_point();
        self.replace(value, false).map_err(SendError::Closed)
    }

    /// Like [`send`](Self::send), but also stores the value if there is no receiver yet.
    pub fn store(&self, value: T) {
        switch_point();
        let _ = self.replace(value, true);
    }

    fn replace(&self, value: T, even_unheard: bool) -> Result<(), T> {
        let mut state = self.0.lock();
        if state.receivers == 0 && !even_unheard {
            return Err(value);
        }
        state.version += 1;
        // The old value is dropped outside the lock. Its memory is reused if no snapshot has it.
        let _old = match Arc::get_mut(&mut state.value) {
            Some(unshared) => Ok(mem::replace(unshared, value)),
            None => Err(mem::replace(&mut state.value, Arc::new(value))),
        };
        state.notify_all();
        Ok(())
    }

    /// A snapshot of the value.
    pub fn borrow(&self) -> Arc<T> {
        switch_point();
        Arc::clone(&self.0.lock().value)
    }

    /// A new receiver, which has seen the present value.
    pub fn subscribe(&self) -> Receiver<T> {
        switch_point();
        let mut state = self.0.lock();
        state.receivers += 1;
        Receiver { shared: Arc::clone(&self.0), seen: state.version }
    }

    /// How many receivers there are.
    pub fn receiver_count(&self) -> usize {
        switch_point();
        self.0.lock().receivers
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Reads the value, and remembers which version it has seen. A clone has seen the same.
pub struct Receiver<T> {
    shared: Arc<WaitList<State<T>>>,
    seen: u64,
}

impl<T> Receiver<T> {
    /// A snapshot of the value. It does not count as seen.
    pub fn borrow(&self) -> Arc<T> {
        switch_point();
        Arc::clone(&self.shared.lock().value)
    }

    /// A snapshot of the value, which now counts as seen.
    pub fn borrow_and_update(&mut self) -> Arc<T> {
        switch_point();
        let state = self.shared.lock();
        self.seen = state.version;
        Arc::clone(&state.value)
    }

    /// Whether there is a version that it has not seen.
    pub fn has_changed(&self) -> bool {
        switch_point();
        self.shared.lock().version != self.seen
    }

    /// Waits for a version that it has not seen, which then counts as seen.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If there is none and all senders have gone, or if the caller is interrupted first.
    pub fn changed(&mut self) -> Result<(), RecvError> {
        block(Change { shared: &self.shared, seen: &mut self.seen }, Limit::AMBIENT)?
    }

    /// The twin of [`changed`](Self::changed). Dropping it marks nothing as seen.
    pub fn changed_async(&mut self) -> impl Future<Output = Result<(), RecvError>> {
        pend(Change { shared: &self.shared, seen: &mut self.seen })
    }

    /// Waits for a value that `accept` agrees to, beginning with the present one. It fails as
    /// [`changed`](Self::changed) does.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn wait_for(&mut self, mut accept: impl FnMut(&T) -> bool) -> Result<Arc<T>, RecvError> {
        Caller::enter(Effect::Takes)?;
        loop {
            if let Some(value) = Some(self.borrow_and_update()).filter(|value| accept(value)) {
                return Ok(value);
            }
            self.changed()?;
        }
    }

    /// The twin of [`wait_for`](Self::wait_for). If it is dropped, the values that it has turned
    /// down count as seen.
    pub async fn wait_for_async(
        &mut self,
        mut accept: impl FnMut(&T) -> bool,
    ) -> Result<Arc<T>, RecvError> {
        poll_fn(poll_budget).await;
        loop {
            if let Some(value) = Some(self.borrow_and_update()).filter(|value| accept(value)) {
                return Ok(value);
            }
            self.changed_async().await?;
        }
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        self.shared.lock().receivers += 1;
        Self { shared: Arc::clone(&self.shared), seen: self.seen }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.shared.lock().receivers -= 1;
    }
}

struct Change<'a, T> {
    shared: &'a WaitList<State<T>>,
    seen: &'a mut u64,
}

impl<'a, T> WaitStrategy<'a> for Change<'a, T> {
    type Output = Result<(), RecvError>;

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Self::Output> {
        let mut state = self.shared.lock();
        if mem::replace(self.seen, state.version) != state.version {
            return Poll::Ready(Ok(()));
        }
        if state.senders == 0 {
            return Poll::Ready(Err(RecvError::Closed));
        }
        state.enqueue(waiter);
        Poll::Pending
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WAIT.of(self.shared))
    }
}

impl<T: fmt::Debug> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.borrow()).finish()
    }
}

impl<T: fmt::Debug> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receiver").field(&self.borrow()).finish()
    }
}
