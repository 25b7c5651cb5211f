//! A channel for one value: userver's `Promise` and `Future`.
//!
//! ```
//! use fibrant::sync::oneshot;
//!
//! let (tx, rx) = oneshot::channel();
//! fibrant::spawn(|| tx.send("done"));
//! assert_eq!(rx.recv(), Ok("done"));
//! ```

#![forbid(unsafe_code)]

use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use triomphe::{Arc, UniqueArc};

#[doc(no_inline)]
pub use super::channel::{RecvError, TryRecvError};
use crate::wait::{
    Caller, Effect, Limit, Object, WaitError, WaitKind, WaitList, WaitListGuard, WaitReason,
    WaitStrategy, Waiter, block_as, pend_then, poll_step, switch_point,
};

static WAIT: WaitKind = WaitKind::new("oneshot", Object::Address);

/// A sender and its receiver.
#[inline]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(WaitList::new(State { value: None, closed: false, waker: None }));
    (
        Sender { shared: Shared(Some(Arc::clone(&shared))), used: false },
        Receiver { shared: Shared(Some(shared)), used: AtomicBool::new(false) },
    )
}

/// One end's share of the state. The end that goes last frees it without an atomic operation.
struct Shared<T>(Option<Arc<WaitList<State<T>>>>);

impl<T> Deref for Shared<T> {
    type Target = WaitList<State<T>>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("it is taken only by the drop")
    }
}

impl<T> Drop for Shared<T> {
    #[inline(always)]
    fn drop(&mut self) {
        drop(self.0.take().map(Arc::try_unique).map(|last| last.map(UniqueArc::into_inner)));
    }
}

struct State<T> {
    value: Option<T>,
    /// Either end has done its part or has gone.
    closed: bool,
    /// Of the receiver as a future. It is `Unpin`, and so cannot hold a place in the list.
    waker: Option<Waker>,
}

impl<T> State<T> {
    fn take(&mut self) -> Poll<Result<T, RecvError>> {
        if self.closed {
            Poll::Ready(self.value.take().ok_or(RecvError::Closed))
        } else {
            Poll::Pending
        }
    }
}

#[inline]
fn close<T>(mut state: WaitListGuard<'_, State<T>>) {
    state.closed = true;
    let waker = state.waker.take();
    state.notify_all();
    waker.into_iter().for_each(Waker::wake);
}

/// Sends the value. If it is dropped instead, the receiver gets [`RecvError::Closed`].
pub struct Sender<T> {
    shared: Shared<T>,
    /// Spares the drop after a send from locking again.
    used: bool,
}

impl<T> Sender<T> {
    /// Sends `value` without waiting, or gives it back if the receiver has gone.
    #[inline]
    pub fn send(mut self, value: T) -> Result<(), T> {
        switch_point();
        self.used = true;
        let mut state = self.shared.lock();
        if state.closed {
            return Err(value);
        }
        state.value = Some(value);
        close(state);
        Ok(())
    }

    /// Whether the receiver has gone.
    pub fn is_closed(&self) -> bool {
        switch_point();
        self.shared.lock().closed
    }

    /// Waits until the receiver has gone, so that work for it can be given up.
    ///
    /// It [collects](crate#interruption), so even an interrupted caller gets what is already done.
    ///
    /// # Errors
    /// If the caller is interrupted first.
    pub fn closed(&self) -> Result<(), WaitError> {
        block_as(Caller::enter_uninterruptibly(), Closing(&self.shared), Limit::AMBIENT).map(drop)
    }

    /// The twin of [`closed`](Self::closed). Dropping it loses nothing.
    pub fn closed_async(&self) -> impl Future<Output = ()> {
        pend_then(Closing(&self.shared), |_, _| ())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if !self.used {
            close(self.shared.lock());
        }
    }
}

/// Receives the value. It is also a future of it, under any executor.
pub struct Receiver<T> {
    shared: Shared<T>,
    /// It has seen the sender's end, so its drop has nothing to do. Relaxed: read only in that.
    used: AtomicBool,
}

impl<T> Receiver<T> {
    /// Waits for the value.
    ///
    /// It [collects](crate#interruption), so even an interrupted caller gets what is already done.
    ///
    /// # Errors
    /// If the sender has gone without sending, or the value has been taken. Also if the caller is
    /// interrupted first; the value can then still be received.
    #[inline]
    pub fn recv(&self) -> Result<T, RecvError> {
        let entered = Caller::enter(Effect::Takes);
        let Poll::Ready(result) = self.shared.lock().take() else {
            return self.recv_slowly(entered?);
        };
        self.note(result)
    }

    #[inline(never)]
    fn recv_slowly(&self, caller: Caller) -> Result<T, RecvError> {
        self.note(block_as(caller, Closing(&self.shared), Limit::AMBIENT)?)
    }

    /// The twin of [`recv`](Self::recv). Dropping it loses nothing.
    pub fn recv_async(&self) -> impl Future<Output = Result<T, RecvError>> {
        pend_then(Closing(&self.shared), |_, result| self.note(result))
    }

    /// Takes the value if it is there.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        switch_point();
        match self.shared.lock().take() {
            Poll::Ready(result) => result.map_err(|_| TryRecvError::Closed),
            Poll::Pending => Err(TryRecvError::Empty),
        }
    }

    fn note<R>(&self, result: R) -> R {
        self.used.store(true, Relaxed);
        result
    }
}

impl<T> Future for Receiver<T> {
    type Output = Result<T, RecvError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let take = |shared: &mut &WaitList<State<T>>, cx: &mut Context<'_>| {
            let mut state = shared.lock();
            let poll = state.take();
            let _stale = poll.is_pending().then(|| state.waker.replace(cx.waker().clone()));
            drop(state);
            poll
        };
        let poll = poll_step(cx, true, &mut &*self.shared, take, |shared| Some(WAIT.of(*shared)));
        poll.map(|result| self.note(result))
    }
}

impl<T> Drop for Receiver<T> {
    #[inline]
    fn drop(&mut self) {
        /// Keeps the drop's own frame small, since the value may hold a receiver in its turn.
        #[inline]
        fn unreceived<T>(receiver: &Receiver<T>) -> Option<T> {
            let mut state = receiver.shared.lock();
            // Both are dropped outside the lock.
            let (_waker, value) = (state.waker.take(), state.value.take());
            close(state);
            value
        }
        if !*self.used.get_mut() {
            let _value = unreceived(self);
        }
    }
}

/// Waits until the other end has done its part, and takes the value if there is one. The sender
/// can use it too, since a value is there only once it has gone.
struct Closing<'a, T>(&'a WaitList<State<T>>);

impl<'a, T> WaitStrategy<'a> for Closing<'a, T> {
    type Output = Result<T, RecvError>;

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Self::Output> {
        let mut state = self.0.lock();
        let poll = state.take();
        if poll.is_pending() {
            state.enqueue(waiter);
        }
        poll
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WAIT.of(self.0))
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}
