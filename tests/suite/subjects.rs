//! Every primitive in one shape, for the suites that apply to all of them.

use std::io::{Read, Write};
use std::sync::Arc;

use fibrant::WaitError;
use fibrant::sync::*;
use futures::FutureExt;
use futures::future::BoxFuture;

/// What one `give` does for the waiters.
#[derive(Clone, Copy, PartialEq)]
pub enum Giving {
    /// It lets one through. The next `give` comes only after that one has returned.
    OneEach,
    /// It lets all through, now and later.
    AllAtOnce,
    /// It meets the one waiter, and is spent as that is woken.
    Meeting,
}

/// A primitive in a state in which callers have to wait.
#[derive(Clone)]
pub struct Subject {
    pub name: &'static str,
    pub giving: Giving,
    pub interruptible: bool,
    pub wait: Arc<dyn Fn() -> Result<(), WaitError> + Send + Sync>,
    pub wait_async: Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>,
    pub give: Arc<dyn Fn() + Send + Sync>,
}

/// Guards are kept in fixtures, and so have to borrow for ever.
fn keep<T: Sync>(value: T) -> &'static T {
    static KEPT: std::sync::Mutex<Vec<&'static dyn Sync>> = std::sync::Mutex::new(Vec::new());
    let kept = Box::leak(Box::new(value));
    KEPT.lock().unwrap().push(kept);
    kept
}

/// Holds a guard for the waiter that took it, until the next `give`.
struct Held<G>(std::sync::Mutex<Option<G>>);

impl<G: Send> Held<G> {
    fn new(guard: G) -> &'static Self {
        keep(Self(Some(guard).into()))
    }

    fn put(&self, guard: G) {
        assert!(self.0.lock().unwrap().replace(guard).is_none(), "two hold the lock");
    }

    fn release(&self) {
        let guard = self.0.lock().unwrap().take();
        drop(guard.expect("nobody holds the lock"));
    }
}

/// For a `give` that has to wait for a waiter if there is none yet.
fn now_or_later<F: Future<Output: Send> + Send + 'static>(attempt: impl Fn() -> F) {
    if attempt().now_or_never().is_none() {
        fibrant::spawn_async(attempt());
    }
}

macro_rules! subject {
    ($name:literal, $giving:ident, $wait:expr, $wait_async:expr, $give:expr) => {
        Subject {
            name: $name,
            giving: Giving::$giving,
            interruptible: true,
            wait: Arc::new(move || $wait),
            wait_async: Arc::new(move || Box::pin(async move { _ = $wait_async })),
            give: Arc::new(move || _ = $give),
        }
    };
}

