//! A point that a number of callers pass together.

#![forbid(unsafe_code)]

use std::task::Poll;

use crate::wait::{
    Limit, Object, WaitError, WaitKind, WaitList, WaitReason, WaitStrategy, Waiter, WakeupSource,
    block, pend,
};

static WAIT: WaitKind = WaitKind::new("Barrier", Object::Address);

/// Holds callers until a number of them have come, and then lets them all go, like
/// [`std::sync::Barrier`]. It can be used again at once.
///
/// ```
/// use fibrant::sync::Barrier;
///
/// let barrier = Barrier::new(3);
/// let leaders = fibrant::scope(|s| {
///     let tasks = [(); 3].map(|()| s.spawn(|| barrier.wait().unwrap().is_leader()));
///     tasks.map(|task| u32::from(task.join().unwrap()))
/// });
/// assert_eq!(leaders.iter().sum::<u32>(), 1);
/// ```
#[derive(Debug)]
pub struct Barrier {
    parties: usize,
    round: WaitList<Round>,
}

struct Round {
    number: u64,
    arrived: usize,
}

impl Barrier {
    /// A barrier for `parties` callers. Zero works like one.
    pub const fn new(parties: usize) -> Self {
        Self { parties, round: WaitList::new(Round { number: 0, arrived: 0 }) }
    }

    /// Waits for the others.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If the caller is interrupted first. It then no longer counts as having come.
    pub fn wait(&self) -> Result<BarrierWaitResult, WaitError> {
        block(Arrival { barrier: self, round: 0 }, Limit::AMBIENT)
    }

    /// The twin of [`wait`](Self::wait). If it is dropped before the last caller comes, it no
    /// longer counts as having come.
    pub fn wait_async(&self) -> impl Future<Output = BarrierWaitResult> + Send + Sync {
        pend(Arrival { barrier: self, round: 0 })
    }
}

/// What [`Barrier::wait`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BarrierWaitResult(bool);

impl BarrierWaitResult {
    /// True for one caller of each round: the last to come.
    pub fn is_leader(&self) -> bool {
        self.0
    }
}

struct Arrival<'a> {
    barrier: &'a Barrier,
    round: u64,
}

impl<'a> WaitStrategy<'a> for Arrival<'a> {
    type Output = BarrierWaitResult;

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<BarrierWaitResult> {
        let mut round = self.barrier.round.lock();
        round.arrived += 1;
        if round.arrived < self.barrier.parties {
            self.round = round.number;
            round.enqueue(waiter);
            return Poll::Pending;
        }
        *round = Round { number: round.number + 1, arrived: 0 };
        round.notify_all();
        Poll::Ready(BarrierWaitResult(true))
    }

    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<BarrierWaitResult> {
        if source != WakeupSource::Notified {
            // The round may have been completed with it, after it had left the list.
            let mut round = self.barrier.round.lock();
            if round.number == self.round {
                round.arrived -= 1;
                return Poll::Pending;
            }
        }
        Poll::Ready(BarrierWaitResult(false))
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(WAIT.of(self.barrier))
    }
}
