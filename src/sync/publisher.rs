//! The sending end that `watch` and `broadcast` have in common.

#![forbid(unsafe_code)]

use std::ops::Deref;
use std::sync::Arc;

use crate::wait::WaitList;

/// A channel's state, which counts its publishers under the lock that receivers wait under.
pub(super) trait Published {
    fn senders(&mut self) -> &mut usize;
}

/// A counted reference to the state. The last to go wakes the receivers, which find none left.
pub(super) struct Publisher<S: Published>(Arc<WaitList<S>>);

impl<S: Published> Publisher<S> {
    pub(super) fn new(state: S) -> Self {
        Self::counted(Arc::new(WaitList::new(state)))
    }

    fn counted(shared: Arc<WaitList<S>>) -> Self {
        *shared.lock().senders() += 1;
        Self(shared)
    }
}

impl<S: Published> Clone for Publisher<S> {
    fn clone(&self) -> Self {
        Self::counted(Arc::clone(&self.0))
    }
}

impl<S: Published> Drop for Publisher<S> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        *state.senders() -= 1;
        if *state.senders() == 0 {
            state.notify_all();
        }
    }
}

impl<S: Published> Deref for Publisher<S> {
    type Target = Arc<WaitList<S>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
