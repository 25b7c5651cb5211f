//! Every public call that can wait, under every interruption and every ban.

#![allow(clippy::unit_arg, reason = "a call in the table is one expression")]

use std::future::pending;
use std::io::{self, BufRead, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use fibrant::net::*;
use fibrant::process::{Command, Stdio};
use fibrant::sync::*;
use fibrant::task::{self, TaskSet, TaskTracker};
use fibrant::wait::{self, Deadline, WaitStrategy, Waiter};
use fibrant::{JoinHandle, WaitError, allow_waits, block_on, forbid_waits, fs, spawn};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Setting {
    Cancelled,
    PastDeadline,
    InAsyncTask,
    InWait,
    InAllowWaits,
    InForbidWaits,
}

/// The rows of the table in docs/cancellation.md. Each call is set up so that it need not wait.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Takes,
    Collects,
    Delivers,
    Uninterrupted,
    /// It collects or delivers, but is set up so that it has to wait. It is not run to its end.
    HasToWait,
    /// It is not a call that could wait.
    NeverWaits,
    /// It works under a ban, and reports an interruption.
    Reports,
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Done,
    Interrupted(WaitError),
    Panicked(String),
}

use Kind::*;
use Setting::*;

fn expected(kind: Kind, setting: Setting) -> Outcome {
    let stopped = matches!(kind, Takes | HasToWait | Reports);
    match setting {
        Cancelled if stopped => Outcome::Interrupted(WaitError::Cancelled),
        PastDeadline if stopped => Outcome::Interrupted(WaitError::TimedOut),
        _ if matches!(kind, NeverWaits | Reports) => Outcome::Done,
        InAsyncTask | InWait => Outcome::Panicked("allow_waits".into()),
        InForbidWaits => Outcome::Panicked("forbid_waits".into()),
        _ => Outcome::Done,
    }
}

/// Makes the call in a new task.
fn attempt(setting: Setting, call: impl FnOnce() -> io::Result<()> + Send + 'static) -> Outcome {
    let call = || match panic::catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => Outcome::Done,
        Ok(Err(error)) => Outcome::Interrupted(WaitError::from_io(&error).ok_or(error).unwrap()),
        Err(payload) => {
            let text = payload.downcast::<String>().map_or_else(|_| "?".into(), |text| *text);
            let named =
                ["allow_waits", "forbid_waits"].into_iter().find(|name| text.contains(name));
            Outcome::Panicked(named.unwrap_or(&text).into())
        }
    };
    let task = match setting {
        Cancelled => spawn(|| {
            task::current().unwrap().cancel_token().cancel();
            call()
        }),
        PastDeadline => spawn(|| {
            fibrant::with_timeout(Duration::from_micros(50), || {
                // The deadline passes while the task computes, so its worker has not seen it.
                while Instant::now() < task::deadline().unwrap() {}
                call()
            })
        }),
        InAsyncTask => fibrant::spawn_async(async { call() }),
        InWait => spawn(|| fibrant::wait(async { call() }).unwrap()),
        InAllowWaits => fibrant::spawn_async(async { allow_waits(call) }),
        InForbidWaits => spawn(|| forbid_waits(call)),
    };
    task.join().unwrap()
}

/// `happened` says whether the call has had its effect, or gives `None` if it has none to see.
fn check<S: Send + 'static>(
    name: &str,
    kind: Kind,
    set_up: impl Fn() -> S,
    call: fn(&mut S) -> io::Result<()>,
    happened: fn(&mut S) -> Option<bool>,
) {
    for setting in [Cancelled, PastDeadline, InAsyncTask, InWait, InAllowWaits, InForbidWaits] {
        if (kind, setting) == (HasToWait, InAllowWaits) {
            continue;
        }
        let state = Arc::new(Mutex::new(set_up()));
        let mut lent = Arc::clone(&state).lock_owned();
        let outcome = attempt(setting, move || call(&mut lent));
        let effect = happened(&mut state.lock());
        if outcome != expected(kind, setting) || effect == Some(outcome != Outcome::Done) {
            eprintln!("WRONG: {name}, {kind:?}, {setting:?}: {outcome:?}, with effect {effect:?}");
        }
    }
}

