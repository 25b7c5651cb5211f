//! The wait path, with races forced by strategies that cause them.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::{mem, thread};

use fibrant::WaitError::Cancelled;
use fibrant::wait::WakeupSource::{self, Notified};
use fibrant::wait::{self, Deadline, WaitList, WaitStrategy, Waiter};
use fibrant::{sleep, task, with_timeout};

use crate::support::*;

/// Joins `list`, then does `meanwhile`, and gives the source that it is told of.
struct Scripted<'a, F> {
    list: &'a WaitList,
    meanwhile: F,
}

fn scripted<'a, F: FnMut(&Waiter<'a>)>(list: &'a WaitList, meanwhile: F) -> Scripted<'a, F> {
    Scripted { list, meanwhile }
}

impl<'a, F: FnMut(&Waiter<'a>)> WaitStrategy<'a> for Scripted<'a, F> {
    type Output = WakeupSource;

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<WakeupSource> {
        self.list.lock().enqueue(waiter);
        (self.meanwhile)(waiter);
        Poll::Pending
    }

    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<WakeupSource> {
        Poll::Ready(source)
    }
}

/// Waits for a token, and takes a notification to mean that it should look again.
struct TakeToken<'a>(&'a WaitList<u32>);

impl<'a> WaitStrategy<'a> for TakeToken<'a> {
    type Output = ();

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<()> {
        let mut tokens = self.0.lock();
        if *tokens == 0 {
            tokens.enqueue(waiter);
            return Poll::Pending;
        }
        *tokens -= 1;
        Poll::Ready(())
    }
}

fn add_token(list: &WaitList<u32>) {
    let mut tokens = list.lock();
    *tokens += 1;
    tokens.notify_one();
}

fn as_each_caller(test: fn()) {
    limited(test);
    on(1, test);
    on(2, move || migratable().spawn(test).join().unwrap());
    on(2, move || fibrant::spawn_async(async move { fibrant::allow_waits(test) }).join().unwrap());
    on(1, move || fibrant::spawn_blocking(test).join().unwrap());
}

fn cancel_self() {
    task::current().inspect(|task| task.cancel_token().cancel());
}

#[test]
fn a_notification_that_comes_before_the_switch_is_kept() {
    as_each_caller(|| {
        let list = WaitList::new(());
        assert_eq!(wait::wait_for(scripted(&list, |_| _ = list.lock().notify_one())), Ok(Notified));
        let from_afar = |_: &_| thread::scope(|s| drop(s.spawn(|| list.lock().notify_all())));
        assert_eq!(wait::wait_for(scripted(&list, from_afar)), Ok(Notified));
        assert_eq!(
            wait::wait_for(scripted(&list, |waiter| waiter.waker().wake_by_ref())),
            Ok(Notified)
        );
    });
}

#[test]
fn a_notification_wins_over_a_deadline_and_a_deadline_over_cancellation() {
    as_each_caller(|| {
        let list = WaitList::new(());
        let past = Deadline::after(Duration::ZERO);
        // Each in a task of its own, since a call that is interrupted already runs no strategy.
        let cancelled_in_setup = |notify: bool, deadline| {
            let setup = |_: &_| {
                cancel_self();
                notify.then(|| list.lock().notify_one());
            };
            fibrant::scope(|s| {
                s.spawn(|| wait::wait_until(scripted(&list, setup), deadline)).join()
            })
        };
        assert_eq!(cancelled_in_setup(true, past).unwrap(), Ok(Notified));
        assert_eq!(cancelled_in_setup(false, past).unwrap(), Ok(WakeupSource::Deadline));
        assert_eq!(
            cancelled_in_setup(false, Deadline::NEVER).unwrap(),
            Ok(WakeupSource::Cancelled)
        );
        assert_eq!(wait::wait_until(scripted(&list, |_| ()), past), Ok(WakeupSource::Deadline));
        if task::current().is_some() {
            cancel_self();
            assert_eq!(wait::wait_for(TakeToken(&WaitList::new(1))), Err(Cancelled));
        }
        assert!(!list.lock().has_waiters());
    });
}

#[test]
fn a_waiter_that_all_sources_fire_for_is_resumed_once_and_notified() {
    on(1, || {
        let list = WaitList::new(());
        fibrant::scope(|s| {
            let waiter = s.spawn(|| {
                let source = with_timeout(ms(50), || wait::wait_for(scripted(&list, |_| ())));
                (source, fibrant::shield(|| sleep(ms(2))))
            });
            until(|| list.lock().has_waiters());
            thread::sleep(ms(60));
            waiter.cancel();
            let notified = thread::scope(|t| t.spawn(|| list.lock().notify_one()).join().unwrap());
            let expected = if notified { Notified } else { WakeupSource::Deadline };
            assert_eq!(waiter.join().unwrap(), (Ok(expected), Ok(())));
        });
    });
}

#[test]
fn a_wake_up_left_over_from_an_earlier_wait_does_no_harm() {
    as_each_caller(|| {
        let list = WaitList::new(());
        let mut stale = None;
        let keep = scripted(&list, |waiter| stale = Some(waiter.waker().clone()));
        wait::wait_until(keep, Deadline::after(Duration::ZERO)).unwrap();
        let wake_stale =
            |_: &_| thread::scope(|s| drop(s.spawn(|| stale.as_ref().unwrap().wake_by_ref())));
        let source = wait::wait_until(scripted(&list, wake_stale), Deadline::after(ms(5)));
        assert_eq!(source, Ok(WakeupSource::Deadline));
    });
}

