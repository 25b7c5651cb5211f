//! Storage for task-local values. A key is known by its index.

#![forbid(unsafe_code)]

use std::any::Any;
use std::sync::Arc;

/// Each value with its key, in the order in which they were set.
pub(crate) type Inherited = Vec<(usize, Arc<dyn Any + Send + Sync>)>;

#[derive(Default)]
pub(crate) struct Locals {
    /// By key. Boxed, so that a value stays in place when the vector grows.
    pub(crate) own: Vec<Option<Box<dyn Any + Send>>>,
    /// The keys of those values, in the order in which they were made.
    pub(crate) order: Vec<usize>,
    /// Shared between a parent and its children until one of them changes a value.
    pub(crate) inherited: Option<Arc<Inherited>>,
}

impl Locals {
    /// Takes out the value that is to be dropped next: the newest first, and inherited ones last,
    /// so that each destructor can still read the values that came before its own.
    pub(crate) fn pop(&mut self) -> Option<Box<dyn Any + Send>> {
        if let Some(key) = self.order.pop() {
            return self.own[key].take();
        }
        // If others still share them, the last of those drops them.
        let mut inherited = Arc::into_inner(self.inherited.take()?)?;
        let (_, newest) = inherited.pop()?;
        self.inherited = (!inherited.is_empty()).then(|| Arc::new(inherited));
        Some(Box::new(newest))
    }
}
