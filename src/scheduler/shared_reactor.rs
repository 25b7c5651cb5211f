//! A counted reference to a reactor, for a future that arms a timer at each wait.

#![forbid(unsafe_code)]

use std::ops::Deref;
use std::sync::Arc;

use super::Worker;
use crate::reactor::Reactor;

/// The reactor's own worker keeps the last one that it dropped for the next, which saves two atomic
/// operations on each timeout. `None` only during the drop.
pub(crate) struct SharedReactor(Option<Arc<Reactor>>);

impl SharedReactor {
    #[inline]
    pub(crate) fn new(reactor: &Arc<Reactor>) -> Self {
        let spare = worker_of(reactor).and_then(|worker| worker.spare_reactor.take());
        Self(spare.or_else(|| Some(Arc::clone(reactor))))
    }
}

#[inline]
fn worker_of<'a>(reactor: &Arc<Reactor>) -> Option<&'a Worker> {
    Worker::current().filter(|worker| Arc::ptr_eq(worker.reactor(), reactor))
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
        if let Some(worker) = self.0.as_ref().and_then(worker_of) {
            worker.spare_reactor.set(self.0.take());
        }
    }
}
