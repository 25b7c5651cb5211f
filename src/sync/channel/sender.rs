//! The sending end of a channel.

use std::sync::Arc;
use std::task::Poll;
use std::{fmt, mem};

use super::shared::{
    Locked, OFFERERS, SENDERS, Shared, State, UNBOUNDED, channel_end, deliver, hand_out_room,
    notify_receiver,
};
use super::{SendError, TrySendError};
use crate::support::Shrink;
use crate::wait::{
    Caller, Effect, Limit, Object, WaitError, WaitKind, WaitReason, WaitStrategy, Waiter,
    WakeupSource, block_as, deliver_without_waiting, pend_then, switch_point,
};

static WAIT: WaitKind = WaitKind::new("room in channel", Object::Address);

/// Sends on a channel. It can be cloned and shared.
///
/// On an unbounded channel no call waits, so all work inside a poll too.
pub struct Sender<T>(
    pub(super) Arc<Shared<T>>,
    /// A copy of the capacity. Reading the channel's own before taking its lock would fetch a
    /// contended cache line twice.
    pub(super) usize,
);

channel_end!(Sender, senders, 1);

impl<T> Sender<T> {
    /// Waits for room, and sends `message`.
    ///
    /// It [delivers](crate#interruption), so an interrupted caller fails only if it has to wait.
    ///
    /// # Errors
    /// If the channel is closed, or the caller is interrupted first. The message is then not
    /// sent, and comes back in the error.
    #[inline(always)]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        if let Err(error) = self.enter() {
            return Err(SendError::Interrupted(message, error));
        }
        let state = self.0.list.lock();
        if !state.closed && state.has_room() && self.1 != 0 {
            deliver(state, message);
            return Ok(());
        }
        drop(state);
        self.send_slowly(message)
    }

    #[inline(always)]
    fn enter(&self) -> Result<(), WaitError> {
        match self.1 {
            UNBOUNDED => deliver_without_waiting(),
            _ => Caller::enter(Effect::Delivers).map(drop),
        }
    }

    #[inline(never)]
    fn send_slowly(&self, message: T) -> Result<(), SendError<T>> {
        // An unbounded channel comes here only once it is closed.
        if self.1 == UNBOUNDED {
            return Err(SendError::Closed(message));
        }
        let mut send = Send::new(&self.0, Some(message), true);
        match block_as(Caller::current(), &mut send, Limit::AMBIENT) {
            Ok(progress) => send.finish(progress),
            Err(error) => Err(SendError::Interrupted(send.take_message(), error)),
        }
    }

    /// The twin of [`send`](Self::send). Dropping it drops the message, unless a rendezvous has
    /// already taken it. Where that matters, use [`reserve_async`](Self::reserve_async).
    #[inline]
    pub fn send_async(&self, message: T) -> impl Future<Output = Result<(), SendError<T>>> {
        pend_then(Send::new(&self.0, Some(message), false), Send::finish)
    }

    /// Sends `message` if there is room now. On a rendezvous, that is if a receiver is waiting; if
    /// that one then gives up, the message is kept for the next.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        switch_point();
        let state = self.0.list.lock();
        if state.closed {
            return Err(TrySendError::Closed(message));
        }
        if !state.has_room() {
            return Err(TrySendError::Full(message));
        }
        deliver(state, message);
        Ok(())
    }

    /// Waits for room for one message, and sets it aside. On a rendezvous, that is waiting for a
    /// receiver; if that one then gives up, the message is kept for the next.
    ///
    /// It [delivers](crate#interruption), so an interrupted caller fails only if it has to wait.
    ///
    /// # Errors
    /// If the channel is closed, or the caller is interrupted first.
    pub fn reserve(&self) -> Result<Permit<'_, T>, SendError<()>> {
        let interrupted = |error| SendError::Interrupted((), error);
        self.enter().map_err(interrupted)?;
        match self.try_reserve() {
            Ok(permit) => Ok(permit),
            Err(TrySendError::Closed(())) => Err(SendError::Closed(())),
            Err(TrySendError::Full(())) => {
                let reservation = Send::new(&self.0, None, true);
                block_as(Caller::current(), reservation, Limit::AMBIENT)
                    .map_err(interrupted)?
                    .into_permit()
            }
        }
    }

    /// The twin of [`reserve`](Self::reserve). Dropping it loses nothing but its turn.
    pub fn reserve_async(&self) -> impl Future<Output = Result<Permit<'_, T>, SendError<()>>> {
        pend_then(Send::new(&self.0, None, false), |_, progress: Progress<'_, T>| {
            progress.into_permit()
        })
    }

    /// Sets room for one message aside, if there is any now.
    pub fn try_reserve(&self) -> Result<Permit<'_, T>, TrySendError<()>> {
        switch_point();
        let mut state = self.0.list.lock();
        if state.closed {
            return Err(TrySendError::Closed(()));
        }
        if state.reserve() { Ok(Permit(&self.0)) } else { Err(TrySendError::Full(())) }
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.leave();
    }
}

/// Room for one message. Dropping it gives the room back.
#[must_use = "the room is given back when the permit is dropped"]
pub struct Permit<'a, T>(&'a Shared<T>);

