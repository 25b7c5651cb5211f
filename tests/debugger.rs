//! `gdb/fibrant.py` under a real GDB: `cargo test --test debugger`, with and without `--release`.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use fibrant::diagnostics::Dump;
use fibrant::sync::{Mutex, RwLock};
use fibrant::task::Builder;
use fibrant::{Handle, JoinHandle, TaskProcessor, sleep, yield_now};

const SCRIPT: &str = concat!("source ", env!("CARGO_MANIFEST_DIR"), "/gdb/fibrant.py");
const INSPECT: &[&str] = &[
    "fibrant tasks",
    "echo ONE\\n",
    "fibrant bt holder",
    "echo ALL\\n",
    "fibrant bt",
    "echo VALUES\\n",
    "frame function debugger::stop_here",
    "print *mutex",
    "print *rwlock",
    "print *handle",
];

/// What GDB runs, if this variable is set.
const MARK: &str = "FIBRANT_DEBUGGEE";

fn be_debugged() {
    static MUTEX: Mutex<u32> = Mutex::new(41);
    static RWLOCK: RwLock<u32> = RwLock::new(42);
    let named = |name| Builder::new().name(name);
    TaskProcessor::builder().name("app").workers(1).build().unwrap().run(|| {
        let holder = named("holder").spawn(|| {
            let _guards = (MUTEX.lock(), RWLOCK.read());
            outer_call();
        });
        yield_now();
        named("wanter").spawn(|| drop(MUTEX.lock()));
        named("future").spawn_async(async { drop(MUTEX.lock_async().await) });
        (0..5).for_each(|_| yield_now());
        // A visit must leave a stack as GDB expects it.
        black_box(Dump::of(&Handle::current()));
        named("queued").spawn(|| ());
        stop_here(&MUTEX, &RWLOCK, &holder);
    });
}

#[inline(never)]
fn outer_call() {
    black_box(inner_call());
}

#[inline(never)]
fn inner_call() -> bool {
    black_box(sleep(Duration::MAX)).is_ok()
}

#[inline(never)]
fn stop_here(mutex: &Mutex<u32>, rwlock: &RwLock<u32>, handle: &JoinHandle<()>) {
    // SAFETY: no preconditions.
    unsafe { libc::raise(libc::SIGTRAP) };
    black_box((mutex, rwlock, handle));
}

/// Has the calling test's program, or a core file of it, run `commands`.
fn gdb(core: Option<&str>, commands: &[&[&str]]) -> String {
    if env::var_os(MARK).is_some() {
        be_debugged();
        std::process::exit(0);
    }
    let mut gdb = Command::new("timeout");
    gdb.args(["120", "gdb", "-batch", "-nx", "-ex", SCRIPT]).env(MARK, "1").stdin(Stdio::null());
    gdb.args(commands.concat().into_iter().flat_map(|command| ["-ex", command]));
    let (program, thread) = (env::current_exe().unwrap(), std::thread::current());
    match core {
        Some(core) => gdb.arg(program).arg(core),
        None => gdb.arg("--args").arg(program).args([thread.name().unwrap(), "--exact"]),
    };
    let output = gdb.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{text}");
    text
}

fn check(output: &str) {
    let between = |from, to| output.split_once(from).unwrap().1.split_once(to).unwrap().0;
    let line = |name| output.lines().find(|line| line.contains(name)).unwrap();
    let holder = line("'holder'").split(' ').nth(1).unwrap();
    assert!(line("'holder'").ends_with("on app-0: waiting for timer"));
    assert!(line("'holder'").contains(&format!("(spawned at {}:", file!())));
    assert!(line("'wanter'").ends_with(&format!("held by task {holder}")));
    assert!(line("'future'").ends_with(&format!("held by task {holder}")));
    assert!(line("'queued'").ends_with("not started"));
    assert!(output.contains("on app-0: running"));

    let (_, callers) = between("ONE", "ALL").split_once("inner_call").unwrap();
    assert!(callers.contains("outer_call") && !callers.contains("Worker::serve"));
    assert!(between("ALL", "VALUES").contains("lock_contended"));

    // The printers go by types, which only debug information has.
    if cfg!(debug_assertions) {
        assert!(output.contains(&format!("Mutex(locked by task {holder}) = {{data = 41}}")));
        assert!(output.contains("RwLock(read by 1) = {data = 42}"));
        assert!(line("JoinHandle(task").ends_with("waiting for timer)"));
    }
}

#[test]
fn a_live_process_is_inspected_and_goes_on() {
    let output = gdb(None, &[&["run"], INSPECT, &["continue"]]);
    check(&output);
    assert!(output.contains("exited normally"));
}

#[test]
fn a_core_file_from_gdb_is_inspected() {
    let core = format!("{}/core-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    gdb(None, &[&["run", &format!("fibrant gcore {core}"), "kill"]]);
    let output = gdb(Some(&core), &[INSPECT]);
    fs::remove_file(core).unwrap();
    check(&output);
}

/// `kernel.core_pattern` has to be a file name, as it is unless a crash reporter has replaced it.
#[test]
fn a_core_file_from_a_crash_is_inspected() {
    let folder = format!("{}/crash-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    fs::create_dir(&folder).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -c unlimited && exec "$0" --exact "$1""#]);
    shell.arg(env::current_exe().unwrap()).arg("a_live_process_is_inspected_and_goes_on");
    let status = shell.env(MARK, "1").current_dir(&folder).output().unwrap().status;
    assert!(status.core_dumped(), "{status}");
    let core = fs::read_dir(&folder).unwrap().next().expect("the core file went elsewhere");
    let output = gdb(core.unwrap().path().to_str(), &[INSPECT]);
    fs::remove_dir_all(folder).unwrap();
    check(&output);
}
