//! The receiving end of a channel.

use std::iter::{self, FusedIterator};
use std::mem;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::shared::{Locked, OFFERERS, SENDERS, Shared, State, channel_end, hand_out_room};
use super::{RecvError, TryRecvError};
use crate::scheduler::{Subject, Topic};
use crate::wait::exports::{WaitError, with_timeout};
use crate::wait::{Caller, Limit, WaitStrategy, Waiter, block_as, pend, pend_then, switch_point};

/// Receives from a channel. It can be cloned and shared.
pub struct Receiver<T>(pub(super) Arc<Shared<T>>);

channel_end!(Receiver, receivers);

impl<T> Receiver<T> {
    /// Waits for a message.
    ///
    /// # Errors
    /// If the channel is closed and empty, or the caller is interrupted first. No message is lost.
    #[inline]
    pub fn recv(&self) -> Result<T, RecvError> {
        let caller = Caller::enter(true, 1)?;
        let empty = match take(self.0.list.lock(), &mut false) {
            Ok(message) => return Ok(message),
            Err(empty) => empty,
        };
        block_as(caller, FoundEmpty(Some(empty), Recv::new(&self.0)), Limit::AMBIENT)?
    }

    /// [`recv`](Self::recv) under [`with_timeout`].
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvError> {
        with_timeout(timeout, || self.recv())
    }

    /// The twin of [`recv`](Self::recv). Dropping it loses no message.
    #[inline]
    pub fn recv_async(&self) -> impl Future<Output = Result<T, RecvError>> {
        pend(Recv::new(&self.0))
    }

    /// Takes a message if there is one now.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        switch_point();
        take(self.0.list.lock(), &mut false)
            .map_err(|state| if state.closed { TryRecvError::Closed } else { TryRecvError::Empty })
    }

    /// Waits for a message, and appends it and those that are queued behind it to `into`, at most
    /// `limit` in all. Gives their number.
    ///
    /// # Errors
    /// As for [`recv`](Self::recv).
    ///
    /// # Panics
    /// If `limit` is zero.
    #[track_caller]
    pub fn recv_many(&self, into: &mut Vec<T>, limit: usize) -> Result<usize, RecvError> {
        check_limit(limit);
        Ok(self.complete_batch(self.recv()?, into, limit))
    }

    /// The twin of [`recv_many`](Self::recv_many). Dropping it loses no message.
    #[track_caller]
    pub fn recv_many_async(
        &self,
        into: &mut Vec<T>,
        limit: usize,
    ) -> impl Future<Output = Result<usize, RecvError>> {
        check_limit(limit);
        pend_then(Recv::new(&self.0), move |_, first| Ok(self.complete_batch(first?, into, limit)))
    }

    fn complete_batch(&self, first: T, into: &mut Vec<T>, limit: usize) -> usize {
        into.push(first);
        let mut state = self.0.list.lock();
        let more = state.messages.len().min(limit - 1);
        into.extend(state.messages.drain(..more));
        state.lane(SENDERS).notify_while(State::hand_to);
        1 + more
    }

    /// Receives until the channel is closed and empty. An interruption comes as one last `Err`,
    /// so that it cannot be mistaken for the end.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(Some(self))
    }

    /// The messages that can be had without waiting.
    pub fn try_iter(&self) -> impl Iterator<Item = T> {
        iter::from_fn(|| self.try_recv().ok())
    }
}

#[track_caller]
fn check_limit(limit: usize) {
    assert!(limit > 0, "a batch needs a limit of at least one message");
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        if self.leave() {
            // Messages may own senders, or things that somebody waits for.
            let unreceived = mem::take(&mut self.0.list.lock().messages);
            drop(unreceived);
        }
    }
}

/// Takes the next message, or gives the lock back. If the caller is `lending` room to a
/// rendezvous, taking a message ends that.
#[inline(always)]
fn take<'a, T>(mut state: Locked<'a, T>, lending: &mut bool) -> Result<T, Locked<'a, T>> {
    if let Some(message) = state.messages.pop_front() {
        state.limit -= usize::from(mem::take(lending));
        hand_out_room(state);
        return Ok(message);
    }
    if state.offers.is_empty() { Err(state) } else { Ok(take_offer(state, lending)) }
}