/// Each is made for at most the given number of waits.
pub const SUBJECTS: &[fn(usize) -> Subject] = &[
    |_| {
        let lock = keep(Mutex::new(()));
        let held = Held::new(lock.lock());
        subject!(
            "Mutex",
            OneEach,
            lock.lock_interruptible().map(|g| held.put(g)),
            held.put(lock.lock_async().await),
            held.release()
        )
    },
    |_| {
        let lock = keep(RwLock::new(()));
        let held = Held::new(lock.write());
        subject!(
            "RwLock::write",
            OneEach,
            lock.write_interruptible().map(|g| held.put(g)),
            held.put(lock.write_async().await),
            held.release()
        )
    },
    |_| {
        let lock = keep(RwLock::new(()));
        let held = Held::new(lock.write());
        subject!(
            "RwLock::read",
            AllAtOnce,
            lock.read_interruptible().map(drop),
            lock.read_async().await,
            held.release()
        )
    },
    |_| {
        let lock = keep(KeyedMutex::new());
        let held = Held::new(lock.lock(1));
        subject!(
            "KeyedMutex",
            OneEach,
            lock.lock_interruptible(1).map(|g| held.put(g)),
            held.put(lock.lock_async(1).await),
            held.release()
        )
    },
    |_| {
        let rcu = keep(Rcu::new(0u8));
        let held = Held::new(rcu.write());
        let subject = subject!(
            "Rcu",
            OneEach,
            Ok(rcu.write()).map(|g| held.put(g)),
            held.put(rcu.write_async().await),
            held.release()
        );
        Subject { interruptible: false, ..subject }
    },
    |_| {
        let permits = keep(Semaphore::new(3));
        let held = Held::new(permits.acquire_many(2).unwrap());
        subject!(
            "Semaphore",
            OneEach,
            permits.acquire_many(2).map(|p| held.put(p)).map_err(|e| e.interruption().unwrap()),
            held.put(permits.acquire_many_async(2).await.unwrap()),
            held.release()
        )
    },
    |_| {
        let event = keep(Event::new());
        subject!("Event", AllAtOnce, event.wait(), event.wait_async().await, event.set())
    },
    |_| {
        let event = keep(Event::auto_reset());
        subject!("Event::auto_reset", OneEach, event.wait(), event.wait_async().await, event.set())
    },
    |_| {
        let (tokens, changed) = keep((Mutex::new(0), Condvar::new()));
        subject!(
            "Condvar",
            OneEach,
            changed
                .wait_while(tokens.lock(), |n| *n == 0)
                .map(|mut n| *n -= 1)
                .map_err(WaitError::from),
            *changed.wait_while_async(tokens.lock_async().await, |n| *n == 0).await -= 1,
            {
                *tokens.lock() += 1;
                changed.notify_one()
            }
        )
    },
    |_| {
        let barrier = keep(Barrier::new(2));
        subject!(
            "Barrier",
            Meeting,
            barrier.wait().map(drop),
            barrier.wait_async().await,
            now_or_later(|| barrier.wait_async())
        )
    },
    |_| {
        let cell = keep(OnceCell::new());
        let mut stuck = Box::pin(cell.get_or_init_async(std::future::pending));
        assert!(stuck.as_mut().now_or_never().is_none());
        let held = Held::new(stuck);
        subject!(
            "OnceCell",
            AllAtOnce,
            cell.get_or_try_init_interruptible(|| Ok(1)).map(drop),
            cell.get_or_init_async(async || 1).await,
            held.release()
        )
    },
    |_| {
        let (tx, rx) = keep(channel::bounded(1));
        subject!(
            "recv",
            OneEach,
            rx.recv().map_err(|e| e.interruption().unwrap()),
            rx.recv_async().await,
            tx.try_send(()).unwrap()
        )
    },
    |_| {
        let (tx, rx) = keep(channel::unbounded());
        subject!(
            "recv_many, unbounded",
            OneEach,
            rx.recv_many(&mut Vec::new(), 9).map(drop).map_err(|e| e.interruption().unwrap()),
            rx.recv_many_async(&mut Vec::new(), 9).await,
            tx.try_send(()).unwrap()
        )
    },
    |_| {
        let (tx, rx) = keep(channel::bounded(0));
        let give = || tx.try_send(()).map_err(|_| fibrant::spawn(|| tx.send(())));
        subject!(
            "recv, rendezvous",
            OneEach,
            rx.recv().map_err(|e| e.interruption().unwrap()),
            rx.recv_async().await,
            give()
        )
    },
    |_| {
        let (tx, rx) = keep(channel::bounded(1));
        tx.send(()).unwrap();
        subject!(
            "send",
            OneEach,
            tx.send(()).map_err(|e| e.interruption().unwrap()),
            tx.send_async(()).await,
            rx.try_recv().unwrap()
        )
    },
    |_| {
        let (tx, _) = keep(channel::bounded::<()>(1));
        let held = Held::new(tx.reserve().unwrap());
        subject!(
            "reserve",
            OneEach,
            tx.reserve().map(|p| held.put(p)).map_err(|e| e.interruption().unwrap()),
            held.put(tx.reserve_async().await.unwrap()),
            held.release()
        )
    },
    |_| {
        let (tx, rx) = keep(channel::bounded(0));
        subject!(
            "send, rendezvous",
            Meeting,
            tx.send(()).map_err(|e| e.interruption().unwrap()),
            tx.send_async(()).await,
            now_or_later(|| rx.recv_async())
        )
    },
    |_| {
        let (tx, rx) = oneshot::channel();
        let (tx, rx) = (Held::new(tx), keep(rx));
        subject!(
            "oneshot",
            AllAtOnce,
            rx.recv().err().and_then(|e| e.interruption()).map_or(Ok(()), Err),
            rx.recv_async().await,
            tx.0.lock().unwrap().take().unwrap().send(())
        )
    },
    |_| {
        let (tx, rx) = keep(watch::channel(0));
        subject!(
            "watch",
            AllAtOnce,
            rx.clone().changed().map_err(|e| e.interruption().unwrap()),
            rx.clone().changed_async().await,
            tx.send(1)
        )
    },
    |waits| {
        let tx = keep(broadcast::channel(4).0);
        let receivers =
            keep(std::sync::Mutex::new(Vec::from_iter((0..waits).map(|_| tx.subscribe()))));
        let next = || receivers.lock().unwrap().pop().unwrap();
        let cause = |error: broadcast::RecvError| WaitError::from_io(&error.into()).unwrap();
        subject!(
            "broadcast",
            AllAtOnce,
            next().recv().map_err(cause),
            next().recv_async().await,
            tx.send(())
        )
    },
    |_| {
        let ((tx, rx), never) = keep((channel::bounded(1), Event::new()));
        subject!(
            "select",
            OneEach,
            fibrant::select! { () = never.wait_async() => (), message = rx.recv_async() => message.unwrap() },
            fibrant::select_async! { () = never.wait_async() => (), message = rx.recv_async() => message.unwrap() },
            tx.try_send(()).unwrap()
        )
    },
    |_| {
        let go = keep(Event::new());
        let task = keep(fibrant::spawn(|| go.wait()));
        subject!("JoinHandle::wait", AllAtOnce, task.wait(), task.wait_async().await, go.set())
    },
    |_| {
        let (client, server) = crate::tcp::pair();
        let (client, server) = (Arc::new(client), Arc::new(server));
        let reader = Arc::clone(&server);
        // Not kept for ever, since descriptors are scarce.
        Subject {
            name: "TcpStream::read",
            giving: Giving::OneEach,
            interruptible: true,
            wait: Arc::new(move || {
                (&*reader).read_exact(&mut [0]).map_err(|e| WaitError::from_io(&e).unwrap())
            }),
            wait_async: Arc::new(move || {
                let server = Arc::clone(&server);
                Box::pin(async move { server.read_exact_async(&mut [0]).await.unwrap() })
            }),
            give: Arc::new(move || (&*client).write_all(&[0]).unwrap()),
        }
    },
];

/// Runs `check` on a fresh instance of each subject, and names the one that fails.
pub fn for_each_subject(waits: usize, check: impl Fn(Subject)) {
    for make in SUBJECTS {
        let subject = make(waits);
        let name = subject.name;
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(subject)));
        assert!(checked.is_ok(), "it failed for {name}");
    }
}
