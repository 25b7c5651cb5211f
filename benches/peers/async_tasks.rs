//! The workloads as async code, declared once for tokio and for fibrant.

/// Uses the functions and types that each module below puts in scope.
macro_rules! workloads {
    () => {
        use std::pin::Pin;
        use std::sync::Arc;

        use crate::harness::{Workload, work};
        use crate::sizes::*;

        pub async fn in_tasks<F: Workload>(count: u64, task: impl Fn(u64) -> F) -> u64 {
            let tasks: Vec<_> = (0..count).map(|index| spawn(task(index))).collect();
            let mut sum = 0;
            for task in tasks {
                sum += task.await.unwrap();
            }
            sum
        }

        pub async fn spawn_join() -> u64 {
            for _ in 0..BATCHES {
                assert_eq!(in_tasks(BATCH, |i| async move { i }).await, sum_below(BATCH));
            }
            BATCHES * BATCH
        }

        pub async fn spawn_chain() -> u64 {
            for i in 0..CHAIN {
                assert_eq!(spawn(async move { i }).await.unwrap(), i);
            }
            CHAIN
        }

        pub async fn skynet() -> u64 {
            /// Only inner nodes are boxed, which recursion needs.
            fn branch(first: u64, leaves: u64) -> Pin<Box<dyn Workload>> {
                let share = leaves / 10;
                Box::pin(in_tasks(10, move |i| async move {
                    if share == 1 { first + i } else { branch(first + i * share, share).await }
                }))
            }
            assert_eq!(branch(0, LEAVES).await, sum_below(LEAVES));
            LEAVES
        }

        pub async fn yielding() -> u64 {
            let task = |_| async {
                for _ in 0..YIELDS {
                    yield_now().await;
                }
                YIELDS
            };
            in_tasks(YIELDERS, task).await
        }

        pub async fn ping_pong<const TIMED: bool>() -> u64 {
            async fn next<const TIMED: bool>(rx: &mut Receiver<u64>) -> u64 {
                if TIMED { timeout(TIMEOUT, recv(rx)).await.unwrap() } else { recv(rx).await }
                    .unwrap()
            }
            let ((ping, mut pings), (pong, mut pongs)) = (bounded(1), bounded(1));
            let server = spawn(async move {
                for _ in 0..ROUND_TRIPS {
                    send(&pong, next::<TIMED>(&mut pings).await).await.unwrap();
                }
            });
            let client = spawn(async move {
                for i in 0..ROUND_TRIPS {
                    send(&ping, i).await.unwrap();
                    assert_eq!(next::<TIMED>(&mut pongs).await, i);
                }
            });
            server.await.unwrap();
            client.await.unwrap();
            ROUND_TRIPS
        }

        pub async fn mutex() -> u64 {
            let counter = Arc::new(Mutex::new(0));
            let task = |_| {
                let counter = Arc::clone(&counter);
                async move {
                    for i in 0..INCREMENTS {
                        let mut count = lock(&counter).await;
                        *count += 1;
                        if i % 16 == 15 {
                            yield_now().await;
                        }
                    }
                    INCREMENTS
                }
            };
            let total = in_tasks(LOCKERS, task).await;
            assert_eq!(*lock(&counter).await, total);
            total
        }

        pub async fn channel() -> u64 {
            let (tx, mut rx) = bounded(1024);
            for _ in 0..PRODUCERS {
                let tx = tx.clone();
                spawn(async move {
                    for i in 0..MESSAGES {
                        send(&tx, i).await.unwrap();
                    }
                });
            }
            drop(tx);
            let mut sum = 0;
            while let Some(message) = recv(&mut rx).await.into_iter().next() {
                sum += message;
            }
            assert_eq!(sum, PRODUCERS * sum_below(MESSAGES));
            PRODUCERS * MESSAGES
        }

        pub async fn pipeline() -> u64 {
            let ((tx, mut rx), (announce, mut started)) = (bounded(64), bounded(1));
            let consumer = spawn(async move {
                send(&announce, 0).await.unwrap();
                let mut count = 0;
                while recv(&mut rx).await.into_iter().next().is_some() {
                    work(STAGE);
                    count += 1;
                }
                count
            });
            recv(&mut started).await.unwrap();
            for i in 0..PIPELINE_MESSAGES {
                work(STAGE);
                send(&tx, i).await.unwrap();
            }
            drop(tx);
            consumer.await.unwrap()
        }

        pub async fn skew() -> u64 {
            let task = |task| async move {
                for _ in 0..SKEW_STEPS {
                    work(skew_step(task));
                    yield_now().await;
                }
                SKEW_STEPS
            };
            in_tasks(SKEWED, task).await
        }
    };
}

pub mod on_tokio {
    use tokio::spawn;
    use tokio::sync::mpsc::error::SendError;
    use tokio::sync::mpsc::{Receiver, Sender, channel as bounded};
    use tokio::sync::{Mutex, MutexGuard};
    use tokio::task::yield_now;
    use tokio::time::timeout;

    workloads!();

    fn send(tx: &Sender<u64>, value: u64) -> impl Future<Output = Result<(), SendError<u64>>> {
        tx.send(value)
    }

    fn recv(rx: &mut Receiver<u64>) -> impl Future<Output = Option<u64>> {
        rx.recv()
    }

    fn lock(mutex: &Mutex<u64>) -> impl Future<Output = MutexGuard<'_, u64>> {
        mutex.lock()
    }
}

pub mod on_fibrant {
    use fibrant::sync::channel::{Receiver, RecvError, SendError, Sender, bounded};
    use fibrant::sync::{Mutex, MutexGuard};
    use fibrant::{spawn_async as spawn, timeout_async as timeout, yield_now_async as yield_now};

    workloads!();

    fn send(tx: &Sender<u64>, value: u64) -> impl Future<Output = Result<(), SendError<u64>>> {
        tx.send_async(value)
    }

    fn recv(rx: &mut Receiver<u64>) -> impl Future<Output = Result<u64, RecvError>> {
        rx.recv_async()
    }

    fn lock(mutex: &Mutex<u64>) -> impl Future<Output = MutexGuard<'_, u64>> {
        mutex.lock_async()
    }
}
