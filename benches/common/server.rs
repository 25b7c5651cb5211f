//! A server as a process of its own on the first core, so that its CPU time can be read.

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, io, thread};

pub struct Server {
    process: Child,
    pub address: SocketAddr,
}

impl Server {
    /// Runs this program with `serve=KIND`. It has to call `become_server`, and print its address.
    pub fn start(kind: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.arg(format!("serve={kind}")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next();
        Self { address: line.unwrap().unwrap().parse().unwrap(), process }
    }

    /// The server's nanoseconds of CPU for each of the requests that `load` makes and counts.
    pub fn cost_of(&self, load: impl FnOnce() -> usize) -> f64 {
        let before = cpu_time(self.process.id());
        let requests = load();
        (cpu_time(self.process.id()) - before).as_nanos() as f64 / requests as f64
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its stdin, on which it exits.
        self.process.wait().unwrap();
    }
}

pub fn become_server() {
    pin_to_core(0);
    thread::spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        process::exit(0);
    });
}

pub fn become_client() {
    pin_to_core(1);
}

pub fn cpu_time(process: u32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are to locals.
    unsafe {
        assert_eq!(libc::clock_getcpuclockid(process as _, &mut clock), 0);
        assert_eq!(libc::clock_gettime(clock, &mut time), 0);
    }
    Duration::new(time.tv_sec as _, time.tv_nsec as _)
}

fn pin_to_core(core: usize) {
    // SAFETY: all zeroes is an empty set, and the size is that of the set.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(core, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0, "needs two cores");
    }
}