#[test]
fn the_node_is_unlinked_when_a_strategy_panics_and_its_notification_is_passed_on() {
    as_each_caller(|| {
        let list = WaitList::new(());
        let (wakes, mut next) =
            (Count::default(), Box::pin(wait::wait_async(scripted(&list, |_| ()))));
        panic_message(|| {
            wait::wait_for(scripted(&list, |_| {
                assert!(wakes.poll(next.as_mut()).is_pending());
                list.lock().notify_one();
                panic_with("planned");
            }))
        });
        assert_eq!((wakes.get(), list.lock().has_waiters()), (1, false));
        let twice = || wait::wait_for(scripted(&list, |waiter| list.lock().enqueue(waiter)));
        assert!(panic_message(twice).contains("one wait list at a time"));
        assert!(!list.lock().has_waiters());
    });
}

#[test]
fn waiting_inside_a_strategy_panics() {
    as_each_caller(|| {
        let list = WaitList::new(());
        let waits: [fn(); 2] = [|| _ = sleep(ms(1)), fibrant::yield_now];
        for wait in waits {
            let blocking = || wait::wait_for(scripted(&list, |_| wait()));
            let future = || fibrant::block_on(wait::wait_async(scripted(&list, |_| wait())));
            assert!(panic_message(blocking).contains("must not wait"));
            assert!(panic_message(future).contains("must not wait"));
        }
        assert_eq!(sleep(ms(1)), Ok(()));
    });
}

#[test]
fn a_future_that_is_notified_and_dropped_passes_it_on() {
    let (list, wakes) = (WaitList::new(0), Count::default());
    let [mut first, mut second] = [(); 2].map(|()| Box::pin(wait::wait_async(TakeToken(&list))));
    assert!(
        Count::default().poll(first.as_mut()).is_pending()
            && wakes.poll(second.as_mut()).is_pending()
    );
    add_token(&list);
    assert_eq!(wakes.get(), 0);
    drop(first);
    assert_eq!(wakes.get(), 1);
    assert!(wakes.poll(second.as_mut()).is_ready());
}

#[test]
fn a_strategy_can_be_awaited_in_an_async_task() {
    on(1, || {
        let list = Arc::new(WaitList::new(0));
        let shared = Arc::clone(&list);
        let task = fibrant::spawn_async(async move { wait::wait_async(TakeToken(&shared)).await });
        settle();
        add_token(&list);
        task.join().unwrap();
    });
}

#[test]
fn a_leaked_future_leaves_no_dangling_pointer() {
    let (list, wakes) = (WaitList::new(0), Count::default());
    let mut leaked = Box::pin(wait::wait_async(TakeToken(&list)));
    assert!(wakes.poll(leaked.as_mut()).is_pending());
    mem::forget(leaked);
    let moved = Box::new(list);
    add_token(&moved);
    assert_eq!(wakes.get(), 1);
}

#[test]
fn a_waker_in_a_batch_may_drop_the_other_futures_of_that_batch() {
    limited(|| {
        static LIST: WaitList<u32> = WaitList::new(0);
        let others = Arc::new(std::sync::Mutex::new(Vec::new()));
        let to_drop = Arc::clone(&others);
        let waker = waker_fn(move || to_drop.lock().unwrap().clear());
        let mut first = pin!(wait::wait_async(TakeToken(&LIST)));
        assert!(first.as_mut().poll(&mut std::task::Context::from_waker(&waker)).is_pending());
        let wakes = Count::default();
        for _ in 0..50 {
            let mut other = Box::pin(wait::wait_async(TakeToken(&LIST)));
            assert!(wakes.poll(other.as_mut()).is_pending());
            others.lock().unwrap().push(other);
        }
        assert_eq!(LIST.lock().notify_all(), 51);
        // Their wakers had been taken before any ran.
        assert!(wakes.get() == 50 && !LIST.lock().has_waiters());
    });
}

#[test]
fn waiters_return_and_reuse_their_frames_while_their_notifier_is_still_at_work() {
    limited(|| {
        const TOKENS: u32 = 30_000;
        let (processor, list) = (processor(2), Arc::new(WaitList::new(0)));
        let (tokens, (report, taken)) = (Arc::clone(&list), std::sync::mpsc::channel());
        // Each waiter is a new task, whose record and stack are reused as soon as it returns.
        let take_one = move || {
            let soon = wait::Deadline::after(Duration::from_micros(3));
            if wait::wait_until(TakeToken(&tokens), soon).is_ok() {
                report.send(()).unwrap();
            }
        };
        for _ in 0..3 {
            let take_one = take_one.clone();
            processor.spawn(move || while fibrant::spawn(take_one.clone()).join().is_ok() {});
        }
        for _ in 0..TOKENS / 8 {
            (0..8).for_each(|_| add_token(&list));
            assert_eq!(taken.iter().take(8).count(), 8);
        }
        drop(processor);
        assert_eq!((*list.lock(), taken.try_iter().count()), (0, 0));
    });
}
