//! Remembers which bodies are *light*: their tasks do little but wake others and wait.
//!
//! Such tasks lose more by talking across cores than a second core gives them, but a task cannot
//! move once it has started. So workers time a few slices now and then, and what they find places
//! later tasks that have the same closure.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::tuning::{LIGHT_WORK, SAMPLE_PERIOD};
use crate::reactor::Deadline;
use crate::scheduler::task::{Kind, TaskView, Vtable};

const SLOTS: usize = 128;

/// Each word is a vtable's address above a score, which light slices raise. It is written only when
/// that changes, so the workers share it for reading. Relaxed: it only guides placement.
pub(crate) struct LightBodies([AtomicUsize; SLOTS]);

impl LightBodies {
    pub(crate) fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; SLOTS])
    }

    /// The slot of `task`'s body, the upper part of its word, and its score.
    #[inline]
    fn find(&self, task: &TaskView) -> (&AtomicUsize, usize, u8) {
        let address = ptr::from_ref(task.vtable).addr();
        let (slot, tag) = (&self.0[address / size_of::<Vtable>() % SLOTS], address << u8::BITS);
        (slot, tag, u8::try_from(slot.load(Relaxed) ^ tag).unwrap_or(0))
    }

    #[inline]
    pub(super) fn is_light(&self, task: &TaskView) -> bool {
        self.find(task).2 >= 4
    }

    /// `contacts` counts the slice's waits and wake-ups. A short slice with none says nothing.
    pub(crate) fn record(&self, task: &TaskView, ran_for: Duration, contacts: u32) {
        let light = ran_for < LIGHT_WORK * contacts.max(1);
        let (slot, tag, old) = self.find(task);
        // A heavy slice counts double: tasks that are wrongly kept together lose a whole core.
        let new = if light { (old + 1).min(12) } else { old.saturating_sub(2) };
        if task.kind == Kind::Closure && (contacts > 0 || !light) && new != old {
            slot.store(tag | usize::from(new), Relaxed);
        }
    }
}

/// Times some of one worker's slices.
pub(crate) struct Sampler {
    next: Cell<Deadline>,
    /// Wake-ups sent to other workers, and waits that ended without a switch.
    crossings: Cell<u32>,
    /// While a slice is being timed, how much of it has been spent spinning.
    spun: Cell<Option<Duration>>,
}

impl Sampler {
    pub(crate) fn new(has_peers: bool) -> Self {
        let next = if has_peers { Deadline::PAST } else { Deadline::NEVER };
        Self { next: next.into(), crossings: 0.into(), spun: None.into() }
    }

    #[inline(always)]
    pub(crate) fn is_due(&self, now: Deadline) -> bool {
        now >= self.next.get()
    }

    #[inline]
    pub(crate) fn count_crossing(&self) {
        self.crossings.update(|count| count.wrapping_add(1));
    }

    /// Gives how long `slice` ran, and its crossings.
    pub(crate) fn time(&self, slice: impl FnOnce()) -> (Duration, u32) {
        let start = Deadline::now();
        self.crossings.set(0);
        self.spun.set(Some(Duration::ZERO));
        slice();
        self.next.set(start.plus(SAMPLE_PERIOD));
        let spun = self.spun.take().unwrap_or_default();
        (Deadline::now().since(start).saturating_sub(spun), self.crossings.get())
    }

    /// Keeps the time of `spin` out of a sample. It grows with the distance between cores, and
    /// would make tasks look heavy just where they lose most by being apart.
    #[inline(always)]
    pub(crate) fn exclude(&self, spin: impl FnOnce()) {
        let timing = self.spun.get().map(|so_far| (so_far, Deadline::now()));
        spin();
        if let Some((so_far, start)) = timing {
            self.spun.set(Some(so_far + Deadline::now().since(start)));
        }
    }
}
