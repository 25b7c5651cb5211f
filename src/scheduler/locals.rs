//! Storage for task-local values, indexed by key.

#![forbid(unsafe_code)]

use std::any::Any;
use std::sync::Arc;

/// Shared between a parent and its children until one of them changes a value.
pub(crate) type Inherited = Arc<Vec<Option<Arc<dyn Any + Send + Sync>>>>;

#[derive(Default)]
pub(crate) struct Locals {
    /// Boxed, so that a value stays in place when the vector grows.
    pub(crate) own: Vec<Option<Box<dyn Any + Send>>>,
    pub(crate) inherited: Option<Inherited>,
}

impl Locals {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.own.is_empty() && self.inherited.is_none()
    }
}
