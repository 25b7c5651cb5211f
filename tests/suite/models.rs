//! Seeded random operations, compared with sequential models.
//!
//! The operations are futures that one thread polls, and only when they have been woken. So a lost
//! wake-up shows as an operation that the model has finished and the primitive has not.

use std::collections::{BTreeMap, VecDeque};
use std::task::Poll;

use fastrand::Rng;
use fibrant::sync::channel::{self, Permit};
use fibrant::sync::{Mutex, RwLock, Semaphore};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::support::Count;

const SEEDS: u64 = 150;
const STEPS: usize = 200;

/// Operations that have begun, by the step at which they did.
struct Pending<'a, T>(BTreeMap<usize, (Count, usize, LocalBoxFuture<'a, T>)>);

impl<'a, T> Pending<'a, T> {
    fn begin(&mut self, id: usize, future: LocalBoxFuture<'a, T>) {
        self.0.insert(id, (Count::default(), usize::MAX, future));
    }

    fn drop_any(&mut self, random: &mut Rng) -> Option<usize> {
        let id = *random.choice(self.0.keys())?;
        self.0.remove(&id).map(|_| id)
    }

    /// Polls until nothing is left that has been woken.
    fn finish(&mut self) -> BTreeMap<usize, T> {
        let mut finished = BTreeMap::new();
        while let Some((&id, (wakes, seen, future))) =
            self.0.iter_mut().find(|(_, op)| op.0.get() != op.1)
        {
            *seen = wakes.get();
            if let Poll::Ready(output) = wakes.poll(future.as_mut()) {
                self.0.remove(&id);
                finished.insert(id, output);
            }
        }
        finished
    }
}

trait Held {}

impl<T> Held for T {}

type Acquired<'a> = Option<Box<dyn Held + 'a>>;

fn held<'a>(guard: impl Sized + 'a) -> Acquired<'a> {
    Some(Box::new(guard))
}

/// The semaphore and both locks are a count of permits that are granted first come, first served.
fn check_permits<'a>(
    seed: u64,
    mut capacity: usize,
    sizes: &[usize],
    acquire: impl Fn(usize) -> LocalBoxFuture<'a, Acquired<'a>>,
    try_acquire: impl Fn(usize) -> Acquired<'a>,
    resize: Option<&dyn Fn(usize)>,
) {
    let mut random = Rng::with_seed(seed);
    let (mut pending, mut guards) = (Pending(BTreeMap::new()), BTreeMap::new());
    let (mut queue, mut holders) = (VecDeque::new(), BTreeMap::new());
    for step in 0..STEPS {
        let size = *random.choice(sizes).unwrap();
        let fits = |holders: &BTreeMap<_, usize>, size, capacity| {
            holders.values().sum::<usize>() + size <= capacity
        };
        match (random.u8(..10), resize) {
            (0..4, _) => {
                pending.begin(step, acquire(size));
                queue.push_back((step, size));
            }
            (4, _) => {
                let guard = try_acquire(size);
                assert_eq!(
                    guard.is_some(),
                    queue.is_empty() && fits(&holders, size, capacity),
                    "seed {seed}"
                );
                holders.extend(guard.is_some().then_some((step, size)));
                guards.extend(guard.map(|guard| (step, guard)));
            }
            (5, _) => {
                let dropped = pending.drop_any(&mut random);
                queue.retain(|&(id, _)| Some(id) != dropped);
            }
            (6, Some(resize)) => {
                capacity = random.usize(..6);
                resize(capacity);
            }
            _ => {
                let id = random.choice(holders.keys().copied()).unwrap_or(step);
                holders.remove(&id);
                guards.remove(&id);
            }
        }
        let mut expected = BTreeMap::new();
        queue.retain(|&(id, size)| size <= capacity.max(1) || expected.insert(id, false).is_some());
        while let Some((id, size)) =
            queue.pop_front_if(|&mut (_, size)| fits(&holders, size, capacity))
        {
            holders.insert(id, size);
            expected.insert(id, true);
        }
        let finished = pending.finish();
        let outcomes: BTreeMap<_, _> =
            finished.iter().map(|(&id, guard)| (id, guard.is_some())).collect();
        assert_eq!(outcomes, expected, "seed {seed}, step {step}");
        guards.extend(finished.into_iter().filter_map(|(id, guard)| Some((id, guard?))));
    }
}