impl<'a, T> Permit<'a, T> {
    /// Sends `message` without waiting.
    ///
    /// # Errors
    /// If the channel has been closed meanwhile.
    pub fn send(self, message: T) -> Result<(), SendError<T>> {
        switch_point();
        let state = self.redeem();
        mem::forget(self);
        if state.closed {
            return Err(SendError::Closed(message));
        }
        deliver(state, message);
        Ok(())
    }

    fn redeem(&self) -> Locked<'a, T> {
        let mut state = self.0.list.lock();
        // Closing notifies senders without reserving for them. The count no longer matters then.
        state.reserved = state.reserved.saturating_sub(1);
        state
    }
}

impl<T> Drop for Permit<'_, T> {
    fn drop(&mut self) {
        hand_out_room(self.redeem());
    }
}

impl<T> fmt::Debug for Permit<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

/// The strategy of a send, or without a message, of a reservation.
struct Send<'a, T> {
    channel: &'a Shared<T>,
    message: Option<T>,
    /// The number of the offer that holds the message.
    offer: Option<u32>,
    /// The caller is a task or thread, and not a future.
    blocks: bool,
    /// On a rendezvous: it has waited behind the reservations that came before it.
    had_turn: bool,
}

enum Progress<'a, T> {
    Sent,
    Reserved(Permit<'a, T>),
    Closed,
}

impl<'a, T> Progress<'a, T> {
    fn into_permit(self) -> Result<Permit<'a, T>, SendError<()>> {
        match self {
            Self::Reserved(permit) if !permit.0.list.lock().closed => Ok(permit),
            _ => Err(SendError::Closed(())),
        }
    }
}

impl<'a, T> Send<'a, T> {
    #[inline]
    fn new(channel: &'a Shared<T>, message: Option<T>, blocks: bool) -> Self {
        Self { channel, message, offer: None, blocks, had_turn: false }
    }

    fn take_message(&mut self) -> T {
        self.message.take().expect("a send that is not done has its message")
    }

    #[inline]
    fn finish(&mut self, progress: Progress<'a, T>) -> Result<(), SendError<T>> {
        match progress {
            Progress::Sent => Ok(()),
            Progress::Reserved(permit) => permit.send(self.take_message()),
            Progress::Closed => Err(SendError::Closed(self.take_message())),
        }
    }

    #[inline(never)]
    fn enqueue(&mut self, state: Locked<'a, T>, waiter: &Waiter<'a>) {
        let mut state = state.lane(SENDERS);
        let offers = self.channel.capacity == 0 && (self.had_turn || !state.has_waiters());
        let Some(message) = self.message.take_if(|_| offers) else {
            return state.enqueue_with(waiter, self.blocks.into());
        };
        let number = state.next_offer;
        state.next_offer = number.wrapping_add(1);
        state.offers.push_back((number, message));
        self.offer = Some(number);
        let mut offerers = state.lane(OFFERERS);
        offerers.enqueue_with(waiter, number);
        notify_receiver(offerers);
    }

    /// Takes the room that it has been handed.
    fn arrive(&self) -> Permit<'a, T> {
        if self.blocks {
            let mut state = self.channel.list.lock();
            state.sender_on_its_way = false;
            state.lane(SENDERS).notify_while(State::hand_to);
        }
        Permit(self.channel)
    }

    /// Takes the message back, unless a receiver has it.
    fn withdraw(&mut self, number: u32) -> Poll<Progress<'a, T>> {
        let mut state = self.channel.list.lock();
        // The numbers ascend, apart from wrapping.
        let index =
            state.offers.binary_search_by(|o| o.0.wrapping_sub(number).cast_signed().cmp(&0));
        self.message = index.ok().and_then(|index| state.offers.remove(index)).map(|offer| offer.1);
        state.offers.shrink_if_sparse(0);
        if self.message.is_none() { Poll::Ready(Progress::Sent) } else { Poll::Pending }
    }
}

impl<'a, T> WaitStrategy<'a> for Send<'a, T> {
    type Output = Progress<'a, T>;

    #[inline(always)]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Progress<'a, T>> {
        let mut state = self.channel.list.lock();
        if state.closed {
            return Poll::Ready(Progress::Closed);
        }
        if state.has_room() {
            if self.message.is_none() {
                state.reserve();
                return Poll::Ready(Progress::Reserved(Permit(self.channel)));
            }
            if let Some(message) = self.message.take_if(|_| self.channel.capacity != 0) {
                deliver(state, message);
                return Poll::Ready(Progress::Sent);
            }
        }
        self.enqueue(state, waiter);
        Poll::Pending
    }

    #[inline]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<Progress<'a, T>> {
        match (self.offer.take(), source) {
            (Some(number), _) => self.withdraw(number),
            // It must not return before its message is taken, so it makes an offer after all.
            (None, WakeupSource::Notified)
                if self.channel.capacity == 0 && self.message.is_some() =>
            {
                self.had_turn = true;
                drop(self.arrive());
                Poll::Pending
            }
            (None, WakeupSource::Notified) => Poll::Ready(Progress::Reserved(self.arrive())),
            (None, _) => Poll::Pending,
        }
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WAIT.of(self.channel))
    }
}