#[inline(never)]
fn take_offer<T>(mut state: Locked<'_, T>, lending: &mut bool) -> T {
    let (number, message) = state.offers.pop_front().expect("the caller has seen one");
    state.limit -= usize::from(mem::take(lending));
    // A sender that has been interrupted has left the lane, and will find its offer gone.
    let offerers = state.lane(OFFERERS);
    if offerers.front_value() == Some(number) {
        offerers.notify_one();
    }
    message
}

struct Recv<'a, T> {
    channel: &'a Shared<T>,
    /// It counts in a rendezvous's `limit`.
    lending: bool,
}

impl<'a, T> Recv<'a, T> {
    #[inline]
    fn new(channel: &'a Shared<T>) -> Self {
        Self { channel, lending: false }
    }

    #[inline(always)]
    fn enqueue(
        &mut self,
        mut empty: Locked<'a, T>,
        waiter: &Waiter<'a>,
    ) -> Poll<Result<T, RecvError>> {
        if empty.closed {
            return Poll::Ready(Err(RecvError::Closed));
        }
        empty.enqueue(waiter);
        if self.channel.capacity == 0 && !mem::replace(&mut self.lending, true) {
            empty.limit += 1;
            hand_out_room(empty);
        }
        Poll::Pending
    }
}

/// A `Recv` that begins with the lock under which the channel was found empty.
struct FoundEmpty<'a, T>(Option<Locked<'a, T>>, Recv<'a, T>);

impl<'a, T> WaitStrategy<'a> for FoundEmpty<'a, T> {
    type Output = Result<T, RecvError>;

    #[inline(always)]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Self::Output> {
        match self.0.take() {
            Some(empty) => self.1.enqueue(empty, waiter),
            None => self.1.setup_wakeups(waiter),
        }
    }

    #[inline]
    fn subject(&self) -> Option<Subject> {
        self.1.subject()
    }
}

impl<'a, T> WaitStrategy<'a> for Recv<'a, T> {
    type Output = Result<T, RecvError>;

    #[inline(always)]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Self::Output> {
        match take(self.channel.list.lock(), &mut self.lending) {
            Ok(message) => Poll::Ready(Ok(message)),
            Err(empty) => self.enqueue(empty, waiter),
        }
    }

    #[inline]
    fn subject(&self) -> Option<Subject> {
        Some(Subject::new(Topic::Message, self.channel))
    }
}

impl<T> Drop for Recv<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.lending {
            self.channel.list.lock().limit -= 1;
        }
    }
}

/// See [`Receiver::iter`].
#[derive(Debug)]
pub struct Iter<'a, T>(Option<&'a Receiver<T>>);

/// Like [`Iter`], and owns its receiver.
#[derive(Debug)]
pub struct IntoIter<T>(Option<Receiver<T>>);

fn next_of<T, R: std::borrow::Borrow<Receiver<T>>>(
    receiver: &mut Option<R>,
) -> Option<Result<T, WaitError>> {
    let error = match receiver.as_ref()?.borrow().recv() {
        Ok(message) => return Some(Ok(message)),
        Err(error) => error,
    };
    *receiver = None;
    error.interruption().map(Err)
}

impl<T> Iterator for Iter<'_, T> {
    type Item = Result<T, WaitError>;

    fn next(&mut self) -> Option<Self::Item> {
        next_of(&mut self.0)
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = Result<T, WaitError>;

    fn next(&mut self) -> Option<Self::Item> {
        next_of(&mut self.0)
    }
}

impl<T> FusedIterator for Iter<'_, T> {}
impl<T> FusedIterator for IntoIter<T> {}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = Result<T, WaitError>;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = Result<T, WaitError>;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(Some(self))
    }
}
