//! A task's state word: all that threads must agree on about it, changed in single steps.
//!
//! | bits | name | meaning |
//! | --- | --- | --- |
//! | 0 | `ACTIVE` | Queued or running. Whoever sets it owns the task, and has to queue it. |
//! | 1 | `NOTIFIED` | Woken while `ACTIVE`, so it must run again before it rests. |
//! | 2 | `PINNED` | Has parked on the stack that it holds, so unparking it is its worker's job. |
//! | 3 | `MAILED` | In that worker's mailbox, or on its way there. Only while `PINNED`. |
//! | 4 | `MISSED` | Unparked while not `PINNED`, so it runs again instead of parking. |
//! | 5 | `COMPLETE` | Has ended. Never cleared, and `ACTIVE` stays set with it. |
//! | 6 | `HANDLE` | Its `JoinHandle` exists, and owns the result once `COMPLETE` is set. |
//! | 7 | `JOINED` | Somebody has asked to be woken when it ends. Never cleared. |
//! | 8..11 | reason | Why it is cancelled, or zero. Written once. |
//! | 11 | `HELD` | An inspector may be on its stack, so it is not to be resumed yet. |
//! | 16..32 | worker | The worker that queues, runs or last ran it. |
//! | 32..64 | references | The handle, wakers, tokens, and until `COMPLETE` the scheduler's and spare ones. |
//!
//! `ACTIVE` and `NOTIFIED` schedule the tasks that can move: async ones between polls, and
//! migratable ones. A task that waits on a pinned stack stays `ACTIVE`. Only its worker decides
//! whether it is parked, so after the first time, parking it and waking it from that worker do
//! not touch this word.
//!
//! A task cannot end while it rests or is `MAILED`, and a processor outlives its tasks. Winning
//! `ACTIVE` or `MAILED` thus proves that the processor is alive.
//!
//! Every change is an `AcqRel` read-modify-write, even one that changes nothing. So what a waker
//! did before its wake-up is seen by whoever changes the word next, and runs the task.

#![forbid(unsafe_code)]

use std::process;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::CancelReason;
use crate::support::atomic::AtomicU64;

const ACTIVE: u64 = 1;
const NOTIFIED: u64 = 1 << 1;
const PINNED: u64 = 1 << 2;
const MAILED: u64 = 1 << 3;
const MISSED: u64 = 1 << 4;
const COMPLETE: u64 = 1 << 5;
const HANDLE: u64 = 1 << 6;
const JOINED: u64 = 1 << 7;
const REASON_SHIFT: u32 = 8;
const REASON: u64 = 0b111 << REASON_SHIFT;
const HELD: u64 = 1 << 11;
const WORKER_SHIFT: u32 = 16;
const WORKER: u64 = 0xffff << WORKER_SHIFT;
const REFERENCE: u64 = 1 << 32;

pub(crate) type WorkerIndex = u16;

#[repr(transparent)]
pub(super) struct State(AtomicU64);

/// One value of the word.
#[derive(Clone, Copy)]
pub(super) struct Snapshot(u64);

macro_rules! predicates {
    ($($name:ident: $bits:expr,)*) => {$(
        #[inline(always)]
        pub(super) fn $name(self) -> bool {
            self.has($bits)
        }
    )*};
}

