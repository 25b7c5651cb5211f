//! What differs between tokio and fibrant's two interfaces. Where tokio has no such primitive, it
//! gets what its users would build.

/// What fibrant's two interfaces have in common.
macro_rules! fibrant_basics {
    () => {
        use fibrant::sync::channel::{Receiver, Sender, bounded, unbounded as unbounded_channel};
        use fibrant::net::{TcpListener, TcpStream, UdpSocket, UnixStream};
        use fibrant::sync::*;
        use fibrant::fs;
        use fibrant::time::interval_at as ticks_from;
        use std::io::Read;
        use fibrant::task::TaskSet;
        use fibrant::{JoinHandle, spawn_blocking};

        type RendezvousSender = Sender<u64>;

        fibrant::task_local!(static LOCAL: std::cell::Cell<u64> = Default::default());

        fn rendezvous_channel() -> (Sender<u64>, Receiver<u64>) {
            bounded(0)
        }

        fn post<T>(tx: &Sender<T>, message: T) {
            tx.try_send(message).unwrap();
        }

        async fn snapshot(rcu: &Rcu<u64>) -> Snapshot<u64> {
            rcu.read()
        }

        /// Files have no twins.
        macro_rules! file_op {
            ($call:expr) => {
                fibrant::allow_waits(|| $call)
            };
        }

        async fn with_local(f: impl FnOnce()) {
            f();
        }

        async fn cancel_and_join(tasks: Vec<JoinHandle<()>>) {
            tasks.iter().for_each(JoinHandle::cancel);
            for task in tasks {
                let _ = outcome(task).await;
            }
        }

        async fn join(task: JoinHandle<()>) {
            outcome(task).await.unwrap();
        }
    };
}

/// What the two async flavours have in common.
macro_rules! async_basics {
    () => {
        use std::convert::{identity as outcome, identity as foreign};

        fn spawn_value<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
            spawn(async { f() })
        }
    };
}

#[expect(unused_mut, reason = "tokio's receivers need it")]
pub mod blocking {
    use std::io::Write;

    use futures::FutureExt;

    macro_rules! op {
        ($on:ident.$call:ident | $twin:ident($($argument:expr),*)) => { $on.$call($($argument),*) };
        ($on:ident::$call:ident | $twin:ident($argument:expr)) => { $on::$call($argument) };
    }

    fibrant_basics!();
    super::super::rows::rows!();
    super::super::io_rows::rows!();
    super::super::shape_rows::rows!();

    fn spawn(body: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        fibrant::spawn(|| body.now_or_never().unwrap())
    }

    fn spawn_value<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        fibrant::spawn(f)
    }

    async fn outcome<T>(task: JoinHandle<T>) -> Result<T, fibrant::JoinError> {
        task.join()
    }

    async fn foreign<F: Future>(future: F) -> F::Output {
        fibrant::wait(future).unwrap()
    }

    async fn sleep_until(due: Instant) {
        fibrant::sleep_until(due).unwrap();
    }

    async fn yield_now() {
        fibrant::yield_now();
    }

    async fn initialise(cell: &OnceCell<()>, init: impl Future<Output = ()>) {
        cell.get_or_init(|| init.now_or_never().unwrap());
    }

    async fn wait_for_nonzero<'a>(
        condvar: &Condvar,
        count: MutexGuard<'a, u32>,
    ) -> MutexGuard<'a, u32> {
        condvar.wait_while(count, |count| *count == 0).unwrap()
    }

    async fn reply(rx: oneshot::Receiver<u64>) -> u64 {
        rx.recv().unwrap()
    }

    async fn either(left: &mut Receiver<u64>, right: &mut Receiver<u64>) -> u64 {
        fibrant::select! { n = left.recv_async() => n, n = right.recv_async() => n }
            .unwrap()
            .unwrap()
    }

    async fn until_cancelled() {
        Event::new().wait().unwrap_err();
    }

    async fn ten_children() {
        fibrant::scope(|s| (0..10).for_each(|_| drop(s.spawn(|| ()))));
    }

    fn add_to_set(set: &mut TaskSet<()>) {
        set.spawn(|| ());
    }
}

