//! What both ends of a channel share, and the steps that both take.
//!
//! Room is *handed* to the sender that has waited longest, so no sender starves. A message is not:
//! a notified receiver only tries again, so that a message never sits in a future that may be
//! dropped. A receiver that keeps losing to running ones has the next message *earmarked*: it stays
//! in the queue, and others leave one for it.
//!
//! While a task or thread that has been handed room is on its way, further room is left for running
//! senders to fill in a burst, and it wakes the next when it arrives. Otherwise a full channel would
//! cost a wake-up for each message. It may be on a busy worker, though, so each time that a receiver
//! has to wait, the next is woken anyway. A future may be slow to be polled, so it holds up only the
//! room that it has been handed.
//!
//! A rendezvous has no room of its own. A sender leaves an *offer* and waits until it is taken.
//! For `try_send` and `reserve`, each waiting receiver lends room for one message. Senders
//! queue behind those who wait for such room, and make their offers when their turn has come.

use std::collections::VecDeque;

use crate::support::Shrink;
use crate::wait::{WaitList, WaitListGuard};

pub(super) const UNBOUNDED: usize = usize::MAX;

/// A bounded channel's buffer is allocated at once, up to this size.
const PREALLOCATED_BYTES: usize = 64 << 10;

// The lanes.
/// Each with a value that says whether it wants a message earmarked.
pub(super) const RECEIVERS: usize = 0;
/// Each with a value that says whether it is a task or thread.
pub(super) const SENDERS: usize = 1;
/// In the order of `State::offers`, each with its offer's number.
pub(super) const OFFERERS: usize = 2;

/// Laid out so that a send or a receive moves two cache lines between cores, and never three.
#[repr(C, align(64))]
pub(super) struct Shared<T> {
    pub(super) list: WaitList<State<T>, 3>,
    pub(super) capacity: usize,
}

#[repr(C)]
pub(super) struct State<T> {
    pub(super) messages: VecDeque<T>,
    /// Room that is set aside for permits and for notified senders.
    pub(super) reserved: usize,
    /// How many of the messages and offers are left for receivers that are on their way.
    pub(super) earmarked: usize,
    /// The capacity, or for a rendezvous the number of waiting receivers.
    pub(super) limit: usize,
    pub(super) closed: bool,
    pub(super) sender_on_its_way: bool,
    pub(super) next_offer: u32,
    pub(super) offers: VecDeque<(u32, T)>,
    pub(super) senders: usize,
    pub(super) receivers: usize,
}

pub(super) type Locked<'a, T> = WaitListGuard<'a, State<T>, 3>;

impl<T> State<T> {
    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.messages.len() + self.reserved < self.limit
    }

    /// How many messages and offers any receiver may take.
    #[inline]
    pub(super) fn available(&self) -> usize {
        (self.messages.len() + self.offers.len()).saturating_sub(self.earmarked)
    }

    /// To be called after messages have been taken.
    #[inline(always)]
    pub(super) fn shrink_buffer(&mut self) {
        // Nothing is allocated on the way to a bound that was preallocated.
        if self.limit > preallocated::<T>(self.limit) {
            self.messages.shrink_if_sparse(preallocated::<T>(self.limit));
        }
    }

    #[inline]
    pub(super) fn reserve(&mut self) -> bool {
        let has_room = self.has_room();
        self.reserved += usize::from(has_room);
        has_room
    }

    /// Sets room aside for the waiting sender with this value, if it is to be notified now.
    #[inline]
    pub(super) fn hand_to(&mut self, is_blocked: u32) -> bool {
        let handed = !self.sender_on_its_way && self.reserve();
        self.sender_on_its_way |= handed && is_blocked != 0;
        handed
    }
}

/// How many messages a channel of this capacity has room for from the start.
#[inline(always)]
fn preallocated<T>(capacity: usize) -> usize {
    if capacity == UNBOUNDED { 0 } else { capacity.min(PREALLOCATED_BYTES / size_of::<T>().max(1)) }
}

impl<T> Shared<T> {
    pub(super) fn new(capacity: usize) -> Self {
        let state = State {
            messages: VecDeque::with_capacity(preallocated::<T>(capacity)),
            reserved: 0,
            earmarked: 0,
            limit: capacity,
            closed: false,
            sender_on_its_way: false,
            offers: VecDeque::with_capacity(usize::from(capacity == 0)),
            next_offer: 0,
            senders: 1,
            receivers: 1,
        };
        Self { list: WaitList::with_lanes(state), capacity }
    }

    pub(super) fn close(&self) {
        let mut state = self.list.lock();
        // Or a receiver could be told of the end while an earmarked message is still to come back.
        (state.closed, state.earmarked) = (true, 0);
        drop(state);
        for lane in [RECEIVERS, SENDERS, OFFERERS] {
            self.list.lock().lane(lane).notify_all();
        }
    }
}

/// Adds a message for which there is room.
#[inline(always)]
pub(super) fn deliver<T>(mut state: Locked<'_, T>, message: T) {
    state.messages.push_back(message);
    notify_receiver(state);
}

/// To be called whenever a message or an offer has become available.
#[inline(always)]
pub(super) fn notify_receiver<T>(state: Locked<'_, T>) {
    let mut receivers = state.lane(RECEIVERS);
    if let Some(wants_earmark) = receivers.front_value() {
        receivers.earmarked += usize::from(wants_earmark != 0 && !receivers.closed);
        receivers.notify_one();
    }
}

/// To be called whenever room for one message may have appeared.
#[inline(always)]
pub(super) fn hand_out_room<T>(state: Locked<'_, T>) {
    let mut senders = state.lane(SENDERS);
    if senders.front_value().is_some_and(|first| senders.hand_to(first)) {
        senders.notify_one();
    }
}

/// Declares what `Sender` and `Receiver` have in common.
macro_rules! channel_end {
    ($end:ident, $count:ident $(, $copied:tt)?) => {
        impl<T> $end<T> {
            /// Closes the channel for all. Sends fail from now on; what was sent can be received.
            pub fn close(&self) {
                $crate::wait::switch_point();
                self.0.close();
            }

            /// Whether the channel is closed. It may still hold messages.
            pub fn is_closed(&self) -> bool {
                $crate::wait::switch_point();
                self.0.list.lock().closed
            }

            /// How many messages the channel holds.
            pub fn len(&self) -> usize {
                $crate::wait::switch_point();
                self.0.list.lock().messages.len()
            }

            /// Whether the channel holds no message.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// How many messages it can hold, or `None` if it is unbounded.
            pub fn capacity(&self) -> Option<usize> {
                (self.0.capacity != super::shared::UNBOUNDED).then_some(self.0.capacity)
            }

            /// Counts this handle out, and closes the channel if it was its side's last.
            fn leave(&self) -> bool {
                let mut state = self.0.list.lock();
                state.$count -= 1;
                let last = state.$count == 0;
                drop(state);
                if last {
                    self.close();
                }
                last
            }
        }

        impl<T> Clone for $end<T> {
            fn clone(&self) -> Self {
                self.0.list.lock().$count += 1;
                Self(std::sync::Arc::clone(&self.0) $(, self.$copied)?)
            }
        }

        impl<T> std::fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($end)).field("len", &self.len()).finish_non_exhaustive()
            }
        }
    };
}
pub(super) use channel_end;
