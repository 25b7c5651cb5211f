//! The receiving end of a channel.

use std::iter::{self, FusedIterator};
use std::mem;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::shared::{
    Locked, OFFERERS, SENDERS, Shared, State, channel_end, hand_out_room, notify_receiver,
};
use super::{RecvError, TryRecvError};
use crate::support::Shrink;
use crate::wait::{
    Caller, Effect, Limit, Object, WaitError, WaitKind, WaitReason, WaitStrategy, Waiter,
    WakeupSource, block_as, fresh_now, pend, pend_then, switch_point,
};

static WAIT: WaitKind = WaitKind::new("message on channel", Object::Address);

/// How often a receiver is woken in vain before it has a message earmarked.
const PATIENCE: u8 = 4;

/// Receives from a channel. It can be cloned and shared.
pub struct Receiver<T>(pub(super) Arc<Shared<T>>);

channel_end!(Receiver, receivers);

impl<T> Receiver<T> {
    /// Waits for a message.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If the channel is closed and empty, or the caller is interrupted first. No message is lost.
    #[inline]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.recv_within(Limit::AMBIENT)
    }

    /// Like [`recv`](Self::recv), for at most `timeout`. With zero it still tries once.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvError> {
        self.recv_within(Limit::until(fresh_now().plus(timeout)))
    }

    #[inline(always)]
    fn recv_within(&self, limit: Limit) -> Result<T, RecvError> {
        let caller = Caller::enter(Effect::Takes)?;
        let empty = match take(self.0.list.lock(), &mut false) {
            Ok(message) => return Ok(message),
            Err(empty) => empty,
        };
        block_as(caller, FoundEmpty(Some(empty), Recv::new(&self.0)), limit)?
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
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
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
        let more = state.messages.len().min(state.available()).min(limit - 1);
        into.extend(state.messages.drain(..more));
        state.shrink_buffer();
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
        /// Keeps the drop's own frame small, since the messages may hold receivers in their turn.
        fn unreceived<T>(last: &Receiver<T>) -> Vec<T> {
            let messages = mem::take(&mut last.0.list.lock().messages);
            messages.into()
        }
        if self.leave() {
            // Messages may own senders, or things that somebody waits for.
            let _messages = unreceived(self);
        }
    }
}

/// Takes the next message, or gives the lock back. If the caller is `lending` room to a
/// rendezvous, taking a message ends that.
#[inline(always)]
fn take<'a, T>(mut state: Locked<'a, T>, lending: &mut bool) -> Result<T, Locked<'a, T>> {
    if state.earmarked != 0 && state.available() == 0 {
        return Err(state);
    }
    if let Some(message) = state.messages.pop_front() {
        state.shrink_buffer();
        state.limit -= usize::from(mem::take(lending));
        hand_out_room(state);
        return Ok(message);
    }
    if state.offers.is_empty() { Err(state) } else { Ok(take_offer(state, lending)) }
}

#[inline(never)]
fn take_offer<T>(mut state: Locked<'_, T>, lending: &mut bool) -> T {
    let (number, message) = state.offers.pop_front().expect("the caller has seen one");
    state.offers.shrink_if_sparse(0);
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
    /// How often it has been notified.
    wake_ups: u8,
    /// It counts in `earmarked`.
    has_earmark: bool,
}

impl<'a, T> Recv<'a, T> {
    #[inline]
    fn new(channel: &'a Shared<T>) -> Self {
        Self { channel, lending: false, wake_ups: 0, has_earmark: false }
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
        empty.enqueue_at(waiter, (self.wake_ups >= PATIENCE).into(), self.wake_ups > 0);
        if self.channel.capacity == 0 && !mem::replace(&mut self.lending, true) {
            empty.limit += 1;
            hand_out_room(empty);
        } else if mem::take(&mut empty.sender_on_its_way) {
            hand_out_room(empty);
        }
        Poll::Pending
    }

    /// Locks the channel, and makes the message that was earmarked for it available.
    #[inline(always)]
    fn lock(&mut self) -> Locked<'a, T> {
        let mut state = self.channel.list.lock();
        if mem::take(&mut self.has_earmark) {
            // Closing, and a dropped future that passes its notification on, earmark nothing.
            state.earmarked = state.earmarked.saturating_sub(1);
        }
        state
    }

    #[cold]
    fn withdraw(&mut self) {
        let had_earmark = self.has_earmark;
        let mut state = self.lock();
        state.limit -= usize::from(self.lending);
        if had_earmark {
            notify_receiver(state);
        }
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

    #[inline(always)]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<Self::Output> {
        self.1.disable_wakeups(source)
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        self.1.reason()
    }
}

impl<'a, T> WaitStrategy<'a> for Recv<'a, T> {
    type Output = Result<T, RecvError>;

    #[inline(always)]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Self::Output> {
        match take(self.lock(), &mut self.lending) {
            Ok(message) => Poll::Ready(Ok(message)),
            Err(empty) => self.enqueue(empty, waiter),
        }
    }

    #[inline(always)]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<Self::Output> {
        if source == WakeupSource::Notified {
            self.has_earmark = self.wake_ups >= PATIENCE;
            self.wake_ups = self.wake_ups.saturating_add(1);
        }
        Poll::Pending
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WAIT.of(self.channel))
    }
}

impl<T> Drop for Recv<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.lending || self.has_earmark {
            self.withdraw();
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
