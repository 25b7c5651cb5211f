//! A lock for each key.

#![forbid(unsafe_code)]

use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::raw_mutex::RawMutex;
use crate::support::{ShrinkingMap, lock};
use crate::wait::{Limit, WaitError, fresh_now, in_callback, pend};

const SHARDS: usize = 16;

/// A [`Mutex`](super::Mutex) for each key, like userver's `MutexSet`: one caller at a time may
/// work on a user, a file or a cache entry. A key takes memory only while it is in use.
///
/// ```
/// use fibrant::sync::KeyedMutex;
///
/// let accounts = KeyedMutex::new();
/// let _alice = accounts.lock("alice");
/// assert!(accounts.try_lock("alice").is_none());
/// assert!(accounts.try_lock("bob").is_some());
/// ```
pub struct KeyedMutex<K> {
    hasher: RandomState,
    shards: Box<[CachePadded<Shard<K>>]>,
}

/// An OS lock, since the keys' own `Hash` and `Eq` run under it. They do so under a ban on waits.
type Shard<K> = std::sync::Mutex<Keys<K>>;

struct Keys<K> {
    in_use: ShrinkingMap<K, Entry>,
    /// Spares the next key an allocation.
    spare: Option<Arc<RawMutex>>,
}

struct Entry {
    mutex: Arc<RawMutex>,
    users: usize,
}

impl<K: Hash + Eq + Clone> KeyedMutex<K> {
    /// A set in which no key is locked.
    // Not inlined: a task that migrates must not keep the address of `RandomState`'s thread-local.
    #[inline(never)]
    pub fn new() -> Self {
        let shard = |_| Shard::new(Keys { in_use: ShrinkingMap::default(), spare: None }).into();
        Self { hasher: RandomState::new(), shards: (0..SHARDS).map(shard).collect() }
    }

    /// Waits for the lock on `key`.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn lock(&self, key: K) -> KeyGuard<'_, K> {
        self.lock_within(key, Limit::NONE).expect("a wait without a limit failed")
    }

    /// Waits for the lock on `key`.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If the caller is cancelled, or its ambient deadline comes, first.
    pub fn lock_interruptible(&self, key: K) -> Result<KeyGuard<'_, K>, WaitError> {
        self.lock_within(key, Limit::AMBIENT)
    }

    /// The twin of [`lock`](Self::lock). Dropping it gives up its turn to the next waiter.
    pub async fn lock_async(&self, key: K) -> KeyGuard<'_, K> {
        let user = self.enrol(key);
        mem::forget(pend(user.mutex.strategy()).await);
        KeyGuard(user)
    }

    /// Takes the lock on `key` if it is free.
    pub fn try_lock(&self, key: K) -> Option<KeyGuard<'_, K>> {
        let user = self.enrol(key);
        mem::forget(user.mutex.try_lock()?);
        Some(KeyGuard(user))
    }

    /// Waits at most `timeout` for the lock on `key`. Nothing else interrupts it.
    pub fn try_lock_for(&self, key: K, timeout: Duration) -> Option<KeyGuard<'_, K>> {
        self.lock_within(key, Limit::only(fresh_now().plus(timeout))).ok()
    }

    /// How many keys are locked or waited for.
    pub fn keys_in_use(&self) -> usize {
        self.shards.iter().map(|shard| lock(shard).in_use.len()).sum()
    }

    fn lock_within(&self, key: K, limit: Limit) -> Result<KeyGuard<'_, K>, WaitError> {
        let user = self.enrol(key);
        mem::forget(user.mutex.lock(limit)?);
        Ok(KeyGuard(user))
    }

    fn enrol(&self, key: K) -> User<'_, K> {
        let shard = &self.shards[self.hasher.hash_one(&key) as usize % SHARDS];
        // Outside the lock, as is its drop if the key is there already.
        let copy = key.clone();
        let mutex = in_callback(|| {
            let Keys { in_use, spare } = &mut *lock(shard);
            if let Some(entry) = in_use.get_mut(&copy) {
                entry.users += 1;
                return Err((Arc::clone(&entry.mutex), copy));
            }
            let mutex = spare.take().unwrap_or_else(|| Arc::new(RawMutex::new()));
            in_use.insert(copy, Entry { mutex: Arc::clone(&mutex), users: 1 });
            Ok(mutex)
        });
        User { shard, key, mutex: mutex.unwrap_or_else(|(mutex, _unused_copy)| mutex) }
    }
}

impl<K: Hash + Eq + Clone> Default for KeyedMutex<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> fmt::Debug for KeyedMutex<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedMutex").finish_non_exhaustive()
    }
}

/// Keeps a key's mutex in its shard.
struct User<'a, K: Hash + Eq> {
    shard: &'a Shard<K>,
    key: K,
    mutex: Arc<RawMutex>,
}

impl<K: Hash + Eq> Drop for User<'_, K> {
    fn drop(&mut self) {
        let _dropped_outside_the_lock = in_callback(|| {
            let Keys { in_use, spare } = &mut *lock(self.shard);
            let (key, mut entry) = in_use.remove_entry(&self.key)?;
            entry.users -= 1;
            if entry.users > 0 {
                in_use.insert(key, entry);
                return None;
            }
            *spare = Some(entry.mutex);
            Some(key)
        });
    }
}

/// The lock on one key of a [`KeyedMutex`].
#[must_use = "the lock is released when the guard is dropped"]
pub struct KeyGuard<'a, K: Hash + Eq>(User<'a, K>);

impl<K: Hash + Eq> KeyGuard<'_, K> {
    /// The key that is locked.
    pub fn key(&self) -> &K {
        &self.0.key
    }
}

impl<K: Hash + Eq> Drop for KeyGuard<'_, K> {
    fn drop(&mut self) {
        self.0.mutex.unlock();
    }
}

impl<K: Hash + Eq + fmt::Debug> fmt::Debug for KeyGuard<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyGuard").field(self.key()).finish()
    }
}
