//! A hierarchical timing wheel that is exact to the nanosecond.
//!
//! Times are read as digits of six bits. An entry's *level* is the highest digit in which its
//! deadline differs from the wheel's origin, and its slot there is that digit. So the first slot of
//! the lowest level holds the earliest entry. When that is due, the origin moves up to it, which
//! spreads that slot over the levels below and leaves every other entry where it belongs.

use intrusive_collections::{LinkedList, UnsafeRef};

use super::Deadline;
use super::timer_queue::{Entry, EntryAdapter};

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

pub(super) struct Wheel {
    /// Never ahead of the clock. Deadlines before it count as equal to it.
    origin: Deadline,
    /// A bit for each level that has entries, and for each such slot.
    used_levels: u16,
    used_slots: [u64; LEVELS],
    slots: Box<[Slot]>,
}

struct Slot {
    entries: LinkedList<EntryAdapter>,
    /// The earliest deadline that has been here since the slot was last empty.
    earliest: Deadline,
}

impl Wheel {
    pub(super) fn new() -> Self {
        let empty = |_| Slot { entries: LinkedList::default(), earliest: Deadline::NEVER };
        Self {
            origin: Deadline::PAST,
            used_levels: 0,
            used_slots: [0; LEVELS],
            slots: (0..LEVELS * SLOTS).map(empty).collect(),
        }
    }

    /// No later than the earliest deadline.
    #[inline]
    pub(super) fn earliest(&self) -> Deadline {
        self.first_slot().map_or(Deadline::NEVER, |index| self.slots[index].earliest)
    }

    pub(super) fn insert(&mut self, entry: UnsafeRef<Entry>) {
        let index = self.slot_of(&entry);
        let slot = &mut self.slots[index];
        slot.earliest = slot.earliest.min(entry.deadline());
        slot.entries.push_back(entry);
        self.used_slots[index / SLOTS] |= 1 << (index % SLOTS);
        self.used_levels |= 1 << (index / SLOTS);
    }

    /// # Safety
    /// `entry` is in this wheel.
    pub(super) unsafe fn remove(&mut self, entry: &Entry) {
        let index = self.slot_of(entry);
        // SAFETY: an entry is always in the slot that its deadline and the origin give.
        unsafe { self.slots[index].entries.cursor_mut_from_ptr(entry) }.remove();
        self.vacate_if_empty(index);
    }

    /// Takes the earliest entry, if it is due at `now`.
    pub(super) fn pop_due(&mut self, now: Deadline) -> Option<UnsafeRef<Entry>> {
        loop {
            let index = self.first_slot().filter(|&index| self.slots[index].earliest <= now)?;
            let slot = &mut self.slots[index];
            // A slot of the lowest level is one nanosecond wide.
            if index < SLOTS {
                let entry = slot.entries.pop_front();
                self.vacate_if_empty(index);
                return entry;
            }
            self.origin = slot.earliest;
            let entries = slot.entries.take();
            self.vacate_if_empty(index);
            entries.into_iter().for_each(|entry| self.insert(entry));
        }
    }

    fn slot_of(&self, entry: &Entry) -> usize {
        let time = entry.deadline().max(self.origin).as_nanos();
        let level = ((time ^ self.origin.as_nanos()) | 1).ilog2() / DIGIT_BITS;
        level as usize * SLOTS + (time >> (level * DIGIT_BITS)) as usize % SLOTS
    }

    #[inline]
    fn first_slot(&self) -> Option<usize> {
        let level = self.used_levels.trailing_zeros() as usize;
        Some(level * SLOTS + self.used_slots.get(level)?.trailing_zeros() as usize)
    }

    fn vacate_if_empty(&mut self, index: usize) {
        let (slot, level) = (&mut self.slots[index], index / SLOTS);
        if slot.entries.is_empty() {
            slot.earliest = Deadline::NEVER;
            self.used_slots[level] &= !(1 << (index % SLOTS));
            self.used_levels &= !(u16::from(self.used_slots[level] == 0) << level);
        }
    }
}