#[test]
fn the_semaphore_matches_its_model() {
    for seed in 0..SEEDS {
        let semaphore = Semaphore::new(4);
        let acquire =
            |n| semaphore.acquire_many_async(n).map(|permit| held(permit.ok()?)).boxed_local();
        let try_acquire = |n| held(semaphore.try_acquire_many(n).ok()?);
        check_permits(
            seed,
            4,
            &[1, 1, 2, 3, 5],
            acquire,
            try_acquire,
            Some(&|n| semaphore.set_capacity(n)),
        );
        assert_eq!(semaphore.available_permits(), semaphore.capacity());
    }
}

#[test]
fn the_mutex_matches_its_model() {
    for seed in 0..SEEDS {
        let mutex = Mutex::new(());
        check_permits(
            seed,
            1,
            &[1],
            |_| mutex.lock_async().map(held).boxed_local(),
            |_| held(mutex.try_lock()?),
            None,
        );
        assert!(mutex.try_lock().is_some());
    }
}

#[test]
fn the_rwlock_matches_its_model() {
    for seed in 0..SEEDS {
        let lock = RwLock::new(());
        let acquire = |n| match n {
            1 => lock.read_async().map(held).boxed_local(),
            _ => lock.write_async().map(held).boxed_local(),
        };
        let try_acquire = |n| if n == 1 { held(lock.try_read()?) } else { held(lock.try_write()?) };
        check_permits(seed, STEPS, &[1, 1, 1, STEPS], acquire, try_acquire, None);
        assert!(lock.try_write().is_some());
    }
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Sent,
    Reserved,
    Received(usize),
    Closed,
}

/// A message is the number of the step that sent it.
#[derive(Default)]
struct ChannelModel {
    capacity: usize,
    messages: VecDeque<usize>,
    permits: usize,
    /// Each says whether it only reserves.
    senders: VecDeque<(usize, bool)>,
    receivers: VecDeque<usize>,
    closed: bool,
    finished: BTreeMap<usize, Outcome>,
}

impl ChannelModel {
    fn has_room(&self) -> bool {
        self.messages.len() + self.permits < self.capacity
    }

    fn take(&mut self) -> Option<usize> {
        self.messages.pop_front().or_else(|| {
            let (id, _) = self.senders.pop_front_if(|_| self.capacity == 0)?;
            self.finished.insert(id, Outcome::Sent);
            Some(id)
        })
    }

    fn settle(&mut self) -> BTreeMap<usize, Outcome> {
        if self.closed {
            self.finished.extend(self.senders.drain(..).map(|(id, _)| (id, Outcome::Closed)));
        }
        loop {
            if self.has_room()
                && let Some((id, reserves)) = self.senders.pop_front()
            {
                self.permits += usize::from(reserves);
                self.messages.extend((!reserves).then_some(id));
                self.finished.insert(id, if reserves { Outcome::Reserved } else { Outcome::Sent });
            } else if let Some(&id) = self.receivers.front()
                && let Some(outcome) =
                    self.take().map(Outcome::Received).or(self.closed.then_some(Outcome::Closed))
            {
                self.receivers.pop_front();
                self.finished.insert(id, outcome);
            } else {
                return std::mem::take(&mut self.finished);
            }
        }
    }
}

