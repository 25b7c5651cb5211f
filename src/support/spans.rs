//! Keeps a task's entered `tracing` spans with the task. Subscribers keep them for each thread.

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
                enter(&self.spans);
            }
        }
    }

    #[inline(never)]
    fn leave() -> Vec<Span> {
        let leave_current = || {
            let span = Span::current();
            span.with_subscriber(|(id, subscriber)| subscriber.exit(id)).map(|()| span)
        };
        std::iter::from_fn(leave_current).take(DEEPEST).collect()
    }

    #[inline(never)]
    fn enter(spans: &[Span]) {
        for span in spans.iter().rev() {
            span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
        }
    }
}
