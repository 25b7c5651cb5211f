//! The programs, written once. Each checks its result, and gives its number of operations.

macro_rules! programs {
    () => {
        use std::pin::Pin;
        use std::sync::Arc;
        use std::time::Duration;

        use fastrand::Rng;

        use crate::harness::{Workload, units};
        use crate::sizes::sum_below;

        pub fn program(name: &str) -> Pin<Box<dyn Workload>> {
            match name {
                "ring" => Box::pin(ring()),
                "pool" => Box::pin(pool()),
                "request" => Box::pin(request()),
                "hotspots" => Box::pin(hotspots()),
                "filters" => Box::pin(chain(200, 2000, 0)),
                "stages" => Box::pin(chain(4, 20_000, 1500)),
                "clients" => Box::pin(clients()),
                "publisher" => Box::pin(publisher()),
                "accounts" => Box::pin(accounts()),
                "mesh" => Box::pin(mesh()),
                "divide" => divide(15),
                "small_scopes" => Box::pin(sleeping_scopes(100, 32)),
                "large_scope" => Box::pin(sleeping_scopes(1, 6400)),
                _ => panic!("there is no program '{name}'"),
            }
        }

        async fn sum_of(tasks: Vec<JoinHandle<u64>>) -> u64 {
            let mut sum = 0;
            for task in tasks {
                sum += join(task).await;
            }
            sum
        }

        /// 500 tasks pass one token round. An operation is a hop.
        async fn ring() -> u64 {
            const TASKS: usize = 500;
            const LAPS: u64 = 800;
            let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..TASKS).map(|_| bounded(1)).unzip();
            send(&senders[0], 0u64).await;
            senders.rotate_left(1);
            let start = |(index, (tx, mut rx))| {
                spawn(async move {
                    for lap in 0..LAPS {
                        let hops = recv(&mut rx).await.unwrap();
                        assert_eq!(hops, lap * TASKS as u64 + index as u64);
                        if (lap, index) != (LAPS - 1, TASKS - 1) {
                            send(&tx, hops + 1).await;
                        }
                    }
                    LAPS
                })
            };
            sum_of(senders.into_iter().zip(receivers).enumerate().map(start).collect()).await
        }

        /// One producer, 16 consumers of one channel, and one collector. An operation is a job.
        async fn pool() -> u64 {
            const JOBS: u64 = 40_000;
            let ((jobs, queue), (results, mut collected)) = (shared(64), bounded(64));
            for _ in 0..16 {
                let (mut queue, results) = (queue.clone(), results.clone());
                spawn(async move {
                    while let Some(job) = recv_shared(&mut queue).await {
                        units(2000);
                        send(&results, job).await;
                    }
                    0
                });
            }
            drop(results);
            spawn(async move {
                for job in 0..JOBS {
                    send_shared(&jobs, job).await;
                }
                0
            });
            let mut sum = 0;
            while let Some(job) = recv(&mut collected).await {
                sum += job;
            }
            assert_eq!(sum, sum_below(JOBS));
            JOBS
        }

        /// Starts `$count` actors, which answer each question with its number plus one.
        macro_rules! actors {
            ($count:expr) => {{
                let start = |_| {
                    let (tx, mut rx) = bounded::<(u64, oneshot::Sender<u64>)>(64);
                    spawn(async move {
                        while let Some((question, reply)) = recv(&mut rx).await {
                            reply.send(question + 1).unwrap();
                        }
                        0
                    });
                    tx
                };
                (0..$count).map(start).collect::<Vec<_>>()
            }};
        }

        macro_rules! ask {
            ($actor:expr, $question:expr) => {{
                let (reply, answered) = oneshot::channel();
                send($actor, ($question, reply)).await;
                answer(answered).await
            }};
        }

        /// 256 clients make requests. Each has a timeout and four children, which take a permit and
        /// ask an actor. An operation is a request.
        async fn request() -> u64 {
            const EACH: u64 = 100;
            let service = Arc::new((Semaphore::new(64), actors!(4)));
            let client = |_| {
                let service = Arc::clone(&service);
                spawn(async move {
                    let child = |index: u64| {
                        let service = Arc::clone(&service);
                        async move {
                            let (permits, actors) = &*service;
                            let _permit = op!(permits.acquire | acquire_async()).unwrap();
                            let answer = ask!(&actors[index as usize], index);
                            units(200);
                            answer
                        }
                    };
                    for _ in 0..EACH {
                        assert_eq!(within(Duration::from_secs(60), children(4, child)).await, 10);
                        units(500);
                    }
                    EACH
                })
            };
            sum_of((0..256).map(client).collect()).await
        }

        /// Of 64 handlers, two at random are busy in each phase. An operation is one of their steps.
        async fn hotspots() -> u64 {
            const STEPS: u64 = 200;
            let (done, mut phase_ends) = bounded(2);
            let start = |_| {
                let ((tx, mut rx), done) = (bounded::<()>(1), done.clone());
                spawn(async move {
                    while recv(&mut rx).await.is_some() {
                        for _ in 0..STEPS {
                            units(20_000);
                            yield_now().await;
                        }
                        send(&done, STEPS).await;
                    }
                    0
                });
                tx
            };
            let (mut handlers, mut random): (Vec<_>, _) =
                ((0..64).map(start).collect(), Rng::with_seed(1));
            let mut steps = 0;
            for _ in 0..24 {
                random.shuffle(&mut handlers);
                for handler in &handlers[..2] {
                    send(handler, ()).await;
                }
                for _ in 0..2 {
                    steps += recv(&mut phase_ends).await.unwrap();
                }
            }
            steps
        }

        /// Each of a chain of tasks works on a message and passes it on, which is an operation.
        async fn chain(tasks: u64, messages: u64, work: u64) -> u64 {
            let (source, mut end) = bounded(16);
            spawn(async move {
                for message in 0..messages {
                    send(&source, message).await;
                }
                0
            });
            for _ in 0..tasks {
                let (tx, next) = bounded(16);
                let mut rx = std::mem::replace(&mut end, next);
                spawn(async move {
                    while let Some(message) = recv(&mut rx).await {
                        units(work);
                        send(&tx, message + 1).await;
                    }
                    0
                });
            }
            for message in 0..messages {
                assert_eq!(recv(&mut end).await, Some(message + tasks));
            }
            tasks * messages
        }

        /// 100 clients ask 8 actors at random. An operation is a question and its answer.
        async fn clients() -> u64 {
            const EACH: u64 = 2000;
            let actors = Arc::new(actors!(8));
            let client = |seed| {
                let (actors, mut random) = (Arc::clone(&actors), Rng::with_seed(seed));
                spawn(async move {
                    for question in 0..EACH {
                        assert_eq!(ask!(&actors[random.usize(..8)], question), question + 1);
                    }
                    EACH
                })
            };
            sum_of((0..100).map(client).collect()).await
        }

        /// 2,000 subscribers acknowledge each message before the next. An operation is a delivery.
        async fn publisher() -> u64 {
            const SUBSCRIBERS: u32 = 2000;
            const MESSAGES: u64 = 150;
            let (news, _) = broadcast::channel(16);
            let unread = Arc::new(std::sync::atomic::AtomicU32::new(0));
            let (all_read, mut acknowledged) = bounded(1);
            let subscriber = |_| {
                let (mut news, unread, all_read) =
                    (news.subscribe(), Arc::clone(&unread), all_read.clone());
                spawn(async move {
                    for expected in 0..MESSAGES {
                        assert_eq!(op!(news.recv | recv_async()).unwrap(), expected);
                        if unread.fetch_sub(1, std::sync::atomic::Ordering::SeqCst) == 1 {
                            send(&all_read, ()).await;
                        }
                    }
                    MESSAGES
                })
            };
            let subscribers = (0..SUBSCRIBERS).map(subscriber).collect();
            for message in 0..MESSAGES {
                unread.store(SUBSCRIBERS, std::sync::atomic::Ordering::SeqCst);
                news.send(message).unwrap();
                recv(&mut acknowledged).await.unwrap();
            }
            sum_of(subscribers).await
        }

        /// 64 tellers move money between 16 accounts, and work with both locked and with neither.
        /// An operation is a transfer.
        async fn accounts() -> u64 {
            const EACH: u64 = 1500;
            let accounts: Arc<[_; 16]> = Arc::new(std::array::from_fn(|_| Mutex::new(0i64)));
            let teller = |seed| {
                let (accounts, mut random) = (Arc::clone(&accounts), Rng::with_seed(seed));
                spawn(async move {
                    for _ in 0..EACH {
                        let low = random.usize(..15);
                        let (from, to) = (&accounts[low], &accounts[random.usize(low + 1..16)]);
                        let (mut from, mut to) =
                            (op!(from.lock | lock_async()), op!(to.lock | lock_async()));
                        units(300);
                        (*from, *to) = (*from - 1, *to + 1);
                        drop((from, to));
                        units(600);
                    }
                    EACH
                })
            };
            let transfers = sum_of((0..64).map(teller).collect()).await;
            assert_eq!(accounts.iter().map(|account| *account.try_lock().unwrap()).sum::<i64>(), 0);
            transfers
        }

        /// 120 tasks forward as many messages to each other at random. An operation is a hop.
        async fn mesh() -> u64 {
            const TASKS: usize = 120;
            const HOPS: u64 = 4000;
            let (inboxes, receivers): (Vec<_>, Vec<_>) = (0..TASKS).map(|_| unbounded()).unzip();
            let (inboxes, (arrived, mut arrivals)) = (Arc::new(inboxes), bounded(TASKS));
            let start = |(seed, mut inbox)| {
                let (inboxes, arrived) = (Arc::clone(&inboxes), arrived.clone());
                let mut random = Rng::with_seed(seed);
                spawn(async move {
                    let mut forwarded = 0;
                    while let Some(Some(left)) = recv_posted(&mut inbox).await {
                        if left == 0 {
                            send(&arrived, ()).await;
                        } else {
                            post(&inboxes[random.usize(..TASKS)], Some(left - 1));
                            forwarded += 1;
                        }
                    }
                    forwarded
                })
            };
            let tasks = (0..).zip(receivers).map(start).collect();
            inboxes.iter().for_each(|inbox| post(inbox, Some(HOPS)));
            for _ in 0..TASKS {
                recv(&mut arrivals).await.unwrap();
            }
            inboxes.iter().for_each(|inbox| post(inbox, None));
            assert_eq!(sum_of(tasks).await, TASKS as u64 * HOPS);
            TASKS as u64 * HOPS
        }

        /// A binary tree of tasks, which work in its leaves. An operation is a leaf.
        fn divide(depth: u32) -> Pin<Box<dyn Workload>> {
            Box::pin(async move {
                if depth > 0 {
                    return children(2, |_| divide(depth - 1)).await;
                }
                units(3000);
                1
            })
        }

        /// Each child holds its worker for a millisecond. An operation is a scope.
        async fn sleeping_scopes(scopes: u64, size: u64) -> u64 {
            let child = |_| async {
                std::thread::sleep(Duration::from_millis(1));
                1
            };
            for _ in 0..scopes {
                assert_eq!(children(size, child).await, size);
            }
            scopes
        }
    };
}
pub(super) use programs;