#[expect(unused_mut, reason = "tokio's receivers need it")]
pub mod on_fibrant {
    use fibrant::{
        sleep_until_async as sleep_until, spawn_async as spawn, yield_now_async as yield_now,
    };

    macro_rules! op {
        ($on:ident.$call:ident | $twin:ident($($argument:expr),*)) => { $on.$twin($($argument),*).await };
        ($on:ident::$call:ident | $twin:ident($argument:expr)) => { $on::$twin($argument).await };
    }

    fibrant_basics!();
    super::super::rows::rows!();
    super::super::io_rows::rows!();
    super::super::shape_rows::rows!();

    async_basics!();

    async fn initialise(cell: &OnceCell<()>, init: impl Future<Output = ()>) {
        cell.get_or_init_async(|| init).await;
    }

    async fn wait_for_nonzero<'a>(
        condvar: &Condvar,
        count: MutexGuard<'a, u32>,
    ) -> MutexGuard<'a, u32> {
        condvar.wait_while_async(count, |count| *count == 0).await
    }

    async fn reply(rx: oneshot::Receiver<u64>) -> u64 {
        rx.await.unwrap()
    }

    async fn either(left: &mut Receiver<u64>, right: &mut Receiver<u64>) -> u64 {
        fibrant::select_async! { n = left.recv_async() => n, n = right.recv_async() => n }.unwrap()
    }

    async fn until_cancelled() {
        std::future::pending().await
    }

    /// A scope is blocking-looking, so async code uses a set, as it does on tokio.
    async fn ten_children() {
        let mut set = TaskSet::new();
        (0..10).for_each(|_| add_to_set(&mut set));
        while set.join_next_async().await.is_some() {}
    }

    fn add_to_set(set: &mut TaskSet<()>) {
        set.spawn_async(async {});
    }
}

pub mod on_tokio {
    use std::cell::Cell;
    use std::collections::HashMap;

