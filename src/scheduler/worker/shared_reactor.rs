//! A counted reference to a reactor, for a future that arms a timer at each wait.

#![forbid(unsafe_code)]

use std::ops::Deref;
use std::sync::Arc;

use super::Worker;
use crate::reactor::Reactor;

/// The reactor's own worker keeps the last one that it dropped for the next. That saves two atomic
/// operations, which are 8% of an async timeout. `None` only during the drop.
pub(crate) struct SharedReactor(Option<Arc<Reactor>>);

impl SharedReactor {
    #[inline]
    pub(crate) fn new(reactor: &Arc<Reactor>) -> Self {
        Self(swap_spare(Arc::as_ptr(reactor), None).or_else(|| Some(Arc::clone(reactor))))
    }
}

/// If `reactor` is this worker's, exchanges its spare reference for `new`. Otherwise gives `new`.
#[inline]
fn swap_spare(reactor: *const Reactor, new: Option<Arc<Reactor>>) -> Option<Arc<Reactor>> {
    Worker::with_option(|worker| match worker.map(Worker::ticker) {
        Some(ticker) if Arc::as_ptr(ticker.reactor()) == reactor => {
            ticker.spare_reactor.replace(new)
        }
        _ => new,
    })
}

impl Deref for SharedReactor {
    type Target = Reactor;

    #[inline]
    fn deref(&self) -> &Reactor {
        self.0.as_ref().expect("it has not been dropped")
    }
}

impl Drop for SharedReactor {
    #[inline]
    fn drop(&mut self) {
        swap_spare(&raw const **self, self.0.take());
    }
}
