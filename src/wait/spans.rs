//! Keeps a task's entered `tracing` spans with the task. Subscribers keep them for each thread.

#![forbid(unsafe_code)]

/// The spans that a task has left for the length of a switch. It enters them again when this is
/// dropped. Without the `tracing` feature it is nothing.
pub(crate) struct SpansLeft {
    /// The innermost first.
    #[cfg(feature = "tracing")]
    spans: Vec<tracing::Span>,
}

#[cfg(not(feature = "tracing"))]
impl SpansLeft {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self {}
    }
}

// The functions that call the subscriber are not inlined: a task that migrates must not keep the
// address of a thread-local.
#[cfg(feature = "tracing")]
mod enabled {
    use tracing::Span;
    use tracing::level_filters::LevelFilter;

    use super::SpansLeft;
    use crate::support::contain_panic;
    use crate::wait::in_callback;

    /// Ends the search with a subscriber whose current span does not change on an exit.
    const DEEPEST: usize = 4096;

    impl SpansLeft {
        #[inline(always)]
        pub(crate) fn new() -> Self {
            Self {
                spans: if LevelFilter::current() == LevelFilter::OFF {
                    Vec::new()
                } else {
                    leave()
                },
            }
        }
    }

    impl Drop for SpansLeft {
        #[inline(always)]
        fn drop(&mut self) {
            if !self.spans.is_empty() {
                enter(std::mem::take(&mut self.spans));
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
        let mut spans = Vec::new();
        for depth in 0..DEEPEST {
            call_subscriber(|| {
                let span = Span::current();
                if !span.is_disabled() {
                    spans.push(span.clone());
                    span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
                }
            });
            if spans.len() == depth {
                break;
            }
        }
        spans
    }

    #[inline(never)]
    fn enter(spans: Vec<Span>) {
        for span in spans.into_iter().rev() {
            call_subscriber(move || {
                _ = span.with_subscriber(|(id, subscriber)| subscriber.enter(id))
            });
        }
    }
}