impl Snapshot {
    #[inline]
    fn has(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    predicates! {
        is_active: ACTIVE,
        is_pinned: PINNED,
        is_mailed: MAILED,
        is_complete: COMPLETE,
        has_handle: HANDLE,
        is_joined: JOINED,
        is_cancelled: REASON,
        is_held: HELD,
        is_held_or_notified: HELD | NOTIFIED,
    }

    #[inline]
    pub(super) fn cancel_reason(self) -> Option<CancelReason> {
        CancelReason::from_code((self.0 & REASON) >> REASON_SHIFT)
    }

    #[inline]
    pub(super) fn worker(self) -> WorkerIndex {
        (self.0 >> WORKER_SHIFT) as WorkerIndex
    }

    #[inline]
    pub(super) fn references(self) -> u64 {
        self.0 / REFERENCE
    }

    #[inline]
    fn on(self, worker: WorkerIndex) -> u64 {
        self.0 & !WORKER | u64::from(worker) << WORKER_SHIFT
    }
}

impl State {
    /// About to be queued, with references for the scheduler and the handle.
    #[inline]
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(ACTIVE | HANDLE | (2 * REFERENCE)))
    }

    /// Sets the first worker of a task that no other thread knows yet.
    #[inline]
    pub(super) fn assign(&self, worker: WorkerIndex) {
        // Relaxed: queueing the task publishes it.
        self.0.store(Snapshot(self.0.load(Relaxed)).on(worker), Relaxed);
    }

    #[inline]
    pub(super) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Applies `change` unless it returns `None`, and gives the previous value either way.
    #[inline]
    fn update(&self, mut change: impl FnMut(Snapshot) -> Option<u64>) -> Snapshot {
        let (Ok(old) | Err(old)) = self.0.fetch_update(AcqRel, Acquire, |s| change(Snapshot(s)));
        Snapshot(old)
    }

    /// A load that takes its place among the changes, so later ones see the caller's writes.
    pub(super) fn synchronise(&self) -> Snapshot {
        Snapshot(self.0.fetch_add(0, AcqRel))
    }

    /// Wakes a task that can move, bringing it `here` if it was at rest. With `release`, also gives
    /// up a reference if the task is [already awake](Woken::Already).
    #[inline]
    pub(super) fn wake(&self, here: Option<WorkerIndex>, release: bool) -> Woken {
        let released = if release { REFERENCE } else { 0 };
        let old = self.update(|s| match (s.is_complete(), s.has(ACTIVE)) {
            (true, _) => None,
            (false, true) => Some((s.0 | NOTIFIED) - released),
            (false, false) => Some(s.on(here.unwrap_or(s.worker())) | ACTIVE),
        });
        match (old.is_complete(), old.has(ACTIVE)) {
            (true, _) => Woken::Complete,
            (false, true) => Woken::Already,
            (false, false) => Woken::FromRest,
        }
    }

    /// Called before a task that can move runs: this run answers the wake-ups so far. One that
    /// the load misses costs an extra run.
    #[inline]
    pub(super) fn take_notification(&self) {
        if self.0.load(Relaxed) & NOTIFIED != 0 {
            self.0.fetch_and(!NOTIFIED, AcqRel);
        }
    }

    /// Lets a task that can move rest, unless it has been woken. If it rests, the caller may not
    /// touch it again.
    #[inline]
    pub(super) fn try_rest(&self) -> bool {
        !self.update(|s| (!s.has(NOTIFIED)).then_some(s.0 & !ACTIVE)).has(NOTIFIED)
    }

    /// For a task that is about to park. Says whether it has missed an unpark, and must run again.
    pub(super) fn pin(&self) -> bool {
        self.update(|s| Some(s.0 & !MISSED | PINNED)).has(MISSED)
    }

    /// For a task that is giving its stack back. Fails while mail for it is undelivered, which
    /// would hold up the unparks that come after it has moved.
    pub(super) fn try_unpin(&self) -> bool {
        !self.update(|s| (!s.has(MAILED)).then_some(s.0 & !PINNED)).has(MAILED)
    }

    /// Unparks a task that is not parked `here`. Says whether the caller has to mail it.
    pub(super) fn unpark(&self, here: Option<WorkerIndex>) -> bool {
        let mark = |s: Snapshot| match s.has(PINNED) {
            false => MISSED,
            true if s.has(MAILED) || here == Some(s.worker()) => 0,
            true => MAILED,
        };
        mark(self.update(|s| Some(s.0 | mark(s)))) == MAILED
    }

    /// Like `unpark`, but changes nothing unless the caller has to mail the task.
    pub(super) fn try_claim_mail(&self, here: Option<WorkerIndex>) -> bool {
        let needed = |s: Snapshot| s.has(PINNED) && !s.has(MAILED) && here != Some(s.worker());
        needed(self.update(|s| needed(s).then_some(s.0 | MAILED)))
    }

    pub(super) fn clear_mail(&self) {
        self.0.fetch_and(!MAILED, AcqRel);
    }

    pub(super) fn hold(&self) -> Snapshot {
        Snapshot(self.0.fetch_or(HELD, AcqRel))
    }

    pub(super) fn release_hold(&self) {
        self.0.fetch_and(!HELD, AcqRel);
    }

    /// Records that a queued task has changed hands.
    pub(super) fn move_to(&self, worker: WorkerIndex) {
        self.update(|s| Some(s.on(worker)));
    }

    /// Says whether this is the first cancellation of a task that has not ended.
    pub(super) fn cancel(&self, reason: CancelReason) -> bool {
        let settled = COMPLETE | REASON;
        let code = (reason as u64) << REASON_SHIFT;
        !self.update(|s| (!s.has(settled)).then_some(s.0 | code)).has(settled)
    }

    /// Marks the task complete, unless it holds a result that no handle is left to take.
    ///
    /// The `spare` references are released. So is the scheduler's, or if the task `is_joined`, left
    /// to the caller.
    #[inline]
    pub(super) fn complete(&self, holds_result: bool, spare: u64) -> Option<Snapshot> {
        let refused = |s: Snapshot| holds_result && !s.has_handle();
        let released = |s: Snapshot| (spare + u64::from(!s.is_joined())) * REFERENCE;
        let old = self.update(|s| (!refused(s)).then(|| (s.0 | COMPLETE) - released(s)));
        (!refused(old)).then_some(old)
    }

    #[inline]
    pub(super) fn mark_joined(&self) -> Snapshot {
        Snapshot(self.0.fetch_or(JOINED, AcqRel))
    }

    /// Gives up the handle and its reference, unless the task is complete: then the result is the
    /// caller's, and so is the reference.
    #[inline]
    pub(super) fn try_detach(&self) -> bool {
        !self.update(|s| (!s.is_complete()).then(|| (s.0 & !HANDLE) - REFERENCE)).is_complete()
    }

    #[inline]
    pub(super) fn retain(&self) {
        // Relaxed: as in `Arc`, the caller's own reference already keeps the record.
        if self.0.fetch_add(REFERENCE, Relaxed) > i64::MAX as u64 {
            process::abort();
        }
    }

    /// Says whether that was the last reference.
    #[inline]
    pub(super) fn release(&self) -> bool {
        // A sole owner cannot be raced, and saves the read-modify-write.
        self.load().references() == 1
            || Snapshot(self.0.fetch_sub(REFERENCE, AcqRel)).references() == 1
    }
}

pub(super) enum Woken {
    /// The caller now owns the task.
    FromRest,
    Already,
    Complete,
}
