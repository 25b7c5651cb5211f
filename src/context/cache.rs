//! A worker's idle fibers. The last one returned is lent first, so its pages are hot.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::io;

use super::{CACHED_STACKS, Fiber, StackSpec};
use crate::support::Shrink;

pub(crate) struct FiberCache<M> {
    default: Shelf<M>,
    others: Vec<Shelf<M>>,
    /// How many it has mapped, less how many it has freed.
    balance: i64,
}

/// The idle fibers of one size, coldest first.
struct Shelf<M> {
    spec: StackSpec,
    fibers: VecDeque<Fiber<M>>,
    /// How many at the front have not been lent since the last `age`.
    untouched: usize,
    /// How many at the front had not been lent for a whole period at the last `age`.
    expired: usize,
    /// How many were left when the last one had been lent.
    lent_at: usize,
}

impl<M: Copy> Shelf<M> {
    fn new(spec: StackSpec) -> Self {
        Self { spec, fibers: VecDeque::new(), untouched: 0, expired: 0, lent_at: 0 }
    }

    #[inline]
    fn take(&mut self) -> Option<Fiber<M>> {
        let fiber = self.fibers.pop_back();
        let left = self.fibers.len();
        // No fiber has come back since the last was lent, so the next are cold too.
        if self.lent_at == left + 1 && left > CACHED_STACKS as usize {
            self.fibers[left - 2].prefetch();
        }
        self.lent_at = left;
        self.untouched = self.untouched.min(left);
        fiber
    }
}

impl<M: Copy> FiberCache<M> {
    pub(crate) fn new(default: StackSpec) -> Self {
        Self { default: Shelf::new(default), others: Vec::new(), balance: 0 }
    }

    #[inline(always)]
    pub(crate) fn take_default(&mut self) -> Option<Fiber<M>> {
        self.default.take()
    }

    /// A fiber of `size` bytes, or of the default size. It is mapped if need be.
    pub(crate) fn take(&mut self, size: Option<usize>) -> io::Result<Fiber<M>> {
        let shelf = self.shelf(size.unwrap_or(self.default.spec.size));
        let (spec, cached) = (shelf.spec, shelf.take());
        cached.map_or_else(|| Fiber::new(spec).inspect(|_| self.balance += 1), Ok)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.others.iter().chain([&self.default]).map(|shelf| shelf.fibers.len()).sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.default.fibers.is_empty() && self.others.is_empty()
    }

    #[inline]
    pub(crate) fn balance(&self) -> i64 {
        self.balance
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, fiber: Fiber<M>) {
        self.shelf(fiber.spec().size).fibers.push_back(fiber);
    }

    #[inline]
    fn shelf(&mut self, size: usize) -> &mut Shelf<M> {
        if size == self.default.spec.size { &mut self.default } else { self.other_shelf(size) }
    }

    #[cold]
    fn other_shelf(&mut self, size: usize) -> &mut Shelf<M> {
        let index = self.others.iter().position(|shelf| shelf.spec.size == size);
        let index = index.unwrap_or_else(|| {
            self.others.push(Shelf::new(StackSpec { size, ..self.default.spec }));
            self.others.len() - 1
        });
        &mut self.others[index]
    }

    /// Ends a period: the fibers that were not lent during it expire.
    pub(crate) fn age(&mut self) {
        self.others.retain(|shelf| !shelf.fibers.is_empty());
        self.others.shrink_if_sparse(0);
        for shelf in self.others.iter_mut().chain([&mut self.default]) {
            shelf.expired = shelf.untouched;
            shelf.untouched = shelf.fibers.len();
        }
    }

    /// Frees at most `limit` expired fibers, and says whether it stopped at that limit.
    pub(crate) fn free_expired(&mut self, mut limit: usize) -> bool {
        for shelf in self.others.iter_mut().chain([&mut self.default]) {
            let expired = shelf.expired.min(shelf.untouched);
            let count = expired.min(limit);
            shelf.fibers.drain(..count);
            shelf.fibers.shrink_if_sparse(0);
            shelf.expired = expired - count;
            shelf.untouched -= count;
            limit -= count;
            self.balance -= count as i64;
        }
        limit == 0
    }
}