/// Whatever a call returns, with its error as an `io::Error`.
fn done<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<()> {
    result.map(drop).map_err(Into::into)
}

fn sure<T>(_: T) -> io::Result<()> {
    Ok(())
}

/// A row is `kind state = set-up => call, whether it has happened`. Several calls may share one.
macro_rules! table {
    ($($kind:ident $state:pat = $set_up:expr => [$($call:expr),+ $(,)?], $happened:expr;)*) => {$($(
        #[allow(unused_variables, reason = "the call and the check use different parts")]
        check(stringify!($call), $kind, || $set_up, |$state| $call, |$state| $happened.into());
    )+)*};
}

struct Counted<'a>(&'a Count);

impl WaitStrategy<'_> for Counted<'_> {
    type Output = ();

    fn setup_wakeups(&mut self, _: &Waiter<'_>) -> Poll<()> {
        self.0.bump();
        Poll::Ready(())
    }
}

fn holding<T>(capacity: usize, message: T) -> (channel::Sender<T>, channel::Receiver<T>) {
    let (tx, rx) = channel::bounded(capacity);
    assert!(tx.try_send(message).is_ok());
    (tx, rx)
}

fn finished() -> JoinHandle<()> {
    let task = spawn(|| ());
    task.wait().unwrap();
    task
}

fn bumping(count: &Count) -> JoinHandle<()> {
    let count = count.clone();
    spawn(move || count.bump())
}

fn tracking(task: JoinHandle<()>) -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.track(&task);
    tracker
}

/// A condition variable that another task keeps notifying.
fn notified() -> Arc<(Mutex<bool>, Condvar)> {
    let pair = Arc::new((Mutex::new(false), Condvar::new()));
    let weak = Arc::downgrade(&pair);
    spawn(move || {
        while let Some(pair) = weak.upgrade() {
            pair.1.notify_all();
            drop(pair);
            fibrant::yield_now();
        }
    });
    pair
}

fn keep<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<()> {
    done(result.map(std::mem::forget))
}

fn tasks_and_time() {
    table! {
        Takes () = () => [done(fibrant::sleep(ms(0))), done(fibrant::sleep_until(Instant::now()))], None;
        Takes (start, ticks) = { let now = Instant::now(); (now, fibrant::time::interval_at(now, ms(1))) }
            => [done(ticks.tick())], ticks.tick() != Ok(*start);
        Takes count = Count::default() => [
            done(fibrant::wait(async { count.bump() })),
            done(fibrant::select! { () = async { count.bump() } => (), () = pending() => () }),
            done(wait::wait_for(Counted(count))),
            done(wait::wait_until(Counted(count), Deadline::after(ms(0)))),
        ], count.get() == 1;
        Uninterrupted count = Count::default() => [
            sure(block_on(async { count.bump() })),
            sure(wait::wait_uninterruptibly(Counted(count))),
            { fibrant::yield_now(); sure(count.bump()) },
            sure(fibrant::scope(|s| drop(s.spawn(|| count.bump())))),
            fibrant::try_scope(|s| sure(s.spawn(|| sure(count.bump())))),
            done(task::parallel_map([()], 1, |()| sure(count.bump()))),
            sure(processor(1).run(|| count.bump())),
            sure(fibrant::run(|| count.bump())),
            { fibrant::testing::run(0, || ()); sure(count.bump()) },
            done(processor(1).shutdown(LIMIT).map(|()| count.bump())),
        ], count.get() == 1;
        Reports () = () => [done(fibrant::checkpoint())], None;
        NeverWaits () = () => [
            sure(spawn(|| ())),
            sure(fibrant::diagnostics::Dump::of(&processor(1).handle())),
        ], None;
        Collects task = Some(finished()) => [
            done(task.take().unwrap().join()),
            done(task.take().unwrap().cancel_on_drop().join()),
            done(task.as_ref().unwrap().wait()),
            done(task::wait_any(&[task.take().unwrap()])),
            done(task::join_all(task.take()).remove(0)),
        ], None;
        HasToWait task = spawn(|| _ = fibrant::sleep(FOREVER)).cancel_on_drop()
            => [done(task.wait()), done(task::wait_any(std::slice::from_ref(task)))],
            task.cancel_token().reason().is_some();
        // The child is not started for a caller who is interrupted.
        Takes count = Count::default() => [done(bumping(count).cancel_on_drop().join())], {
            settle();
            count.get() == 1
        };
        Collects set = TaskSet::from_iter([finished()]) => [done(set.join_next())], set.is_empty();
        HasToWait set = TaskSet::from_iter([spawn(|| fibrant::sleep(FOREVER))])
            => [done(set.join_next())], set.is_empty();
        Collects tracker = tracking(finished())
            => [done(tracker.wait()), sure(assert!(tracker.drain(ms(0))))], None;
        HasToWait tracker = tracking(spawn(|| _ = fibrant::sleep(FOREVER)))
            => [done(tracker.wait())], tracker.is_empty();
    }
}

