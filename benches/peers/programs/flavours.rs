//! What differs between tokio and fibrant's two interfaces. `op!(x.call | call_async())` is whichever
//! of the two the flavour uses. With closures nothing is ever pending, so `async` is only syntax.

/// What fibrant's two interfaces have in common.
macro_rules! fibrant_basics {
    () => {
        use fibrant::JoinHandle;
        use fibrant::sync::channel::{Receiver, Sender, bounded, bounded as shared, unbounded};
        use fibrant::sync::{Mutex, Semaphore, broadcast, oneshot};

        async fn send<T>(tx: &Sender<T>, message: T) {
            assert!(op!(tx.send | send_async(message)).is_ok());
        }

        fn post<T>(tx: &Sender<T>, message: T) {
            assert!(tx.try_send(message).is_ok());
        }

        async fn recv<T>(rx: &mut Receiver<T>) -> Option<T> {
            op!(rx.recv | recv_async()).ok()
        }

        use {recv as recv_posted, recv as recv_shared, send as send_shared};
    };
}

/// What the two async flavours have in common.
macro_rules! async_basics {
    () => {
        async fn join<T>(task: JoinHandle<T>) -> T {
            task.await.unwrap()
        }

        /// The sum of `count` children's results.
        async fn children<F: Workload>(count: u64, child: impl Fn(u64) -> F) -> u64 {
            sum_of((0..count).map(|index| spawn(child(index))).collect()).await
        }

        async fn within<F: Future>(limit: Duration, future: F) -> F::Output {
            timeout(limit, future).await.unwrap()
        }

        async fn answer(reply: oneshot::Receiver<u64>) -> u64 {
            reply.await.unwrap()
        }
    };
}

pub mod closures {
    use futures::FutureExt;

    macro_rules! op {
        ($on:ident.$call:ident | $twin:ident($($argument:expr),*)) => { $on.$call($($argument),*) };
    }

    fibrant_basics!();
    super::super::shapes::programs!();

    fn spawn(body: impl Workload) -> JoinHandle<u64> {
        fibrant::spawn(|| body.now_or_never().unwrap())
    }

    async fn join<T>(task: JoinHandle<T>) -> T {
        task.join().unwrap()
    }

    async fn children<F: Workload>(count: u64, child: impl Fn(u64) -> F) -> u64 {
        fibrant::scope(|s| {
            let start = |body: F| s.spawn(|| body.now_or_never().unwrap());
            let tasks: Vec<_> = (0..count).map(child).map(start).collect();
            tasks.into_iter().map(|task| task.join().unwrap()).sum()
        })
    }

    async fn within<F: Future>(limit: Duration, future: F) -> F::Output {
        fibrant::with_timeout(limit, || future.now_or_never().unwrap())
    }

    async fn answer(reply: oneshot::Receiver<u64>) -> u64 {
        reply.recv().unwrap()
    }

    async fn yield_now() {
        fibrant::yield_now();
    }
}

pub mod futures {
    use fibrant::{spawn_async as spawn, timeout_async as timeout, yield_now_async as yield_now};

    macro_rules! op {
        ($on:ident.$call:ident | $twin:ident($($argument:expr),*)) => { $on.$twin($($argument),*).await };
    }

    fibrant_basics!();
    async_basics!();
    super::super::shapes::programs!();
}

pub mod on_tokio {
    // tokio has no channel with several receivers, and this is the one that its users take.
    use async_channel::bounded as shared;
    use tokio::sync::mpsc::{self, channel as bounded, unbounded_channel as unbounded};
    use tokio::sync::{Mutex, Semaphore, broadcast, oneshot};
    use tokio::task::{JoinHandle, spawn, yield_now};
    use tokio::time::timeout;

    macro_rules! op {
        ($on:ident.$call:ident | $twin:ident($($argument:expr),*)) => { $on.$call($($argument),*).await };
    }

    async_basics!();
    super::super::shapes::programs!();

    async fn send<T>(tx: &mpsc::Sender<T>, message: T) {
        assert!(tx.send(message).await.is_ok());
    }

    async fn recv<T>(rx: &mut mpsc::Receiver<T>) -> Option<T> {
        rx.recv().await
    }

    fn post<T>(tx: &mpsc::UnboundedSender<T>, message: T) {
        assert!(tx.send(message).is_ok());
    }

    async fn recv_posted<T>(rx: &mut mpsc::UnboundedReceiver<T>) -> Option<T> {
        rx.recv().await
    }

    async fn send_shared<T>(tx: &async_channel::Sender<T>, message: T) {
        assert!(tx.send(message).await.is_ok());
    }

    async fn recv_shared<T>(rx: &mut async_channel::Receiver<T>) -> Option<T> {
        rx.recv().await.ok()
    }
}
