//! What a task waits for, and who holds a lock. Each is one word, which costs a wait one store, and
//! which a debugger can read as well as we can.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{any, mem, ptr};

use super::{TaskPtr, Worker};
use crate::support::os::Peeker;

macro_rules! topics {
    ($($(#[$doc:meta])* $topic:ident $name:literal,)*) => {
        /// The kind of a [`Subject`], and what its object is if that is not the primitive.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Topic { $($(#[$doc])* $topic,)* }

        impl Topic {
            const ALL: &[Self] = &[$(Self::$topic),*];
            pub(super) const NAMES: &[&str] = &[$($name),*];
        }
    };
}

topics! {
    /// One of another crate's. There is no object.
    Future "future",
    /// A function that gives the strategy's name.
    Custom "WaitStrategy",
    /// There is no object.
    Timer "timer",
    /// The task.
    Task "task",
    /// There is no object.
    Tasks "one of several tasks",
    /// A word that names the [`Holder`].
    Mutex "Mutex",
    /// Likewise.
    RwLock "RwLock",
    Semaphore "Semaphore",
    Event "Event",
    Condvar "Condvar",
    Barrier "Barrier",
    Message "message on channel",
    Room "room in channel",
    Oneshot "oneshot",
    Watch "watch",
    Broadcast "broadcast",
    /// The descriptor's number.
    Readable "input on descriptor",
    /// Likewise.
    Writable "room on descriptor",
}

const TOPIC_SHIFT: u32 = 56;
const OBJECT: u64 = (1 << TOPIC_SHIFT) - 1;
/// It is a future's, so the task may have others, which may even hold the lock.
const POLLED: u64 = 1 << 62;
/// It does have others.
const ONE_OF_SEVERAL: u64 = 1 << 63;
const FLAGS: u64 = POLLED | ONE_OF_SEVERAL;

/// What a wait is for: flags above a topic above an address. It is only ever a hint, and the address may
/// dangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject(u64);

impl Subject {
    pub(crate) const FUTURE: Self = Self::numbered(Topic::Future, 0);
    pub(crate) const TIMER: Self = Self::numbered(Topic::Timer, 0);
    pub(crate) const TASKS: Self = Self::numbered(Topic::Tasks, 0);

    #[inline(always)]
    const fn numbered(topic: Topic, object: usize) -> Self {
        Self((topic as u64) << TOPIC_SHIFT | object as u64 & OBJECT)
    }

    #[inline(always)]
    pub(crate) fn new<T>(topic: Topic, object: &T) -> Self {
        assert!(topic != Topic::Custom);
        Self::numbered(topic, ptr::from_ref(object).expose_provenance())
    }

    #[inline]
    pub(crate) fn descriptor(writing: bool, fd: std::os::fd::RawFd) -> Self {
        Self::numbered(if writing { Topic::Writable } else { Topic::Readable }, fd as usize)
    }

    #[inline]
    pub(crate) fn task(task: TaskPtr) -> Self {
        Self::numbered(Topic::Task, task.id())
    }

    #[inline]
    pub(crate) fn custom<S: ?Sized>() -> Self {
        Self::numbered(Topic::Custom, (any::type_name::<S> as *const ()).expose_provenance())
    }

    /// For a future that is pending: adds it to what the calling task waits for.
    #[inline(always)]
    pub(crate) fn note(self) {
        Worker::current().and_then(Worker::task).inspect(|&task| self.note_for(task));
    }

    #[inline(always)]
    pub(super) fn note_for(self, task: TaskPtr) {
        let (earlier, new) = (task.subject.get(), Self(self.0 | POLLED));
        task.subject.set(if earlier == Self::FUTURE { new } else { earlier.and(new) });
    }

    /// A timer says the least.
    #[cold]
    fn and(self, other: Self) -> Self {
        let shown = if other.topic() == Topic::Timer { self } else { other };
        Self(shown.0 | if self == other { 0 } else { ONE_OF_SEVERAL })
    }

    /// Forgets what the calling task's futures have noted.
    #[inline(always)]
    pub(crate) fn clear_notes() {
        Worker::current().and_then(Worker::task).inspect(|task| task.subject.set(Self::FUTURE));
    }

    pub(super) fn is_polled(self) -> bool {
        self.0 & POLLED != 0
    }

    pub(crate) fn topic(self) -> Topic {
        Topic::ALL[((self.0 & !FLAGS) >> TOPIC_SHIFT) as usize]
    }

    fn address(self) -> usize {
        (self.0 & OBJECT) as usize
    }

    pub(crate) fn name(self) -> &'static str {
        if self.topic() != Topic::Custom {
            return Topic::NAMES[self.topic() as usize];
        }
        let function = ptr::with_exposed_provenance::<()>(self.address());
        // SAFETY: only `custom` makes this topic, from a function of this type.
        unsafe { mem::transmute::<*const (), fn() -> &'static str>(function)() }
    }

    /// Tells it from others of its topic.
    pub(crate) fn object(self) -> Option<usize> {
        let has_none = [Topic::Future, Topic::Custom, Topic::Timer, Topic::Tasks];
        (!has_none.contains(&self.topic())).then_some(self.address())
    }

    /// Whether some one task may be what it takes to end the wait.
    pub(super) fn has_blocker(self) -> bool {
        matches!(self.topic(), Topic::Task | Topic::Mutex | Topic::RwLock)
            && self.0 & ONE_OF_SEVERAL == 0
    }

    /// The [id](TaskPtr::id) of that task: the one that is joined, or that has taken the lock.
    pub(crate) fn blocker(self, peeker: &Peeker) -> Option<usize> {
        match self.topic() {
            Topic::Task => Some(self.address()),
            Topic::Mutex | Topic::RwLock => Holder(peeker.peek(self.address())?).task_id(),
            _ => None,
        }
    }
}

/// A task's [`Subject`]. Relaxed: it guards no data.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct SubjectCell(AtomicU64);

impl SubjectCell {
    #[inline(always)]
    pub(crate) fn set(&self, subject: Subject) {
        self.0.store(subject.0, Relaxed);
    }

    #[inline]
    pub(super) fn get(&self) -> Subject {
        Subject(self.0.load(Relaxed))
    }
}

/// The task that has taken a lock, above the low byte of a word. The lowest bit says that the
/// lock is still held, and the others in that byte are the lock's own.
#[derive(Clone, Copy)]
pub(crate) struct Holder(pub(crate) u64);

impl Holder {
    pub(crate) const NONE: Self = Self(0);

    #[inline(always)]
    pub(crate) fn new(task: Option<TaskPtr>) -> Self {
        Self((task.map_or(0, TaskPtr::id) as u64) << u8::BITS | 1)
    }

    #[inline(always)]
    pub(crate) fn current() -> Self {
        Self::new(Worker::current().and_then(Worker::task))
    }

    fn task_id(self) -> Option<usize> {
        Some((self.0 >> u8::BITS) as usize).filter(|&id| id != 0 && self.0 & 1 == 1)
    }
}