fn primitives() {
    table! {
        Uninterrupted lock = Arc::new(Mutex::new(())) => [
            sure(std::mem::forget(lock.lock())),
            sure(std::mem::forget(lock.try_lock_for(ms(0)))),
            sure(std::mem::forget(lock.try_lock_until(Instant::now()))),
        ], lock.try_lock().is_none();
        Takes lock = Mutex::new(()) => [keep(lock.lock_interruptible())], lock.try_lock().is_none();
        NeverWaits lock = Mutex::new(()) => [sure(std::mem::forget(lock.try_lock()))], lock.try_lock().is_none();
        Uninterrupted lock = RwLock::new(()) => [
            sure(std::mem::forget(lock.read())),
            sure(std::mem::forget(lock.write())),
            sure(std::mem::forget(lock.try_read_for(ms(0)))),
            sure(std::mem::forget(lock.try_write_for(ms(0)))),
            sure(std::mem::forget(lock.try_read_until(Instant::now()))),
            sure(std::mem::forget(lock.try_write_until(Instant::now()))),
        ], lock.try_write().is_none();
        Takes lock = RwLock::new(())
            => [keep(lock.read_interruptible()), keep(lock.write_interruptible())], lock.try_write().is_none();
        Uninterrupted () = () => [
            sure(Arc::new(Mutex::new(())).lock_owned()),
            sure(Arc::new(RwLock::new(())).read_owned()),
            sure(Arc::new(RwLock::new(())).write_owned()),
        ], None;
        Uninterrupted (keys, used) = (KeyedMutex::new(), 0) => [
            sure((keys.lock(1), *used = keys.keys_in_use())),
            sure((keys.try_lock_for(1, ms(0)), *used = keys.keys_in_use())),
        ], keys.keys_in_use() + *used == 1;
        Takes (keys, used) = (KeyedMutex::new(), 0)
            => [done(keys.lock_interruptible(1).map(|_held| *used = keys.keys_in_use()))],
            keys.keys_in_use() + *used == 1;
        Uninterrupted rcu = Rcu::new(0) => [
            sure(rcu.store(1)),
            sure({ let mut copy = rcu.write(); *copy = 1; copy.commit() }),
        ], *rcu.read() == 1;
        Uninterrupted cell = OnceCell::new()
            => [sure(cell.get_or_init(|| 1)), done(cell.get_or_try_init(|| io::Result::Ok(1)))], cell.get().is_some();
        Takes cell = OnceCell::new()
            => [done(cell.get_or_try_init_interruptible(|| io::Result::Ok(1)))], cell.get().is_some();
        Collects cell = OnceCell::from(1) => [
            sure(cell.get_or_init(|| 2)),
            done(cell.get_or_try_init_interruptible(|| io::Result::Ok(2))),
        ], None;
        Takes permits = Semaphore::new(2)
            => [keep(permits.acquire()), keep(permits.acquire_many(2))], permits.available_permits() < 2;
        Takes (permits, held) = (Arc::new(Semaphore::new(2)), None) => [
            done(Arc::clone(permits).acquire_owned().map(|permit| *held = Some(permit))),
            done(Arc::clone(permits).acquire_many_owned(2).map(|permit| *held = Some(permit))),
        ], permits.available_permits() < 2;
        Takes event = { let event = Event::auto_reset(); event.set(); event } => [done(event.wait())], !event.is_set();
        NeverWaits event = Event::new() => [sure(event.set())], event.is_set();
        Takes barrier = Barrier::new(1) => [done(barrier.wait())], None;
        Takes pair = notified() => [
            done(pair.1.wait(pair.0.try_lock().unwrap())),
            done(pair.1.wait_timeout(pair.0.try_lock().unwrap(), ms(0))),
            done(pair.1.wait_while(pair.0.try_lock().unwrap(), |seen| !std::mem::replace(seen, true))),
            done(pair.1.wait_timeout_while(pair.0.try_lock().unwrap(), ms(0), |_| true)),
        ], pair.0.try_lock().map_or(Some(true), |_| None);

        Takes (tx, rx) = holding(1, 7) => [
            done(rx.recv()),
            done(rx.recv_timeout(ms(0))),
            done(rx.recv_many(&mut Vec::new(), 2)),
            done(rx.iter().next().unwrap()),
        ], rx.is_empty();
        NeverWaits (tx, rx) = holding(1, 7) => [sure(rx.try_recv())], rx.is_empty();
        Delivers (tx, rx) = channel::bounded(1)
            => [done(tx.send(7)), done(tx.reserve().map(|permit| permit.send(7)))], rx.len() == 1;
        HasToWait (tx, rx) = holding(1, 7) => [done(tx.send(8)), done(tx.reserve())], rx.try_iter().ne([7]);
        HasToWait (tx, rx) = channel::bounded(0) => [done(tx.send(8))], rx.try_recv().is_ok();
        NeverWaits (tx, rx) = channel::unbounded()
            => [done(tx.send(7)), done(tx.reserve().map(|permit| permit.send(7)))], rx.len() == 1;
        Collects rx = { let (tx, rx) = oneshot::channel(); tx.send(7).unwrap(); rx }
            => [done(rx.recv())], rx.try_recv().is_err();
        HasToWait (tx, rx) = oneshot::channel::<()>() => [done(rx.recv()), done(tx.closed())], tx.is_closed();
        Collects tx = oneshot::channel::<()>().0 => [done(tx.closed())], None;
        Takes (tx, rx) = { let (tx, rx) = watch::channel(0); tx.store(1); (tx, rx) }
            => [done(rx.changed()), done(rx.wait_for(|_| true))], !rx.has_changed();
        Takes (tx, rx) = { let (tx, rx) = broadcast::channel(1); tx.send(1).unwrap(); (tx, rx) }
            => [done(rx.recv())], rx.try_recv().is_err();
    }
}

