//! Collections that give their memory back after a burst.
//!
//! Each shrinks to twice its length once it is under a quarter full, so the cost is constant for
//! each item that passes through.

#![forbid(unsafe_code)]

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher, RandomState};
use std::ops::Deref;

/// A buffer of this size is not worth shrinking.
const KEPT_BYTES: usize = 1024;

/// The capacity to shrink to, if it is time to. It is at least `kept`.
#[inline(always)]
fn smaller_capacity<T>(len: usize, capacity: usize, kept: usize) -> Option<usize> {
    let kept = kept
        .max(const { KEPT_BYTES.div_ceil(if size_of::<T>() == 0 { 1 } else { size_of::<T>() }) });
    (size_of::<T>() > 0 && capacity > 2 * kept && len < capacity / 4).then(|| kept.max(2 * len))
}

pub(crate) trait Shrink {
    /// To be called after items have been removed. Room for `kept` of them stays.
    fn shrink_if_sparse(&mut self, kept: usize);
}

macro_rules! shrink {
    ($($buffer:ident),*) => {$(
        impl<T> Shrink for $buffer<T> {
            #[inline(always)]
            fn shrink_if_sparse(&mut self, kept: usize) {
                #[cold]
                #[inline(never)]
                fn shrink<T>(buffer: &mut $buffer<T>, capacity: usize) {
                    buffer.shrink_to(capacity);
                }
                if let Some(capacity) = smaller_capacity::<T>(self.len(), self.capacity(), kept) {
                    shrink(self, capacity);
                }
            }
        }
    )*};
}

shrink!(Vec, VecDeque);

/// A map that shrinks as entries are removed.
pub(crate) struct ShrinkingMap<K, V, S = RandomState> {
    map: HashMap<K, V, S>,
    /// The most that it has had room for. The map's own capacity falls as it fills with tombstones.
    room: usize,
}

impl<K, V, S: Default> Default for ShrinkingMap<K, V, S> {
    fn default() -> Self {
        Self { map: HashMap::default(), room: 0 }
    }
}

impl<K: Hash + Eq, V, S: BuildHasher> ShrinkingMap<K, V, S> {
    #[inline]
    pub(crate) fn insert(&mut self, key: K, value: V) {
        self.map.insert(key, value);
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.map.get_mut(key)
    }

    #[inline]
    pub(crate) fn remove_entry(&mut self, key: &K) -> Option<(K, V)> {
        self.room = self.room.max(self.map.capacity());
        let entry = self.map.remove_entry(key);
        if let Some(capacity) = smaller_capacity::<(K, V)>(self.map.len(), self.room, 0) {
            self.map.shrink_to(capacity);
            self.room = capacity;
        }
        entry
    }
}

impl<K, V, S> Deref for ShrinkingMap<K, V, S> {
    type Target = HashMap<K, V, S>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.map
    }
}

/// Values under keys that it hands out. Unlike a slab, it can shrink whichever keys are left.
pub(crate) struct Slots<T> {
    values: ShrinkingMap<usize, T, BuildHasherDefault<KeyHasher>>,
    next_key: usize,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { values: ShrinkingMap::default(), next_key: 0 }
    }
}

impl<T> Slots<T> {
    /// The key is never `usize::MAX`.
    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> usize {
        loop {
            // Where `usize` has 32 bits, the keys can come round to one that is still in use.
            let key = self.next_key;
            self.next_key = (key + 1) % usize::MAX;
            if let Entry::Vacant(slot) = self.values.map.entry(key) {
                slot.insert(value);
                return key;
            }
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: usize) -> Option<&T> {
        self.values.get(&key)
    }

    #[inline]
    pub(crate) fn remove(&mut self, key: usize) -> Option<T> {
        self.values.remove_entry(&key).map(|(_, value)| value)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    /// In no particular order.
    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.values.values()
    }
}

/// For keys that count up, and that nobody else chooses.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    #[inline]
    fn write_usize(&mut self, key: usize) {
        self.0 = (key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("a key is a usize");
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
