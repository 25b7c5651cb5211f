//! A primitive of your own, in safe code: `cargo run --example latch`.
//!
//! One `WaitStrategy` serves tasks, plain threads and futures, and obeys deadlines.

use std::task::Poll;
use std::thread;
use std::time::Duration;

use fibrant::WaitError;
use fibrant::wait::{self, WaitList, WaitStrategy, Waiter};

/// Opens for good when it has been counted down to zero.
struct Latch(WaitList<usize>);

impl Latch {
    fn count_down(&self) {
        let mut left = self.0.lock();
        *left = left.saturating_sub(1);
        if *left == 0 {
            left.notify_all();
        }
    }

    fn wait(&self) -> Result<(), WaitError> {
        wait::wait_for(Opening(self))
    }

    fn wait_async(&self) -> impl Future<Output = ()> {
        wait::wait_async(Opening(self))
    }
}

struct Opening<'a>(&'a Latch);

impl<'a> WaitStrategy<'a> for Opening<'a> {
    type Output = ();

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<()> {
        // The check and the enqueue are under one lock, so no `count_down` falls between them.
        let mut left = self.0.0.lock();
        if *left == 0 {
            return Poll::Ready(());
        }
        left.enqueue(waiter);
        Poll::Pending
    }
}

fn main() {
    let latch = Latch(WaitList::new(2));
    println!("too early: {:?}", fibrant::with_timeout(Duration::from_millis(5), || latch.wait()));
    thread::scope(|threads| {
        threads.spawn(|| println!("a thread: {:?}", latch.wait()));
        threads
            .spawn(|| println!("a future: {:?}", futures::executor::block_on(latch.wait_async())));
        fibrant::scope(|tasks| {
            tasks.spawn(|| println!("a task: {:?}", latch.wait()));
            tasks.spawn(|| latch.count_down());
            tasks.spawn(|| latch.count_down());
        });
    });
}
