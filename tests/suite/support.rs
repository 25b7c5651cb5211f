//! Time limits, child processes and probes.

use std::path::PathBuf;
use std::pin::Pin;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};
use std::{env, fs, panic, thread};

use fibrant::TaskProcessor;

/// Far longer than any test needs. It only turns a hang into a failure.
pub const LIMIT: Duration = Duration::from_secs(90);
pub const FOREVER: Duration = Duration::MAX;

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Runs a test on a plain thread, under the time limit.
pub fn limited<T: Send + 'static>(test: impl FnOnce() -> T + Send + 'static) -> T {
    let (running, ended) = mpsc::channel::<()>();
    let name = thread::current().name().unwrap_or_default().to_owned();
    let body = move || {
        let _running = running;
        test()
    };
    let runner = thread::Builder::new().name(name).spawn(body).unwrap();
    assert_ne!(ended.recv_timeout(LIMIT), Err(mpsc::RecvTimeoutError::Timeout), "the test hangs");
    runner.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
}

pub fn processor(workers: usize) -> TaskProcessor {
    TaskProcessor::builder().workers(workers).build().unwrap()
}

/// Runs a test as a task on a new processor, under the time limit.
pub fn on<T: Send + 'static>(workers: usize, test: impl FnOnce() -> T + Send + 'static) -> T {
    limited(move || processor(workers).run(test))
}

/// Lets others run until `condition` holds.
pub fn until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < LIMIT, "the condition never held");
        fibrant::yield_now();
        thread::yield_now();
    }
}

/// Holds the worker, without waiting, until `condition` holds.
pub fn spin_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < LIMIT, "the condition never held");
        thread::yield_now();
    }
}

/// On one worker: lets the tasks that can run get as far as their next wait.
pub fn settle() {
    (0..20).for_each(|_| fibrant::yield_now());
}

/// Panics without a message on stderr, which a worker's thread would not have captured.
pub fn panic_with(payload: &'static str) -> ! {
    panic::resume_unwind(Box::new(payload))
}

/// The message with which `f` panics.
pub fn panic_message<T>(f: impl FnOnce() -> T) -> String {
    let payload = panic::catch_unwind(panic::AssertUnwindSafe(f)).err().expect("no panic");
    let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
    text.or_else(|| payload.downcast_ref::<String>().cloned()).unwrap()
}

