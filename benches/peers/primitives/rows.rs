//! Each row's workload, written once. `op!(x.call | call_async())` is whichever of the two the
//! flavour uses. In the blocking-looking flavour nothing is ever pending, so the `async` is only
//! syntax.

macro_rules! rows {
    () => {
        use std::hint::black_box;
        use std::sync::Arc;

        const OPS: u64 = 96_000;

        /// Runs `task` in `count` tasks, with its index and its share of the operations.
        async fn share<S, F>(count: u64, state: S, task: impl Fn(Arc<S>, u64, u64) -> F) -> u64
        where
            F: Future<Output = ()> + Send + 'static,
        {
            let state = Arc::new(state);
            let start = |index| spawn(task(Arc::clone(&state), index, OPS / count));
            for task in (0..count).map(start).collect::<Vec<_>>() {
                join(task).await;
            }
            OPS
        }

        /// With several tasks, every fourth operation yields while it holds what it has taken.
        async fn hold<G>(guard: G, tasks: u64, step: u64) {
            if tasks > 1 && step.is_multiple_of(4) {
                yield_now().await;
            }
            drop(guard);
        }

        pub async fn mutex(tasks: u64) -> u64 {
            let task = |lock: Arc<Mutex<()>>, _, steps| async move {
                for step in 0..steps {
                    hold(op!(lock.lock | lock_async()), tasks, step).await;
                }
            };
            share(tasks, Mutex::new(()), task).await
        }

        /// One in ten writes.
        pub async fn rwlock(tasks: u64) -> u64 {
            let task = |lock: Arc<RwLock<()>>, index, steps| async move {
                for step in index..index + steps {
                    if step % 10 == 0 {
                        hold(op!(lock.write | write_async()), tasks, step).await;
                    } else {
                        hold(op!(lock.read | read_async()), tasks, step).await;
                    }
                }
            };
            share(tasks, RwLock::new(()), task).await
        }

        pub async fn semaphore(tasks: u64) -> u64 {
            let task = |permits: Arc<Semaphore>, _, steps| async move {
                for step in 0..steps {
                    hold(op!(permits.acquire | acquire_async()).unwrap(), tasks, step).await;
                }
            };
            share(tasks, Semaphore::new(4), task).await
        }

        pub async fn keyed_mutex(tasks: u64) -> u64 {
            let task = |keys: Arc<KeyedMutex<u64>>, index, steps| async move {
                for step in 0..steps {
                    hold(op!(keys.lock | lock_async((index + step) % 7)), tasks, step).await;
                }
            };
            share(tasks, KeyedMutex::new(), task).await
        }

        /// One in a hundred writes.
        pub async fn rcu(tasks: u64) -> u64 {
            let task = |rcu: Arc<Rcu<u64>>, _, steps| async move {
                for step in 0..steps {
                    if step % 100 == 0 {
                        op!(rcu.store | store_async(step));
                    }
                    hold(snapshot(&rcu).await, tasks, step).await;
                }
            };
            share(tasks, Rcu::new(0), task).await
        }

        /// Every task asks each of a row of empty cells.
        pub async fn once_cell(tasks: u64) -> u64 {
            let task = |cells: Arc<Vec<OnceCell<()>>>, _, _| async move {
                for (step, cell) in (0..).zip(cells.iter()) {
                    initialise(cell, hold((), tasks, step)).await;
                }
            };
            share(tasks, (0..OPS / tasks).map(|_| OnceCell::new()).collect(), task).await
        }

        /// A token goes round a ring of tasks.
        pub async fn event(tasks: u64) -> u64 {
            let ring: Vec<_> = (0..tasks).map(|_| Event::auto_reset()).collect();
            ring[0].set();
            let task = |ring: Arc<Vec<Event>>, index, steps| async move {
                for _ in 0..steps {
                    let own = &ring[index as usize];
                    let _ = op!(own.wait | wait_async());
                    ring[((index + 1) % tasks) as usize].set();
                }
            };
            share(tasks, ring, task).await
        }

        /// A pool of two things, each of which is taken and put back.
        pub async fn condvar(tasks: u64) -> u64 {
            let task = |pool: Arc<(Mutex<u32>, Condvar)>, _, steps| async move {
                let (free, returned) = &*pool;
                for step in 0..steps {
                    *wait_for_nonzero(returned, op!(free.lock | lock_async())).await -= 1;
                    hold((), tasks, step).await;
                    *op!(free.lock | lock_async()) += 1;
                    returned.notify_one();
                }
            };
            share(tasks, (Mutex::new(2), Condvar::new()), task).await
        }

        pub async fn barrier(tasks: u64) -> u64 {
            let task = |barrier: Arc<Barrier>, _, steps| async move {
                for _ in 0..steps {
                    let _ = op!(barrier.wait | wait_async());
                }
            };
            share(tasks, Barrier::new(tasks as usize), task).await
        }

        pub async fn oneshot_alone() -> u64 {
            for step in 0..OPS {
                let (tx, rx) = black_box(oneshot::channel());
                tx.send(step).unwrap();
                assert_eq!(reply(rx).await, step);
            }
            OPS
        }

        /// Clients send requests to one server, and wait for its replies.
        pub async fn oneshot_replies(tasks: u64) -> u64 {
            let (requests, mut inbox) = unbounded_channel::<oneshot::Sender<u64>>();
            let server = spawn(async move {
                for step in 0..OPS {
                    op!(inbox.recv | recv_async()).unwrap().send(step).unwrap();
                }
            });
            let client = |requests: Arc<_>, _, steps| async move {
                for _ in 0..steps {
                    let (tx, rx) = oneshot::channel();
                    post(&requests, tx);
                    reply(rx).await;
                }
            };
            share(tasks, requests, client).await;
            join(server).await;
            OPS
        }

        pub async fn bounded_alone() -> u64 {
            let (tx, mut rx) = bounded(16);
            for step in 0..OPS {
                op!(tx.send | send_async(step)).unwrap();
                assert_eq!(op!(rx.recv | recv_async()).unwrap(), step);
            }
            OPS
        }

        pub async fn bounded_fan_in(tasks: u64) -> u64 {
            let (tx, mut rx) = bounded(16);
            let consumer = spawn(async move {
                for _ in 0..OPS {
                    op!(rx.recv | recv_async()).unwrap();
                }
            });
            let producer = |tx: Arc<Sender<u64>>, _, steps| async move {
                for step in 0..steps {
                    op!(tx.send | send_async(step)).unwrap();
                }
            };
            share(tasks, tx, producer).await;
            join(consumer).await;
            OPS
        }

        /// With no producers, the consumer sends to itself.
        pub async fn unbounded(producers: u64) -> u64 {
            let (tx, mut rx) = unbounded_channel();
            for _ in 0..producers {
                let tx = tx.clone();
                spawn(async move {
                    for step in 0..OPS / producers {
                        post(&tx, step);
                        hold((), producers, step / 4).await;
                    }
                });
            }
            for step in 0..OPS {
                if producers == 0 {
                    post(&tx, step);
                }
                op!(rx.recv | recv_async()).unwrap();
            }
            OPS
        }

        pub async fn rendezvous(tasks: u64) -> u64 {
            let (tx, mut rx) = rendezvous_channel();
            let consumer = spawn(async move {
                for _ in 0..OPS {
                    op!(rx.recv | recv_async()).unwrap();
                }
            });
            let producer = |tx: Arc<RendezvousSender>, _, steps| async move {
                for step in 0..steps {
                    op!(tx.send | send_async(step)).unwrap();
                }
            };
            share(tasks, tx, producer).await;
            join(consumer).await;
            OPS
        }

        /// The sender goes on when every receiver has read the value. With none, it reads itself.
        pub async fn watch(receivers: u64) -> u64 {
            let (tx, mut own) = watch::channel(0);
            let (read, rounds) = (Arc::new(Semaphore::new(64)), OPS / receivers.max(1));
            op!(read.acquire_many | acquire_many_async(64)).unwrap().forget();
            for _ in 0..receivers {
                let (mut rx, read) = (tx.subscribe(), Arc::clone(&read));
                spawn(async move {
                    while op!(rx.changed | changed_async()).is_ok() {
                        black_box(*rx.borrow());
                        read.add_permits(1);
                    }
                });
            }
            for round in 0..rounds {
                tx.send(round).unwrap();
                if receivers == 0 {
                    op!(own.changed | changed_async()).unwrap();
                    assert_eq!(*own.borrow(), round);
                } else {
                    op!(read.acquire_many | acquire_many_async(receivers as _)).unwrap().forget();
                }
            }
            OPS
        }

        /// The channel is large enough that nobody lags. With no receivers, the sender receives.
        pub async fn broadcast(receivers: u64) -> u64 {
            let messages = OPS / receivers.max(1);
            let (tx, mut own) = broadcast::channel(if receivers == 0 { 16 } else { 8192 });
            let listen = |mut rx: broadcast::Receiver<u64>| {
                spawn(async move {
                    for message in 0..messages {
                        assert_eq!(op!(rx.recv | recv_async()).unwrap(), message);
                    }
                })
            };
            let listeners: Vec<_> = (0..receivers).map(|_| listen(tx.subscribe())).collect();
            for message in 0..messages {
                tx.send(message).unwrap();
                assert_eq!(op!(own.recv | recv_async()).unwrap(), message);
                hold((), receivers, message).await;
            }
            for listener in listeners {
                join(listener).await;
            }
            OPS
        }

        /// Each tick is due already, so this is what it costs and not how long it takes to come.
        pub async fn interval(tasks: u64) -> u64 {
            let task = |_, _, steps| async move {
                let period = std::time::Duration::from_millis(1);
                let start = std::time::Instant::now() - period;
                for _ in 0..steps {
                    let mut ticks = ticks_from(start, period);
                    let _ = black_box(op!(ticks.tick | tick_async()));
                }
            };
            share(tasks, (), task).await
        }

        /// A consumer of two channels. With no producers, it sends to itself.
        pub async fn select(producers: u64) -> u64 {
            let ((left, mut lefts), (right, mut rights)) = (bounded(16), bounded(16));
            let senders = [left, right];
            for producer in 0..producers {
                let tx = senders[producer as usize % 2].clone();
                spawn(async move {
                    for step in 0..OPS / producers {
                        op!(tx.send | send_async(step)).unwrap();
                    }
                });
            }
            for step in 0..OPS {
                if producers == 0 {
                    senders[step as usize % 2].try_send(step).unwrap();
                }
                black_box(either(&mut lefts, &mut rights).await);
            }
            OPS
        }

        /// Tasks are started, wait, and are cancelled and joined, a hundred at a time.
        pub async fn cancel() -> u64 {
            for _ in 0..OPS / 100 {
                let started = Arc::new(Semaphore::new(100));
                op!(started.acquire_many | acquire_many_async(100)).unwrap().forget();
                let start = |_| {
                    let started = Arc::clone(&started);
                    spawn(async move {
                        started.add_permits(1);
                        until_cancelled().await;
                    })
                };
                let tasks: Vec<_> = (0..100).map(start).collect();
                op!(started.acquire_many | acquire_many_async(100)).unwrap().forget();
                cancel_and_join(tasks).await;
            }
            OPS
        }

        /// Ten children that end before their parent goes on.
        pub async fn scope() -> u64 {
            for _ in 0..OPS / 10 {
                ten_children().await;
            }
            OPS
        }

        pub async fn task_set() -> u64 {
            for _ in 0..OPS / 1000 {
                let mut set = TaskSet::new();
                (0..1000).for_each(|_| add_to_set(&mut set));
                for _ in 0..1000 {
                    op!(set.join_next | join_next_async()).into_iter().for_each(drop);
                }
            }
            OPS
        }

        pub async fn task_local() -> u64 {
            with_local(|| {
                (0..10 * OPS)
                    .for_each(|_| _ = black_box(black_box(&LOCAL).with(|value| value.get())))
            })
            .await;
            10 * OPS
        }

        pub async fn blocking_jobs(at_once: u64) -> u64 {
            const JOBS: u64 = 2000;
            for _ in 0..JOBS / at_once {
                for job in (0..at_once).map(|_| spawn_blocking(|| ())).collect::<Vec<_>>() {
                    join(job).await;
                }
            }
            JOBS
        }
    };
}
pub(super) use rows;
