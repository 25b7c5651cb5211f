//! Keeps a task's entered `tracing` spans with the task. Subscribers keep them for each thread.
//!
//! The functions that call the subscriber are not inlined: a task that migrates must not keep the
//! address of a thread-local.

#![forbid(unsafe_code)]

use tracing::Span;
use tracing::level_filters::LevelFilter;

use super::in_callback;
use crate::support::contain_panic;

/// Ends the search with a subscriber whose current span does not change on an exit.
const DEEPEST: usize = 4096;

/// The spans that a task has left for the length of a switch, the innermost first. It enters them
/// again when this is dropped.
pub(crate) struct SpansLeft(Vec<Span>);

impl SpansLeft {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(if LevelFilter::current() == LevelFilter::OFF { Vec::new() } else { leave() })
    }
}

impl Drop for SpansLeft {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            enter(std::mem::take(&mut self.0));
        }
    }
}

/// A subscriber must neither wait, since the task is in the middle of a wait of its own, nor end
/// that wait with a panic.
fn call_subscriber(f: impl FnOnce()) {
    contain_panic(|| in_callback(f));
}

#[inline(never)]
fn leave() -> Vec<Span> {
    let leave_one = |_| {
        let mut left = None;
        call_subscriber(|| {
            left = Some(Span::current()).filter(|span| !span.is_disabled());
            left.iter().for_each(|span| _ = span.with_subscriber(|(id, to)| to.exit(id)));
        });
        left
    };
    (0..DEEPEST).map_while(leave_one).collect()
}

#[inline(never)]
fn enter(spans: Vec<Span>) {
    for span in spans.into_iter().rev() {
        call_subscriber(move || _ = span.with_subscriber(|(id, to)| to.enter(id)));
    }
}
