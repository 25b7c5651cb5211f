//! A task that does random things to the world.
//!
//! What is sure to end is mostly waited for without a limit, so that a lost wake-up is a hang.

use std::future::poll_fn;
use std::io::{Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use fibrant::net::{TcpStream, UdpSocket, UnixStream};
use fibrant::sync::{broadcast, oneshot};
use fibrant::task::{TaskSet, TaskTracker};
use fibrant::{Handle, JoinError, shield, timeout_async, with_timeout};
use futures::FutureExt;

use crate::world::{PERMITS, Token, World};

/// The payload of the panics that are meant.
pub const PLANTED: &str = "planted";

const WRITER: u64 = 1 << 32;

fibrant::task_local!(static KEEPSAKE: std::cell::Cell<Option<Token>> = Default::default());

/// Continues a child's panic. Any other failure gives `spare`.
pub fn pass_on(error: JoinError, spare: Token) -> Token {
    error.try_into_panic().map_or(spare, |payload| panic::resume_unwind(payload))
}

pub struct Actor {
    world: Arc<World>,
    processor: Handle,
    rng: Rng,
    steps: u32,
    /// This step uses the `*_async` twins.
    twins: bool,
    /// This step's waits give up after so long.
    limit: Option<Duration>,
}

/// Makes the blocking-looking call or awaits its twin, as the step says. `None` if it was given up.
macro_rules! attempt {
    ($actor:ident, $blocking:expr, $future:expr) => {
        match ($actor.twins, $actor.limit) {
            (true, None) => Some($future.await),
            (true, Some(limit)) => timeout_async(limit, $future).await.ok(),
            (false, None) => $blocking.ok(),
            (false, Some(limit)) => with_timeout(limit, || $blocking).ok(),
        }
    };
}

impl Actor {
    pub fn new(world: &Arc<World>, processor: &Handle, seed: u64, steps: u32) -> Self {
        let (world, processor) = (Arc::clone(world), processor.clone());
        Self { world, processor, rng: Rng::with_seed(seed), steps, twins: false, limit: None }
    }

    pub fn token(&mut self) -> Token {
        Token::new(&self.world.ledger, self.rng.u64(..))
    }

    fn child(&mut self) -> Self {
        let steps = self.rng.u32(..8);
        Self::new(&self.world, &self.processor, self.rng.u64(..), steps)
    }

    pub fn run_blocking(self) -> Token {
        self.run(false).now_or_never().unwrap()
    }

    pub async fn run(mut self, may_await: bool) -> Token {
        let world = Arc::clone(&self.world);
        let is_child = self.steps < 8;
        let steps = async {
            if fibrant::task::current().is_some() {
                KEEPSAKE.set(Some(self.token()));
            }
            for _ in 0..self.steps {
                self.twins = may_await && self.rng.u8(..4) > 0;
                self.limit = (self.rng.u8(..8) == 0).then(|| self.short_time());
                self.step(&world, is_child).await;
                world.ledger.operations.fetch_add(1, Relaxed);
                // Most go on for a while after they are cancelled.
                if self.rng.u8(..32) == 0 && fibrant::checkpoint().is_err() {
                    break;
                }
            }
        };
        // An actor mixes both kinds of call, and has one future under way at a time.
        let mut steps = Box::pin(steps);
        let steps = poll_fn(move |cx| fibrant::allow_waits(|| steps.as_mut().poll(cx)));
        if let Err(payload) = AssertUnwindSafe(steps).catch_unwind().await {
            world.ledger.failed.fetch_or(payload.downcast_ref() != Some(&PLANTED), Relaxed);
            panic::resume_unwind(payload);
        }
        self.token()
    }

    fn short_time(&mut self) -> Duration {
        Duration::from_micros(self.rng.u64(..100).saturating_sub(30))
    }

    /// For what another actor may never come to do.
    fn insist_on_a_limit(&mut self) {
        self.limit = Some(self.limit.unwrap_or(Duration::from_micros(2)));
    }

    /// What is done while something is held.
    async fn dawdle(&mut self) {
        match self.rng.u16(..) {
            0..4 => {
                self.world.ledger.panics.fetch_add(1, Relaxed);
                let _waits = WaitsInDrop;
                panic::resume_unwind(Box::new(PLANTED));
            }
            4..2000 if self.twins => fibrant::yield_now_async().await,
            4..2000 => fibrant::yield_now(),
            _ => {}
        }
    }

    async fn step(&mut self, world: &World, is_child: bool) {
        match self.rng.u16(..2000) {
            0..350 => self.send(world).await,
            350..750 => self.receive(world).await,
            750..1350 => self.lock(world).await,
            1350..1500 => self.take_a_share(world).await,
            1500..1930 => self.publish(world).await,
            1930..1940 => self.ask(world).await,
            1940..1996 if !is_child => Box::pin(self.spawn()).await,
            1996.. => _ = Box::pin(self.use_a_socket(world)).await,
            _ => {
                let time = self.short_time();
                _ = attempt!(self, fibrant::sleep(time), fibrant::sleep_async(time));
            }
        }
    }

    async fn send(&mut self, world: &World) {
        let index = self.rng.usize(..world.channels.len());
        let ((tx, _), token) = (&world.channels[index], self.token());
        let id = token.id;
        self.insist_on_a_limit();
        let sent = match self.rng.u8(..3) {
            0 => tx.try_send(token).is_ok(),
            // A rendezvous that is dropped does not say whether its message was taken.
            1 if index > 0 || !self.twins => {
                attempt!(self, tx.send(token).map(Ok), tx.send_async(token))
                    .is_some_and(|r| r.is_ok())
            }
            _ => {
                let permit = attempt!(self, tx.reserve().map(Ok), tx.reserve_async());
                self.dawdle().await;
                permit.is_some_and(|permit| permit.unwrap().send(token).is_ok())
            }
        };
        if sent {
            world.ledger.sent.add(id);
        }
    }

    async fn receive(&mut self, world: &World) {
        let [rx, other] = [(); 2].map(|()| &world.channels[self.rng.usize(..4)].1);
        let either = async || {
            fibrant::select_async! { a = rx.recv_async() => a, b = other.recv_async() => b }
        };
        self.insist_on_a_limit();
        let token = match self.rng.u8(..3) {
            0 => rx.try_recv().ok(),
            1 => attempt!(self, rx.recv().map(Ok), rx.recv_async()).map(Result::unwrap),
            _ => attempt!(self, fibrant::wait(either()), either()).map(Result::unwrap),
        };
        token.inspect(|token| world.ledger.received.add(token.id));
    }

    async fn lock(&mut self, world: &World) {
        let (key, rwlock) = (self.rng.usize(..8), &world.rwlock);
        let (mutex, (keyed, inside)) = (&world.mutexes[key % 4], &world.keyed);
        macro_rules! inside {
            ($guard:ident = $taken:expr, $occupancy:expr, $weight:expr) => {
                if let Some($guard) = $taken {
                    let _inside = $occupancy.enter($weight, WRITER);
                    self.dawdle().await;
                }
            };
        }
        match self.rng.u8(..16) {
            0..3 => inside!(guard = Some(mutex.lock()), guard, WRITER),
            3 => inside!(guard = mutex.try_lock(), guard, WRITER),
            4..8 => inside!(
                g = attempt!(self, mutex.lock_interruptible(), mutex.lock_async()),
                g,
                WRITER
            ),
            8..12 => {
                inside!(g = attempt!(self, rwlock.read_interruptible(), rwlock.read_async()), g, 1)
            }
            12 => inside!(
                g = attempt!(self, rwlock.write_interruptible(), rwlock.write_async()),
                g,
                WRITER
            ),
            _ => inside!(
                _guard = attempt!(self, keyed.lock_interruptible(key), keyed.lock_async(key)),
                inside[key],
                WRITER
            ),
        }
    }

    async fn take_a_share(&mut self, world: &World) {
        let ((semaphore, holders), (turn, players)) = (&world.semaphore, &world.turn);
        let ((free, returned), count) = (&world.pool, self.rng.usize(1..=3));
        match self.rng.u8(..8) {
            0..4 => {
                let permits = attempt!(
                    self,
                    semaphore.acquire_many(count).map(Ok),
                    semaphore.acquire_many_async(count)
                );
                if let Some(_permits) = permits.map(Result::unwrap) {
                    let _inside = holders.enter(count as u64, PERMITS as u64);
                    self.dawdle().await;
                }
            }
            4..6 => {
                if attempt!(self, turn.wait(), turn.wait_async()).is_some() {
                    let _next = OnDrop(|| turn.set());
                    let _inside = players.enter(1, 1);
                    self.dawdle().await;
                }
            }
            6 => {
                let none = |free: &mut usize| *free == 0;
                let twin = async || returned.wait_while_async(free.lock_async().await, none).await;
                let taken = attempt!(self, returned.wait_while(free.lock(), none), twin());
                if taken.map(|mut free| *free -= 1).is_some() {
                    let _give_back = OnDrop(|| {
                        *free.lock() += 1;
                        returned.notify_one();
                    });
                    self.dawdle().await;
                }
            }
            _ => {
                self.insist_on_a_limit();
                _ = attempt!(self, world.barrier.wait(), world.barrier.wait_async());
            }
        }
    }

    async fn publish(&mut self, world: &World) {
        let number = self.rng.u64(..);
        match self.rng.u8(..32) {
            0 => world.rcu.store((number, number)),
            1..4 => world.watch.store((number, number)),
            4..8 => _ = world.broadcast.send(Arc::new(self.token())),
            8..10 => {
                let mut rx = world.watch.subscribe();
                self.insist_on_a_limit();
                _ = attempt!(self, rx.changed().map(Ok), rx.changed_async());
                assert!(matches!(*rx.borrow(), (a, b) if a == b));
            }
            10..12 => {
                let mut rx = world.broadcast.subscribe();
                self.dawdle().await;
                self.insist_on_a_limit();
                let message = attempt!(self, rx.recv().map(Ok), rx.recv_async());
                assert!(!matches!(message, Some(Err(broadcast::RecvError::Closed))));
            }
            12..20 => {
                let cell = &world.cells[self.rng.usize(..world.cells.len())];
                if self.twins {
                    cell.get_or_init_async(async || (self.dawdle().await, self.token()).1).await;
                } else {
                    cell.get_or_init(|| (self.dawdle().now_or_never(), self.token()).1);
                }
            }
            _ => {
                let snapshot = world.rcu.read();
                self.dawdle().await;
                assert_eq!(snapshot.0, snapshot.1);
            }
        }
    }

    /// A round trip to another processor.
    async fn ask(&mut self, world: &World) {
        let ((tx, rx), token) = (oneshot::channel(), self.token());
        let (id, request) = (token.id, (token, tx));
        let asked = attempt!(
            self,
            world.requests.send(request).map(Ok),
            world.requests.send_async(request)
        );
        if asked.is_some()
            && let Some(reply) = attempt!(self, rx.recv().map(Ok), rx)
        {
            assert_eq!(reply.unwrap().id, id);
        }
    }

    /// Children's failures that were not planted are in the ledger.
    async fn spawn(&mut self) {
        let (first, second, processor) = (self.child(), self.child(), self.processor.clone());
        let (closure, future) = (|| first.run_blocking(), run_boxed(second));
        let on_processor = fibrant::task::current().is_some();
        match self.rng.u8(..64) {
            0 => _ = processor.spawn_blocking(closure).join(),
            1..10 => drop((processor.spawn(closure), processor.spawn_async(future))),
            10..16 => {
                let owned = [processor.spawn(closure), processor.spawn_async(future)];
                let _owned = owned.map(|task| task.cancel_on_drop());
                self.dawdle().await;
            }
            16..24 if on_processor => fibrant::scope(|s| {
                let children = [s.spawn(closure), s.spawn(|| fibrant::block_on(future))];
                if self.rng.bool() {
                    s.cancel();
                }
                shield(|| children.map(|child| drop(child.join())));
            }),
            24..30 => {
                let mut set: TaskSet<_> =
                    [processor.spawn(closure), processor.spawn_async(future)].into_iter().collect();
                _ = attempt!(self, set.join_next(), set.join_next_async());
            }
            30..34 => {
                let tracker = TaskTracker::new();
                tracker.track(&processor.spawn(closure));
                tracker.track(&processor.spawn_async(future));
                _ = attempt!(self, tracker.wait(), tracker.wait_async());
            }
            kind => {
                let task = if kind % 2 == 0 {
                    processor.spawn(closure)
                } else {
                    processor.spawn_async(future)
                };
                _ = attempt!(self, task.join().map(Ok), task);
            }
        }
    }

    async fn use_a_socket(&mut self, world: &World) -> Option<()> {
        let (sent, mut back) = (self.rng.u64(..).to_le_bytes(), [0; 8]);
        macro_rules! echo {
            ($stream:ident) => {
                match attempt!(
                    self,
                    (&$stream).write_all(&sent).map(Ok),
                    $stream.write_all_async(&sent)
                )? {
                    Ok(()) => attempt!(
                        self,
                        (&$stream).read_exact(&mut back).map(Ok),
                        $stream.read_exact_async(&mut back)
                    )?,
                    failed => failed,
                }
            };
        }
        match self.rng.u8(..8) {
            0 => {
                let to = world.tcp_echo;
                let stream =
                    attempt!(self, TcpStream::connect(to).map(Ok), TcpStream::connect_async(to))?
                        .unwrap();
                // Or the ports would run out.
                stream.set_linger(Some(Duration::ZERO)).unwrap();
                echo!(stream).unwrap();
            }
            1..4 => {
                let (near, far) = UnixStream::pair().unwrap();
                self.processor.spawn(move || std::io::copy(&mut &far, &mut &far));
                // The other end may be shed or cancelled.
                echo!(near).ok()?;
            }
            _ => {
                let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
                let port = socket.local_addr().unwrap().port();
                world.unanswered.lock().insert((port, sent));
                shield(|| socket.connect(world.udp_echo).and_then(|()| socket.send(&sent)))
                    .unwrap();
                // The port's last owner may have given up on an answer that is still on its way.
                while back != sent {
                    attempt!(self, socket.recv(&mut back).map(Ok), socket.recv_async(&mut back))?
                        .unwrap();
                    assert!(world.unanswered.lock().remove(&(port, back)), "a stray datagram");
                }
            }
        }
        assert_eq!(back, sent);
        Some(())
    }
}

fn run_boxed(actor: Actor) -> std::pin::Pin<Box<dyn Future<Output = Token> + Send>> {
    Box::pin(actor.run(true))
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

struct WaitsInDrop;

impl Drop for WaitsInDrop {
    fn drop(&mut self) {
        fibrant::yield_now();
        assert!(std::thread::panicking());
    }
}
