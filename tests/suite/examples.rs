//! The examples, run as a user would. `cargo test` builds them before it runs this.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::support::*;

fn built(name: &str) -> std::path::PathBuf {
    let path =
        std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(path.exists(), "build the examples first: cargo build --examples");
    path
}

pub fn example(name: &str) -> Command {
    command(built(name), "FIBRANT_EXAMPLE_RUNNER")
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// An example that listens. It is killed when this is dropped.
pub struct Server {
    pub process: Child,
    pub address: SocketAddr,
}

impl Server {
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        Self::run(example(name).arg("127.0.0.1:0").args(arguments))
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the child has not been reaped, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.process.id() as _, signal) }, 0);
    }

    pub fn run(command: &mut Command) -> Self {
        // A test that runs out of time never drops its servers.
        // SAFETY: the hook makes one async-signal-safe call.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self {
            address: line.trim().strip_prefix("listening on ").unwrap().parse().unwrap(),
            process,
        }
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(LIMIT)).unwrap();
        stream
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub fn assert_echoes(mut stream: &TcpStream) {
    let mut reply = [0; 5];
    stream.write_all(b"hello").unwrap();
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"hello");
}

#[test]
fn echo_echoes() {
    limited(|| assert_echoes(&Server::start("echo", &[]).connect()));
}

#[test]
fn echo_refuses_a_bad_or_busy_address_in_one_line() {
    limited(|| {
        let busy = TcpListener::bind("127.0.0.1:0").unwrap();
        for address in
            ["no port".into(), "127.0.0.1:99999".into(), busy.local_addr().unwrap().to_string()]
        {
            let output = example("echo").arg(&address).output().unwrap();
            let stderr = String::from_utf8(output.stderr).unwrap();
            assert!(output.status.code() == Some(1) && stderr.lines().count() == 1, "{stderr}");
            assert!(stderr.contains(&address));
        }
    });
}

#[test]
fn the_small_examples_print_what_they_should() {
    limited(|| {
        assert_eq!(output_of(&mut example("futures")), "doubled: 42\nstuck: Err(TimedOut)\n");
        let latch = output_of(&mut example("latch"));
        let mut lines: Vec<_> = latch.lines().collect();
        lines.sort();
        assert_eq!(
            lines,
            ["a future: ()", "a task: Ok(())", "a thread: Ok(())", "too early: Err(TimedOut)"]
        );
        assert!(output_of(example("many_tasks").arg("500")).starts_with("500 tasks wait"));
    });
}

#[test]
fn fan_out_always_replies() {
    let output = limited(|| output_of(&mut example("fan_out")));
    let replies: Vec<_> = output.lines().map(|line| line.split_once("ms  ").unwrap().1).collect();
    let expected = [
        "200 profile, stock, price",
        "200 profile, stock, price B",
        "502 a backend hung up",
        "504 too slow",
    ];
    assert_eq!(replies.len(), expected.len());
    for (reply, expected) in replies.into_iter().zip(expected) {
        // On a machine that stalls for 200 ms, the deadline is the right answer to any of them.
        assert!(reply.starts_with(expected) || reply == "504 too slow", "{output}");
    }
    assert!(output.contains("200 "), "{output}");
}

#[test]
fn a_chat_client_that_does_not_read_stalls_nobody_and_is_told_what_it_missed() {
    limited(|| {
        let server = Server::start("chat", &[]);
        let [mut speaker, mut listener, slow] = [(); 3].map(|()| {
            let mut guest = BufReader::new(server.connect());
            guest.read_line(&mut String::new()).unwrap();
            guest
        });
        // Far more than the slow client's socket and the channel hold together.
        let text = "x".repeat(4000);
        for number in 0..6000 {
            speaker.get_mut().write_all(format!("{number} {text}\n").as_bytes()).unwrap();
            let heard = listener
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .find(|line| !line.ends_with("online"));
            assert!(heard.unwrap() == format!("1: {number} {text}"));
        }
        // If all that took over ten seconds, it has been dropped instead.
        let mut lines =
            slow.lines().map_while(Result::ok).take_while(|line| !line.starts_with("* you missed"));
        assert!(!lines.any(|line| line.starts_with("1: 5999 ")));
    });
}

#[test]
fn echo_stops_cleanly_on_ctrl_c() {
    limited(|| {
        let mut server = Server::start("echo", &[]);
        let mut client = server.connect();
        assert_echoes(&client);
        server.signal(libc::SIGINT);
        assert_eq!(
            (server.process.wait().unwrap().code(), client.read(&mut [0]).unwrap()),
            (Some(0), 0)
        );
    });
}

fn proxy_to(upstream: SocketAddr, settings: &[&str]) -> Server {
    Server::start("proxy", &[&[&*upstream.to_string()], settings].concat())
}

#[test]
fn the_proxy_passes_a_half_close_on_and_drops_idle_connections() {
    limited(|| {
        let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = proxy_to(upstream.local_addr().unwrap(), &[]);
        let (mut client, mut server) = (proxy.connect(), upstream.accept().unwrap().0);
        client.write_all(b"request").unwrap();
        client.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(std::io::read_to_string(&server).unwrap(), "request");
        server.write_all(b"reply").unwrap();
        drop(server);
        assert_eq!(std::io::read_to_string(&client).unwrap(), "reply");

        let impatient = proxy_to(upstream.local_addr().unwrap(), &["10", "0.05"]);
        assert_eq!(impatient.connect().read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn the_proxy_keeps_its_limit_and_drains_on_sigterm() {
    limited(|| {
        let echo = Server::start("echo", &[]);
        let mut proxy = proxy_to(echo.address, &["2"]);
        let [first, second, mut third] = [(); 3].map(|()| proxy.connect());
        [&first, &second].into_iter().for_each(assert_echoes);
        third.write_all(b"x").unwrap();
        third.set_read_timeout(Some(ms(50))).unwrap();
        third.peek(&mut [0]).unwrap_err();
        drop(first);
        third.set_read_timeout(Some(LIMIT)).unwrap();
        third.read_exact(&mut [0]).unwrap();

        proxy.signal(libc::SIGTERM);
        let mut said = String::new();
        BufReader::new(proxy.process.stdout.as_mut().unwrap()).read_line(&mut said).unwrap();
        assert_eq!(said, "draining 2 connections\n");
        [&second, &third].into_iter().for_each(assert_echoes);
        drop((second, third));
        assert!(proxy.process.wait().unwrap().success());
    });
}

#[test]
fn idle_connections_are_served() {
    let output = limited(|| output_of(example("idle_connections").arg("100")));
    assert!(output.starts_with("100 idle connections"), "{output}");
}

/// With `--release` it is also linked with fat LTO.
#[test]
fn plugin_works_when_it_is_loaded_with_dlopen() {
    limited(|| {
        let path = built(&format!("libplugin{}", std::env::consts::DLL_SUFFIX));
        let path = std::ffi::CString::new(path.into_os_string().into_encoded_bytes()).unwrap();
        // SAFETY: the strings end in NUL, and the function has this type.
        let count_moves: extern "C" fn(u32) -> u32 = unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null(), "{:?}", std::ffi::CStr::from_ptr(libc::dlerror()));
            let function = libc::dlsym(library, c"count_moves".as_ptr());
            assert!(!function.is_null());
            std::mem::transmute(function)
        };
        // This program's own copy of the crate is running too.
        assert!(processor(1).run(|| count_moves(20)) >= 20);
    });
}