fn check_channel(seed: u64, capacity: usize) {
    let mut random = Rng::with_seed(seed);
    let (tx, rx) =
        if capacity == usize::MAX { channel::unbounded() } else { channel::bounded(capacity) };
    let mut model = ChannelModel { capacity, ..ChannelModel::default() };
    let mut permits: Vec<Permit<'_, usize>> = Vec::new();
    let mut pending = Pending(BTreeMap::new());
    for step in 0..STEPS {
        match random.u16(..400) {
            0 => {
                rx.close();
                model.closed = true;
            }
            1..100 => {
                let send = tx
                    .send_async(step)
                    .map(|sent| (sent.map_or(Outcome::Closed, |()| Outcome::Sent), None));
                pending.begin(step, send.boxed_local());
                model.senders.push_back((step, false));
            }
            100..200 => {
                pending.begin(
                    step,
                    rx.recv_async()
                        .map(|got| (got.map_or(Outcome::Closed, Outcome::Received), None))
                        .boxed_local(),
                );
                model.receivers.push_back(step);
            }
            200..240 => {
                let accepted = !model.closed
                    && (model.has_room() || (capacity == 0 && !model.receivers.is_empty()));
                assert_eq!(tx.try_send(step).is_ok(), accepted, "seed {seed}, step {step}");
                model.messages.extend(accepted.then_some(step));
            }
            240..290 => assert_eq!(rx.try_recv().ok(), model.take(), "seed {seed}, step {step}"),
            290..320 if capacity > 0 => {
                let reserve = tx.reserve_async().map(|got| {
                    got.map_or((Outcome::Closed, None), |p| (Outcome::Reserved, Some(p)))
                });
                pending.begin(step, reserve.boxed_local());
                model.senders.push_back((step, true));
            }
            320..360 if !permits.is_empty() => {
                let permit = permits.pop().unwrap();
                model.permits -= 1;
                if random.bool() {
                    assert_eq!(permit.send(step).is_ok(), !model.closed);
                    model.messages.extend((!model.closed).then_some(step));
                }
            }
            _ => {
                let dropped = pending.drop_any(&mut random);
                model.senders.retain(|&(id, _)| Some(id) != dropped);
                model.receivers.retain(|&id| Some(id) != dropped);
            }
        }
        let mut outcomes = BTreeMap::new();
        for (id, (outcome, permit)) in pending.finish() {
            outcomes.insert(id, outcome);
            permits.extend(permit);
        }
        assert_eq!(outcomes, model.settle(), "seed {seed}, capacity {capacity}, step {step}");
        assert_eq!(rx.len(), model.messages.len());
    }
}

#[test]
fn channels_match_their_model() {
    for capacity in [0, 1, 3, usize::MAX] {
        (0..SEEDS).for_each(|seed| check_channel(seed, capacity));
    }
}

#[test]
fn broadcast_matches_its_model() {
    use fibrant::sync::broadcast::{self, TryRecvError};
    const CAPACITY: usize = 3;
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let (tx, alive) = (broadcast::channel(CAPACITY).0, std::sync::Arc::new(()));
        let (mut sent, mut receivers) = (0, Vec::new());
        for _ in 0..STEPS {
            match (random.u8(..10), random.choice(0..receivers.len())) {
                (0, _) => receivers.push((tx.subscribe(), sent)),
                (1, Some(index)) => drop(receivers.swap_remove(index)),
                (2..7, Some(index)) => {
                    let (receiver, next) = &mut receivers[index];
                    let missed = usize::saturating_sub(sent - *next, CAPACITY);
                    let (expected, advance) = match missed {
                        0 if *next == sent => (Err(TryRecvError::Empty), 0),
                        0 => (Ok(*next), 1),
                        _ => (Err(TryRecvError::Lagged(missed as u64)), missed),
                    };
                    assert_eq!(
                        receiver.try_recv().map(|(number, _)| number),
                        expected,
                        "seed {seed}"
                    );
                    *next += advance;
                }
                _ => {
                    assert_eq!(tx.send((sent, alive.clone())).unwrap_or(0), receivers.len());
                    sent += usize::from(!receivers.is_empty());
                }
            }
            // A message is kept only for as long as somebody can still read it.
            let unread = receivers.iter().map(|(_, next)| CAPACITY.min(sent - next)).max();
            assert_eq!(
                std::sync::Arc::strong_count(&alive) - 1,
                unread.unwrap_or(0),
                "seed {seed}"
            );
        }
    }
}