    use tokio::fs;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream, UdpSocket, UnixStream};
    use tokio::sync::mpsc::{
        Receiver, Sender, UnboundedSender, channel as bounded, unbounded_channel,
    };
    use tokio::sync::{Notify as Condvar, *};
    use tokio::task::{JoinHandle, JoinSet as TaskSet, spawn, spawn_blocking, yield_now};

    macro_rules! op {
        ($on:ident.$call:ident | $twin:ident($($argument:expr),*)) => { $on.$call($($argument),*).await };
        ($on:ident::$call:ident | $twin:ident($argument:expr)) => { $on::$call($argument).await };
    }

    macro_rules! file_op {
        ($call:expr) => {
            $call.await
        };
    }

    super::super::rows::rows!();
    super::super::io_rows::rows!();
    super::super::shape_rows::rows!();

    async_basics!();

    fn sleep_until(due: Instant) -> tokio::time::Sleep {
        tokio::time::sleep_until(due.into())
    }

    tokio::task_local!(static LOCAL: Cell<u64>);

    fn ticks_from(start: std::time::Instant, period: std::time::Duration) -> tokio::time::Interval {
        tokio::time::interval_at(start.into(), period)
    }

    struct Event(Notify);

    impl Event {
        fn auto_reset() -> Self {
            Self(Notify::new())
        }

        fn set(&self) {
            self.0.notify_one();
        }

        fn wait(&self) -> futures::Notified<'_> {
            self.0.notified()
        }
    }

    struct Rcu<T>(RwLock<Arc<T>>);

    impl<T> Rcu<T> {
        fn new(value: T) -> Self {
            Self(RwLock::new(Arc::new(value)))
        }

        async fn store(&self, value: T) {
            *self.0.write().await = Arc::new(value);
        }
    }

    async fn snapshot(rcu: &Rcu<u64>) -> Arc<u64> {
        Arc::clone(&*rcu.0.read().await)
    }

    struct KeyedMutex<K>(std::sync::Mutex<HashMap<K, Arc<Mutex<()>>>>);

    /// Like fibrant's, it forgets a key that is no longer in use.
    struct KeyGuard<'a>(&'a KeyedMutex<u64>, u64, Option<OwnedMutexGuard<()>>);

    impl KeyedMutex<u64> {
        fn new() -> Self {
            Self(Default::default())
        }

        async fn lock(&self, key: u64) -> KeyGuard<'_> {
            let mutex = Arc::clone(self.0.lock().unwrap().entry(key).or_default());
            KeyGuard(self, key, Some(mutex.lock_owned().await))
        }
    }

    impl Drop for KeyGuard<'_> {
        fn drop(&mut self) {
            self.2.take();
            let mut keys = self.0.0.lock().unwrap();
            if let std::collections::hash_map::Entry::Occupied(entry) = keys.entry(self.1)
                && Arc::strong_count(entry.get()) == 1
            {
                entry.remove();
            }
        }
    }

    /// A message carries the means to acknowledge it.
    struct RendezvousSender(UnboundedSender<(u64, oneshot::Sender<()>)>);
    struct RendezvousReceiver(mpsc::UnboundedReceiver<(u64, oneshot::Sender<()>)>);

    fn rendezvous_channel() -> (RendezvousSender, RendezvousReceiver) {
        let (tx, rx) = unbounded_channel();
        (RendezvousSender(tx), RendezvousReceiver(rx))
    }

    impl RendezvousSender {
        fn send(&self, message: u64) -> oneshot::Receiver<()> {
            let (tx, taken) = oneshot::channel();
            post(&self.0, (message, tx));
            taken
        }
    }

    impl RendezvousReceiver {
        async fn recv(&mut self) -> Option<u64> {
            let (message, taken) = self.0.recv().await?;
            taken.send(()).ok().map(|()| message)
        }
    }

    fn post<T>(tx: &UnboundedSender<T>, message: T) {
        tx.send(message).unwrap();
    }

    async fn join(task: JoinHandle<()>) {
        task.await.unwrap();
    }

    async fn initialise(cell: &OnceCell<()>, init: impl Future<Output = ()>) {
        cell.get_or_init(|| init).await;
    }

    async fn wait_for_nonzero<'a>(
        condvar: &Condvar,
        mut count: MutexGuard<'a, u32>,
    ) -> MutexGuard<'a, u32> {
        while *count == 0 {
            let (mutex, mut notified) =
                (MutexGuard::mutex(&count), std::pin::pin!(condvar.notified()));
            notified.as_mut().enable();
            drop(count);
            notified.await;
            count = mutex.lock().await;
        }
        count
    }

    async fn reply(rx: oneshot::Receiver<u64>) -> u64 {
        rx.await.unwrap()
    }

    async fn either(left: &mut Receiver<u64>, right: &mut Receiver<u64>) -> u64 {
        tokio::select! { n = left.recv() => n, n = right.recv() => n }.unwrap()
    }

    async fn until_cancelled() {
        std::future::pending().await
    }

    async fn cancel_and_join(tasks: Vec<JoinHandle<()>>) {
        tasks.iter().for_each(JoinHandle::abort);
        for task in tasks {
            task.await.unwrap_err();
        }
    }

    async fn ten_children() {
        let mut set = TaskSet::new();
        (0..10).for_each(|_| add_to_set(&mut set));
        while set.join_next().await.is_some() {}
    }

    fn add_to_set(set: &mut TaskSet<()>) {
        set.spawn(async {});
    }

    async fn with_local(f: impl FnOnce()) {
        LOCAL.scope(Cell::new(0), async { f() }).await;
    }
}