fn is_readable(descriptor: &impl AsRawFd) -> bool {
    let mut request = libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer and the count describe `request`.
    unsafe { libc::poll(&mut request, 1, 0) == 1 }
}

/// Both ends, once one byte has gone from the first to the second.
fn primed<W: Write, R: AsRawFd>((mut near, far): (W, R)) -> (W, R) {
    near.write_all(b"x").unwrap();
    until(|| is_readable(&far));
    (near, far)
}

/// Both ends, once the first has no room left. Also how much it has written.
fn stuffed() -> (UnixStream, UnixStream, usize) {
    let (mut near, far) = UnixStream::pair().unwrap();
    near.set_nonblocking(true).unwrap();
    let written = std::iter::from_fn(|| near.write(&[0; 4096]).ok()).sum();
    near.set_nonblocking(false).unwrap();
    (near, far, written)
}

fn udp_pair() -> (UdpSocket, UdpSocket) {
    let [near, far] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    near.connect(far.local_addr().unwrap()).unwrap();
    (near, far)
}

fn unlocked<L>(lock: &mut Option<L>) -> fibrant::io::Stdin {
    *lock = None;
    fibrant::io::stdin()
}

fn copy_until_broken(front: &UnixStream, back: &UnixStream) -> io::Result<()> {
    match fibrant::io::copy_bidirectional(front, back, None) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => Ok(()),
    }
}