/// Runs `program` through the words of the environment variable `runner`, such as an emulator.
pub fn command(program: PathBuf, runner: &str) -> Command {
    let runner = env::var(runner).unwrap_or_default();
    let mut words = runner.split_whitespace().map(PathBuf::from).chain([program]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

pub struct Ended {
    pub status: ExitStatus,
    pub stderr: String,
}

/// Runs `test` in a process of its own, which is a copy of this one that runs the calling test
/// alone. In that process it does not return.
pub fn in_child(test: impl FnOnce() + Send + 'static) -> Ended {
    const MARK: &str = "FIBRANT_TEST_CHILD";
    const RAN: &str = "the child has run its test";
    if env::var_os(MARK).is_some() {
        limited(test);
        eprintln!("{RAN}");
        std::process::exit(0);
    }
    let mut child = command(env::current_exe().unwrap(), "FIBRANT_TEST_RUNNER");
    child
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .envs([(MARK, "1"), ("RUST_BACKTRACE", "full")])
        .stdout(Stdio::null());
    let Output { status, stderr, .. } = limited(move || child.output().unwrap());
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(!status.success() || stderr.contains(RAN), "the child did not find its test");
    Ended { status, stderr }
}

/// For a test that measures or limits the whole process. Gives what it wrote to stderr.
pub fn alone(test: impl FnOnce() + Send + 'static) -> String {
    let Ended { status, stderr } = in_child(test);
    assert!(status.success(), "{status}\n{stderr}");
    stderr
}

/// A number from `/proc/self/status`, such as `VmRSS` in KiB or `Threads`.
pub fn process_status(field: &str) -> usize {
    status_of("self", field)
}

pub fn status_of(process: &str, field: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// How many threads fibrant has started, by their names.
pub fn runtime_threads() -> usize {
    let name =
        |thread: std::io::Result<fs::DirEntry>| fs::read_to_string(thread?.path().join("comm"));
    let names = fs::read_dir("/proc/self/task").unwrap().flat_map(name);
    names.filter(|name| name.starts_with("fibrant")).count()
}

pub fn open_descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

pub fn limit_resource(resource: i32, limit: usize) {
    // SAFETY: both calls get a pointer to a local, for which all zeroes is valid.
    unsafe {
        let mut limits: libc::rlimit = std::mem::zeroed();
        assert_eq!(libc::getrlimit(resource as _, &mut limits), 0);
        limits.rlim_cur = (limit as libc::rlim_t).min(limits.rlim_max);
        assert_eq!(libc::setrlimit(resource as _, &limits), 0);
    }
}

/// A number that clones share. As a waker, it counts its wake-ups.
#[derive(Clone, Default)]
pub struct Count(Arc<Number>);

#[derive(Default)]
struct Number(AtomicUsize);

impl Wake for Number {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Count {
    pub fn get(&self) -> usize {
        self.0.0.load(SeqCst)
    }

    pub fn bump(&self) {
        self.0.0.fetch_add(1, SeqCst);
    }

    /// A value that counts its drop.
    pub fn on_drop(&self) -> OnDrop<impl FnOnce() + Send + Sync + use<>> {
        let count = self.clone();
        OnDrop::new(move || count.bump())
    }

    pub fn waker(&self) -> Waker {
        Arc::clone(&self.0).into()
    }

    pub fn poll<F: Future + ?Sized>(&self, future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(&self.waker()))
    }
}

pub struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> OnDrop<F> {
    pub fn new(f: F) -> Self {
        Self(Some(f))
    }
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// A waker that calls `f`.
pub fn waker_fn(f: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Call<F>(F);

    impl<F: Fn()> Wake for Call<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Arc::new(Call(f)).into()
}

/// For tests that keep nothing of their thread's on the stack across a wait.
pub fn migratable() -> fibrant::task::Builder {
    // SAFETY: see above.
    unsafe { fibrant::task::Builder::new().migratable() }
}

/// A new, empty directory, which is removed when this is dropped.
pub struct TempDir(PathBuf);

impl TempDir {
    pub fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("fibrant-{}-{}", std::process::id(), NEXT.fetch_add(1, SeqCst));
        let path = env::temp_dir().join(name);
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn fifo(&self, name: &str) -> PathBuf {
        assert!(Command::new("mkfifo").arg(self.join(name)).status().unwrap().success());
        self.join(name)
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

/// What a scenario saw, to be compared between std and fibrant.
#[derive(Debug, Default, PartialEq)]
pub struct Transcript(pub Vec<String>);

impl Transcript {
    pub fn note<T: std::fmt::Debug>(&mut self, result: std::io::Result<T>) {
        self.0.push(format!("{}: {:?}", self.0.len(), result.map_err(|error| error.kind())));
    }
}

/// Declares a test for each scenario, which is a function in both `on_std` and `on_fibrant`. It
/// must see the same on std, in a task and on a plain thread.
macro_rules! same_as_std {
    ($($scenario:ident)*) => {$(
        #[test]
        fn $scenario() {
            let record = |scenario: fn(&mut Transcript) -> std::io::Result<()>| move || {
                let mut transcript = Transcript::default();
                scenario(&mut transcript).unwrap();
                transcript
            };
            // Alone, since another test's child would keep closed sockets open until its `exec`.
            alone(move || {
                let expected = record(on_std::$scenario)();
                assert_eq!(on(1, record(on_fibrant::$scenario)), expected);
                assert_eq!(record(on_fibrant::$scenario)(), expected);
            });
        }
    )*};
}
pub(crate) use same_as_std;

/// Makes the process's logger one that keeps its messages. For a test that runs [`alone`].
pub fn capture_log() -> &'static Log {
    static LOG: Log = Log(std::sync::Mutex::new(Vec::new()));
    log::set_logger(&LOG).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    &LOG
}

pub struct Log(std::sync::Mutex<Vec<String>>);

impl Log {
    pub fn containing(&self, part: &str) -> Vec<String> {
        self.0.lock().unwrap().iter().filter(|message| message.contains(part)).cloned().collect()
    }

    /// Holds the thread until there is such a message.
    pub fn first_containing(&self, part: &str) -> String {
        spin_until(|| !self.containing(part).is_empty());
        self.containing(part).remove(0)
    }
}

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}
