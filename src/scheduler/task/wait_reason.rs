//! What a task waits for, and who holds a lock. Each is one word, which costs a wait one store, and
//! which a debugger can read as well as we can.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::{any, mem, ptr};

use super::RunningTask;
use crate::support::os::Peeker;

/// A kind of wait, such as that for a `Mutex`. Each primitive declares its own, as a static.
#[repr(C)]
pub(crate) struct WaitKind {
    name: &'static str,
    object: Object,
    /// The kind's index in [`KINDS`], shifted into place.
    tag: OnceLock<u64>,
}

/// What the number in a [`WaitReason`] is. `gdb/fibrant.py` lists these in the same order.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Object {
    None,
    /// The address of a primitive.
    Address,
    /// The address of a word that names a lock's [`Holder`].
    Lock,
    /// The id of a task.
    Task,
    Descriptor,
}

/// The kinds that have been used. The first is that of another crate's future.
pub(crate) static KINDS: [AtomicPtr<WaitKind>; 64] = {
    let mut kinds = [const { AtomicPtr::new(ptr::null_mut()) }; 64];
    kinds[0] = AtomicPtr::new((&raw const FUTURE).cast_mut());
    kinds
};

static FUTURE: WaitKind = WaitKind::new("future", Object::None);
/// The number is the address of a function that gives the strategy's name.
static STRATEGY: WaitKind = WaitKind::new("WaitStrategy", Object::None);

const KIND_SHIFT: u32 = 56;
const NUMBER: u64 = (1 << KIND_SHIFT) - 1;
/// The wait is a future's, so the task may have other futures, which may even hold the lock.
const POLLED: u64 = 1 << 62;
/// The task does wait for other futures too.
const ONE_OF_SEVERAL: u64 = 1 << 63;

impl WaitKind {
    pub(crate) const fn new(name: &'static str, object: Object) -> Self {
        Self { name, object, tag: OnceLock::new() }
    }

    /// A wait of this kind for the object at this address.
    #[inline(always)]
    pub(crate) fn of<T>(&'static self, object: &T) -> WaitReason {
        self.numbered(ptr::from_ref(object).expose_provenance())
    }

    #[inline(always)]
    pub(crate) fn numbered(&'static self, number: usize) -> WaitReason {
        let tag = self.tag.get_or_init(|| {
            // Relaxed: only has to count.
            static USED: AtomicUsize = AtomicUsize::new(1);
            let index = USED.fetch_add(1, Relaxed);
            KINDS[index].store(ptr::from_ref(self).cast_mut(), Release);
            (index as u64) << KIND_SHIFT
        });
        WaitReason(tag | number as u64 & NUMBER)
    }
}

/// What a wait is for: two flags, above the index of a kind, above a number. It is only ever a
/// hint, and an address in it may dangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitReason(u64);

impl WaitReason {
    /// Another crate's future, unless one of ours says otherwise.
    pub(crate) const FUTURE: Self = Self(0);

    #[inline]
    pub(crate) fn strategy<S: ?Sized>() -> Self {
        STRATEGY.numbered((any::type_name::<S> as *const ()).expose_provenance())
    }

    /// For a future that is pending: adds this to what the calling task waits for.
    #[inline(always)]
    pub(crate) fn note(self) {
        if let Some(task) = RunningTask::on_worker() {
            let (earlier, new) = (task.wait_reason.get(), Self(self.0 | POLLED));
            task.wait_reason.set(if earlier == Self::FUTURE { new } else { earlier.and(new) });
        }
    }

    /// Of two reasons, shows the later, unless it has no object to show, as a timer has not.
    #[cold]
    fn and(self, later: Self) -> Self {
        let shown = if later.number() == 0 { self } else { later };
        Self(shown.0 | if self == later { 0 } else { ONE_OF_SEVERAL })
    }

    /// Forgets what the calling task's futures have noted.
    #[inline(always)]
    pub(crate) fn clear_notes() {
        if let Some(task) = RunningTask::on_worker() {
            task.wait_reason.set(Self::FUTURE);
        }
    }

    pub(in crate::scheduler) fn is_polled(self) -> bool {
        self.0 & POLLED != 0
    }

    fn kind(self) -> &'static WaitKind {
        let kind = KINDS[(self.0 >> KIND_SHIFT) as usize % KINDS.len()].load(Acquire);
        // SAFETY: the table holds only statics. Another thread's newest entry may not show yet.
        unsafe { kind.as_ref() }.unwrap_or(&FUTURE)
    }

    fn number(self) -> usize {
        (self.0 & NUMBER) as usize
    }

    pub(crate) fn name(self) -> &'static str {
        if !ptr::eq(self.kind(), &STRATEGY) {
            return self.kind().name;
        }
        let function = ptr::with_exposed_provenance::<()>(self.number());
        // SAFETY: only `strategy` uses this kind, with a function of this type.
        unsafe { mem::transmute::<*const (), fn() -> &'static str>(function)() }
    }

    pub(crate) fn object_kind(self) -> Object {
        self.kind().object
    }

    /// The number that tells this wait's object from others of its kind.
    pub(crate) fn object(self) -> Option<usize> {
        (self.object_kind() != Object::None).then_some(self.number())
    }

    /// Whether one particular task may be all that can end the wait.
    pub(in crate::scheduler) fn has_blocker(self) -> bool {
        matches!(self.object_kind(), Object::Task | Object::Lock) && self.0 & ONE_OF_SEVERAL == 0
    }

    /// The id of the task that is joined, or that has taken the lock.
    pub(crate) fn blocker(self, peeker: &Peeker) -> Option<usize> {
        match self.object_kind() {
            Object::Task => Some(self.number()),
            Object::Lock => Holder(peeker.peek(self.number())?).task_id(),
            _ => None,
        }
    }
}

/// A task's [`WaitReason`]. Relaxed: it guards no data.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct WaitReasonCell(AtomicU64);

impl WaitReasonCell {
    #[inline(always)]
    pub(crate) fn set(&self, reason: WaitReason) {
        self.0.store(reason.0, Relaxed);
    }

    #[inline]
    pub(in crate::scheduler) fn get(&self) -> WaitReason {
        WaitReason(self.0.load(Relaxed))
    }
}

/// The task that has taken a lock, above the low byte of a word. The lowest bit says that the
/// lock is still held, and the others in that byte are the lock's own.
#[derive(Clone, Copy)]
pub(crate) struct Holder(pub(crate) u64);

impl Holder {
    pub(crate) const NONE: Self = Self(0);

    #[inline(always)]
    pub(crate) fn new(task: Option<RunningTask>) -> Self {
        Self((task.map_or(0, |task| task.id()) as u64) << u8::BITS | 1)
    }

    #[inline(always)]
    pub(crate) fn current() -> Self {
        Self::new(RunningTask::on_worker())
    }

    fn task_id(self) -> Option<usize> {
        Some((self.0 >> u8::BITS) as usize).filter(|&id| id != 0 && self.0 & 1 == 1)
    }
}