fn sockets_and_descriptors() {
    let listening = || TcpListener::bind("127.0.0.1:0").unwrap();
    let unix_listening = || {
        let dir = TempDir::new();
        (UnixListener::bind(dir.join("socket")).unwrap(), dir)
    };
    let (tcp, unix) = (crate::tcp::pair, || UnixStream::pair().unwrap());
    let pipe = || fibrant::io::pipe().map(|(reader, writer)| (writer, reader)).unwrap();
    macro_rules! streams {
        ($($pair:ident),*) => {$(table! {
            Takes (near, far) = primed($pair())
                => [done(far.read(&mut [0])), done(far.read_vectored(&mut [IoSliceMut::new(&mut [0])]))],
                !is_readable(far);
            Takes (near, far) = primed($pair()) => [far.readable()], None;
            Delivers (near, far) = $pair()
                => [done(near.write(b"x")), done(near.write_vectored(&[IoSlice::new(b"x")]))], is_readable(far);
            Delivers (near, far) = $pair() => [near.writable()], None;
        })*};
    }
    streams!(tcp, unix, pipe);
    table! {
        Takes (near, far) = primed(tcp()) => [done(far.peek(&mut [0]))], None;
        HasToWait (near, far, written) = stuffed() => [done(near.write(b"x")), near.writable()], {
            near.shutdown(Shutdown::Write).unwrap();
            io::copy(far, &mut io::sink()).unwrap() != *written as u64
        };
        NeverWaits (near, far) = { let pair = primed(unix()); pair.1.set_nonblocking(true).unwrap(); pair }
            => [done(far.read(&mut [0]))], !is_readable(far);
        Takes (near, far) = primed(pipe()) => [done(far.read_with(|mut pipe| pipe.read(&mut [0])))], !is_readable(far);
        Delivers (near, far) = pipe() => [done(near.write_with(|mut pipe| pipe.write(b"x")))], is_readable(far);
        Takes (front, back) = (primed(unix()).1, unix().0) => [copy_until_broken(front, back)],
            front.read(&mut [0]).unwrap() == 0;

        NeverWaits () = () => [
            done(TcpListener::bind("127.0.0.1:0")),
            UdpSocket::bind("127.0.0.1:0")?.connect("127.0.0.1:9"),
        ], None;
        Takes () = () => [
            done(lookup_host("localhost:1")),
            done(TcpListener::bind("localhost:0")),
            done(UdpSocket::bind("localhost:0")),
        ], None;
        Takes listener = listening() => [
            done(TcpStream::connect(listener.local_addr()?)),
            done(TcpStream::connect_timeout(&listener.local_addr()?, LIMIT)),
        ], is_readable(listener);
        Takes (listener, client) = {
            let listener = listening();
            let client = TcpStream::connect(listener.local_addr().unwrap());
            (listener, client)
        } => [done(listener.accept()), done(listener.incoming().next().unwrap())], !is_readable(listener);
        Takes (listener, dir) = unix_listening() => [
            done(UnixStream::connect(dir.join("socket"))),
            done(UnixStream::connect_addr(&listener.local_addr()?)),
        ], is_readable(listener);
        Takes (listener, client) = {
            let (listener, dir) = unix_listening();
            (listener, UnixStream::connect(dir.join("socket")))
        } => [done(listener.accept()), done(listener.incoming().next().unwrap())], !is_readable(listener);

        Delivers (near, far) = udp_pair()
            => [done(near.send(b"x")), done(near.send_to(b"x", far.local_addr()?))], is_readable(far);
        Takes (near, far) = { let pair = udp_pair(); pair.0.send(b"x").unwrap(); pair }
            => [done(far.recv(&mut [0])), done(far.recv_from(&mut [0]))], !is_readable(far);
        Takes (near, far) = { let pair = udp_pair(); pair.0.send(b"x").unwrap(); pair }
            => [done(far.peek(&mut [0])), done(far.peek_from(&mut [0]))], None;
        Delivers (near, far) = UnixDatagram::pair().unwrap() => [done(near.send(b"x"))], is_readable(far);
        Delivers (far, dir) = {
            let dir = TempDir::new();
            (UnixDatagram::bind(dir.join("socket")).unwrap(), dir)
        } => [
            done(UnixDatagram::unbound()?.send_to(b"x", dir.join("socket"))),
            done(UnixDatagram::unbound()?.send_to_addr(b"x", &far.local_addr()?)),
        ], is_readable(far);
        Takes (near, far) = { let pair = UnixDatagram::pair().unwrap(); pair.0.send(b"x").unwrap(); pair }
            => [done(far.recv(&mut [0])), done(far.recv_from(&mut [0]))], !is_readable(far);
    }

    let (input, typed) = io::pipe().unwrap();
    // SAFETY: this process runs no other test, and nothing has used its standard input.
    assert_eq!(unsafe { libc::dup2(input.as_raw_fd(), 0) }, 0);
    table! {
        // The check takes the line if it is still there.
        Takes held = { (&typed).write_all(b"\n").unwrap(); Some(fibrant::io::stdin().lock()) } => [
            done(held.as_mut().unwrap().read(&mut [0])),
            done(held.as_mut().unwrap().read_line(&mut String::new())),
            done(held.as_mut().unwrap().fill_buf().map(drop).map(|()| held.as_mut().unwrap().consume(1))),
            done(unlocked(held).read(&mut [0])),
            done(unlocked(held).read_line(&mut String::new())),
        ], !is_readable(&0) || unlocked(held).read(&mut [0]).is_err();
        Uninterrupted () = () => [sure(fibrant::io::stdin().lock()), sure(fibrant::io::stdin().lines())], None;
        Takes signals = {
            let signals = fibrant::signal::subscribe([fibrant::signal::SIGUSR2]).unwrap();
            // SAFETY: the signal has a handler.
            unsafe { libc::raise(libc::SIGUSR2) };
            signals
        } => [done(signals.recv())], signals.try_recv().is_none();
    }

    #[cfg(feature = "tokio")]
    table! {
        Takes (near, far) = { let (near, far) = primed(unix()); (near, fibrant::compat::tokio::Blocking(far)) }
            => [done(far.read(&mut [0]))], !is_readable(&far.0);
        Delivers (near, far) = { let (near, far) = unix(); (fibrant::compat::tokio::Blocking(near), far) }
            => [near.write_all(b"x").and_then(|()| near.flush()), near.close()], is_readable(far);
    }
    #[cfg(feature = "futures-io")]
    table! {
        Takes (near, far) = { let (near, far) = primed(unix()); (near, fibrant::compat::futures::Blocking(far)) }
            => [done(far.read(&mut [0]))], !is_readable(&far.0);
        Delivers (near, far) = { let (near, far) = unix(); (fibrant::compat::futures::Blocking(near), far) }
            => [near.write_all(b"x").and_then(|()| near.flush()), near.close()], is_readable(far);
        Takes stream = futures::stream::iter(0..1)
            => [done(fibrant::compat::futures::iter(stream).next().unwrap())],
            block_on(futures::StreamExt::next(stream)).is_none();
    }
}

