//! Remembers which bodies are *light*: their tasks do little but wake others and wait.
//!
//! Such tasks lose more by talking across cores than a second core gives them, but a task cannot
//! move once it has started. So workers time a few slices now and then, and what they find places
//! the next tasks with the same body.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::placement::{self, Lightness};
use super::{Kind, TaskPtr, Vtable, Worker};
use crate::reactor::Deadline;

const SAMPLE_PERIOD: Duration = Duration::from_micros(250);
const SLICES_PER_SAMPLE: u32 = 4;

const SLOTS: usize = 128;

/// Each word is a vtable's address above its [`Lightness`]. It is written only when that changes,
/// so the workers share it for reading. Relaxed: it only guides placement.
pub(super) struct Tempers([AtomicUsize; SLOTS]);

impl Tempers {
    pub(super) fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; SLOTS])
    }

    /// The slot of `body`, the upper part of its word, and what is known of it.
    #[inline]
    fn find(&self, body: &Vtable) -> (&AtomicUsize, usize, Lightness) {
        let address = ptr::from_ref(body).addr();
        let (slot, tag) = (&self.0[address / size_of::<Vtable>() % SLOTS], address << u8::BITS);
        (slot, tag, u8::try_from(slot.load(Relaxed) ^ tag).map(Lightness).unwrap_or_default())
    }

    #[inline]
    pub(super) fn is_light(&self, task: TaskPtr) -> bool {
        self.find(task.vtable).2.is_settled()
    }

    fn record(&self, body: &Vtable, light: bool) {
        let (slot, tag, known) = self.find(body);
        if known.after(light) != known {
            slot.store(tag | usize::from(known.after(light).0), Relaxed);
        }
    }
}

pub(super) struct Sampler {
    next: Cell<Deadline>,
    due: Cell<bool>,
    /// Wake-ups sent to other workers, and waits that ended without a switch.
    crossings: Cell<u32>,
    /// While a slice is being timed, how much of it has been spent lingering.
    lingered: Cell<Option<Duration>>,
}

impl Sampler {
    pub(super) fn new(alone: bool) -> Self {
        let next = Cell::new(if alone { Deadline::NEVER } else { Deadline::PAST });
        Self { next, due: Cell::new(false), crossings: Cell::new(0), lingered: Cell::new(None) }
    }

    #[inline]
    pub(super) fn plan(&self, now: Deadline) {
        self.due.set(now >= self.next.get());
    }

    #[inline(always)]
    pub(super) fn is_due(&self) -> bool {
        self.due.get()
    }

    #[inline]
    pub(super) fn count_crossing(&self) {
        self.crossings.set(self.crossings.get().wrapping_add(1));
    }
}

impl Worker {
    /// For a task that has ended the wait of one that was lingering on another worker.
    #[inline]
    pub(crate) fn count_crossing(&self) {
        self.sampler.count_crossing();
    }

    /// Keeps the time of `linger` out of a sample. It grows with the distance between cores, and
    /// would make tasks look heavy just where they lose most by being apart.
    #[inline(always)]
    pub(super) fn off_the_clock(&self, linger: impl FnOnce()) {
        let timing = self.sampler.lingered.get().map(|so_far| (so_far, self.read_clock()));
        linger();
        if let Some((so_far, start)) = timing {
            self.sampler.lingered.set(Some(so_far + self.read_clock().since(start)));
        }
    }

    /// Runs the first few ready tasks, and times them.
    #[cold]
    pub(super) fn run_sample(&self) {
        let wake_ups = || self.ready.len().wrapping_add(self.sampler.crossings.get());
        for _ in 0..self.ready.len().min(SLICES_PER_SAMPLE) {
            let Some(task) = self.ready.pop().map(TaskPtr::to_ref) else { break };
            let (start, before) = (self.read_clock(), wake_ups());
            self.sampler.lingered.set(Some(Duration::ZERO));
            self.run_slice(*task);
            let lingered = self.sampler.lingered.take().unwrap_or_default();
            let ran_for = self.read_clock().since(start).saturating_sub(lingered);
            // A task that has yielded is on the ready list itself, and one that has parked is not.
            let contacts = match task.is_parked_on(self) {
                true => wake_ups().wrapping_sub(before).saturating_add(1),
                false => wake_ups().wrapping_sub(before).saturating_sub(1),
            };
            if task.kind == Kind::Closure
                && let Some(light) = placement::is_light_slice(ran_for, contacts)
            {
                self.processor.tempers.record(task.vtable, light);
            }
            self.sampler.next.set(start.plus(SAMPLE_PERIOD));
            self.sampler.due.set(false);
        }
    }
}
