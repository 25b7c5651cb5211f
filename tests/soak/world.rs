//! What a round's tasks share, and the accounts that have to balance at its end.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use fibrant::Handle;
use fibrant::net::{TcpListener, UdpSocket};
use fibrant::sync::channel::{self, Receiver, Sender};
use fibrant::sync::{Barrier, Condvar, Event, KeyedMutex, Mutex, OnceCell, Rcu, RwLock, Semaphore};
use fibrant::sync::{broadcast, oneshot, watch};

pub const PERMITS: usize = 5;

/// A multiset of tokens, as far as a count and a checksum can tell.
#[derive(Default)]
pub struct Tally {
    pub count: AtomicU64,
    checksum: AtomicU64,
}

impl Tally {
    pub fn add(&self, id: u64) {
        self.count.fetch_add(1, Relaxed);
        self.checksum.fetch_add(id.wrapping_mul(id | 1), Relaxed);
    }

    fn get(&self) -> (u64, u64) {
        (self.count.load(Relaxed), self.checksum.load(Relaxed))
    }
}

#[derive(Default)]
pub struct Ledger {
    made: Tally,
    dropped: Tally,
    pub sent: Tally,
    pub received: Tally,
    pub operations: AtomicU64,
    pub panics: AtomicU64,
    /// Set by a panic that was not planted, in case its task is detached.
    pub failed: AtomicBool,
}

/// A value that has to be dropped exactly once.
pub struct Token {
    pub id: u64,
    ledger: Arc<Ledger>,
}

impl Token {
    pub fn new(ledger: &Arc<Ledger>, id: u64) -> Self {
        ledger.made.add(id);
        Self { id, ledger: Arc::clone(ledger) }
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.ledger.dropped.add(self.id);
    }
}

/// Counts those who are inside a lock or hold permits.
#[derive(Default)]
pub struct Occupancy(AtomicU64);

pub struct Occupant<'a>(&'a Occupancy, u64);

impl Occupancy {
    pub fn enter(&self, weight: u64, most: u64) -> Occupant<'_> {
        assert!(self.0.fetch_add(weight, Relaxed) + weight <= most, "too many are inside");
        Occupant(self, weight)
    }
}

impl Drop for Occupant<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Relaxed);
    }
}

pub struct World {
    pub ledger: Arc<Ledger>,
    /// The first is a rendezvous.
    pub channels: [(Sender<Token>, Receiver<Token>); 4],
    pub requests: Sender<(Token, oneshot::Sender<Token>)>,
    pub mutexes: [Mutex<Occupancy>; 4],
    pub rwlock: RwLock<Occupancy>,
    pub keyed: (KeyedMutex<usize>, [Occupancy; 8]),
    pub semaphore: (Semaphore, Occupancy),
    /// It is set while nobody has the turn.
    pub turn: (Event, Occupancy),
    /// How many are free.
    pub pool: (Mutex<usize>, Condvar),
    pub barrier: Barrier,
    pub cells: Vec<OnceCell<Token>>,
    /// Each of these holds two equal numbers.
    pub rcu: Rcu<(u64, u64)>,
    pub watch: watch::Sender<(u64, u64)>,
    pub broadcast: broadcast::Sender<Arc<Token>>,
    pub tcp_echo: SocketAddr,
    pub udp_echo: SocketAddr,
    /// The datagrams that have gone there and not come back, each with its sender's port.
    pub unanswered: Mutex<HashSet<(u16, [u8; 8])>>,
}

impl World {
    pub fn new(servers: &Handle) -> Arc<Self> {
        let (requests, inbox) = channel::bounded::<(Token, oneshot::Sender<Token>)>(2);
        let theirs = inbox.clone();
        servers.spawn(move || inbox.iter().flatten().for_each(|(token, to)| _ = to.send(token)));
        servers.spawn_async(async move {
            while let Ok((token, to)) = theirs.recv_async().await {
                _ = to.send(token);
            }
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let (tcp_echo, udp_echo) = (listener.local_addr().unwrap(), socket.local_addr().unwrap());
        servers.spawn(move || {
            for stream in listener.incoming().flatten() {
                fibrant::spawn(move || std::io::copy(&mut &stream, &mut &stream));
            }
        });
        servers.spawn(move || {
            let mut buffer = [0; 8];
            while let Ok((count, from)) = socket.recv_from(&mut buffer) {
                _ = socket.send_to(&buffer[..count], from);
            }
        });
        let turn = Event::auto_reset();
        turn.set();
        Arc::new(Self {
            ledger: Arc::default(),
            channels: [
                channel::bounded(0),
                channel::bounded(1),
                channel::bounded(16),
                channel::unbounded(),
            ],
            requests,
            mutexes: Default::default(),
            rwlock: RwLock::default(),
            keyed: Default::default(),
            semaphore: (Semaphore::new(PERMITS), Occupancy::default()),
            turn: (turn, Occupancy::default()),
            pool: (Mutex::new(PERMITS), Condvar::new()),
            barrier: Barrier::new(2),
            cells: (0..256).map(|_| OnceCell::new()).collect(),
            rcu: Rcu::default(),
            watch: watch::channel((0, 0)).0,
            broadcast: broadcast::channel(8).0,
            tcp_echo,
            udp_echo,
            unanswered: Mutex::default(),
        })
    }

    /// Checks the accounts, once every task has ended.
    pub fn close(world: Arc<Self>) -> Arc<Ledger> {
        let world = Arc::into_inner(world).expect("a task's body was not dropped");
        let ledger = Arc::clone(&world.ledger);
        assert!(!ledger.failed.load(Relaxed), "a task has failed");
        for (index, (tx, rx)) in world.channels.iter().enumerate() {
            rx.try_iter().for_each(|token| ledger.received.add(token.id));
            let room: Vec<_> = (0..20).map_while(|_| tx.try_reserve().ok()).collect();
            assert_eq!(room.len(), tx.capacity().unwrap_or(20), "room in channel {index}");
        }
        assert_eq!(ledger.sent.get(), ledger.received.get(), "messages");
        assert_eq!(world.semaphore.0.available_permits(), PERMITS);
        assert!(world.mutexes.iter().all(|mutex| mutex.try_lock().is_some()));
        assert!(world.rwlock.try_write().is_some() && world.turn.0.is_set());
        assert_eq!((world.keyed.0.keys_in_use(), *world.pool.0.lock()), (0, PERMITS));
        drop(world);
        assert_eq!(ledger.made.get(), ledger.dropped.get(), "values");
        ledger
    }
}