/// A directory with a file `old`, an empty directory `dir` and a link `link`, and that file, open.
fn files() -> (TempDir, fs::File) {
    let dir = TempDir::new();
    std::fs::write(dir.join("old"), "text").unwrap();
    std::fs::create_dir(dir.join("dir")).unwrap();
    std::os::unix::fs::symlink("old", dir.join("link")).unwrap();
    let file = fs::File::options().read(true).write(true).open(dir.join("old")).unwrap();
    (dir, file)
}

fn files_and_processes() {
    let read_only = || {
        let mut permissions = std::fs::metadata("/").unwrap().permissions();
        permissions.set_readonly(true);
        permissions
    };
    let exited = || {
        let mut child = Command::new("true").stdout(Stdio::piped()).spawn().unwrap();
        until(|| child.try_wait().unwrap().is_some());
        Some(child)
    };
    table! {
        Takes (dir, file) = files() => [
            done(fs::canonicalize(dir.join("old"))),
            done(fs::exists(dir.join("old"))),
            done(fs::metadata(dir.join("old"))),
            done(fs::symlink_metadata(dir.join("old"))),
            done(fs::read(dir.join("old"))),
            done(fs::read_to_string(dir.join("old"))),
            done(fs::read_link(dir.join("link"))),
            done(fs::read_dir(dir.join("dir"))),
            done(fs::File::open(dir.join("old"))),
            done(file.metadata()),
            done(file.read_at(&mut [0], 0)),
        ], None;
        Takes (entry, dir) = {
            let dir = files().0;
            (fs::read_dir(dir.join("")).unwrap().next().unwrap().unwrap(), dir)
        } => [done(entry.metadata())], None;
        Takes (dir, file) = files() => [done(file.read(&mut [0]))], file.stream_position().unwrap() == 1;
        Uninterrupted (dir, file) = files() => [
            done(fs::copy(dir.join("old"), dir.join("new"))),
            fs::create_dir(dir.join("new")),
            fs::create_dir_all(dir.join("new")),
            fs::DirBuilder::new().create(dir.join("new")),
            fs::hard_link(dir.join("old"), dir.join("new")),
            fs::symlink("old", dir.join("new")),
            fs::rename(dir.join("old"), dir.join("new")),
            fs::write(dir.join("new"), "text"),
            done(fs::File::create(dir.join("new"))),
            done(fs::File::create_new(dir.join("new"))),
        ], dir.join("new").exists();
        Uninterrupted (dir, file) = files()
            => [fs::remove_dir(dir.join("dir")), fs::remove_dir_all(dir.join("dir"))], !dir.join("dir").exists();
        Uninterrupted (dir, file) = files() => [
            fs::remove_file(dir.join("old")),
            done(file.write(b"x")),
            done(file.write_vectored(&[IoSlice::new(b"x")])),
            done(file.write_at(b"x", 0)),
            file.set_len(1),
        ], std::fs::read(dir.join("old")).ok().as_deref() != Some(b"text");
        Uninterrupted ((dir, file), mode) = (files(), read_only())
            => [fs::set_permissions(dir.join("old"), mode.clone()), file.set_permissions(mode.clone())],
            file.metadata().unwrap().permissions().readonly();
        Uninterrupted (dir, file) = files() => [
            file.set_modified(SystemTime::UNIX_EPOCH),
            file.set_times(fs::FileTimes::new().set_modified(SystemTime::UNIX_EPOCH)),
        ], file.metadata().unwrap().modified().unwrap() == SystemTime::UNIX_EPOCH;
        Uninterrupted (dir, file) = files()
            => [done(file.seek(SeekFrom::Start(4))), done(file.seek(SeekFrom::End(0)))], file.stream_position().unwrap() == 4;
        Uninterrupted (dir, file) = files()
            => [file.sync_all(), file.sync_data(), done(file.try_clone()?.into_std())], None;
        Takes (dir, file) = files() => [file.lock(), file.lock_shared()],
            std::fs::File::open(dir.join("old")).unwrap().try_lock().is_err();
        NeverWaits (dir, file) = files() => [done(file.try_lock()), done(file.try_lock_shared())],
            std::fs::File::open(dir.join("old")).unwrap().try_lock().is_err();
        NeverWaits (dir, file) = files() => [file.unlock(), file.flush()], None;

        Takes dir = TempDir::new() => [
            done(Command::new("touch").arg(dir.join("new")).spawn()?.wait()),
            done(Command::new("touch").arg(dir.join("new")).status()),
            done(Command::new("touch").arg(dir.join("new")).output()),
        ], dir.join("new").exists();
        Collects child = exited() => [done(child.as_mut().unwrap().wait())], None;
        Takes child = exited() => [done(child.take().unwrap().wait_with_output())], None;
        HasToWait child = Command::new("sleep").arg("60").kill_on_drop(true).spawn().unwrap()
            => [done(child.wait())], child.try_wait().unwrap().is_some();
    }
}

#[test]
fn every_call_that_can_wait_keeps_to_its_row() {
    // Alone, so that it can take over standard input, and keep its many panics quiet.
    let stderr = alone(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !panic.payload_as_str().is_some_and(|text| text.contains("_waits`")) {
                report(panic);
            }
        }));
        for table in [tasks_and_time, primitives, sockets_and_descriptors, files_and_processes] {
            on(1, table);
        }
    });
    assert!(!stderr.contains("WRONG"), "{stderr}");
}
