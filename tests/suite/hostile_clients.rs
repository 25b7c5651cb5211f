//! The example servers, with few descriptors and with clients that misbehave.

use std::io::{ErrorKind, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use crate::examples::{Server, assert_echoes, example};
use crate::support::*;

/// Descriptors that a server has for connections, beyond those that it starts with.
const SPARE: usize = 40;

fn descriptors(server: &Server) -> usize {
    fs::read_dir(format!("/proc/{}/fd", server.process.id())).unwrap().count()
}

/// In KiB, and without the program's own code.
fn memory(server: &Server) -> usize {
    status_of(&server.process.id().to_string(), "RssAnon")
}

fn start_limited(name: &str, arguments: &[&str]) -> Server {
    let limit = descriptors(&Server::start(name, arguments)) + SPARE;
    let mut command = example(name);
    command.arg("127.0.0.1:0").args(arguments).stderr(Stdio::null());
    // SAFETY: the hook makes two async-signal-safe calls.
    unsafe {
        command.pre_exec(move || {
            limit_resource(libc::RLIMIT_NOFILE as _, limit);
            Ok(())
        })
    };
    Server::run(&mut command)
}

/// Writes until every buffer on the way there and back is full.
fn clog(mut stream: TcpStream) -> TcpStream {
    stream.set_write_timeout(Some(ms(20))).unwrap();
    assert_eq!(stream.write_all(&vec![0; 256 << 20]).unwrap_err().kind(), ErrorKind::WouldBlock);
    stream
}

fn abuse(server: &Server) {
    let regular = server.connect();
    let mut slow = server.connect();
    let deaf = [(); 3].map(|()| clog(server.connect()));
    assert_echoes(&regular);
    for _ in 0..2 {
        slow.write_all(b".").unwrap();
        for _ in 0..50 {
            let (mut resetting, half_closing) = (server.connect(), server.connect());
            resetting.write_all(b"never mind").unwrap();
            socket2::SockRef::from(&resetting).set_linger(Some(Duration::ZERO)).unwrap();
            drop(resetting);
            (&half_closing).write_all(b"last words").unwrap();
            half_closing.shutdown(Shutdown::Write).unwrap();
            assert_eq!(std::io::read_to_string(&half_closing).unwrap(), "last words");
            assert_echoes(&regular);
            thread::sleep(ms(20));
        }
    }
    // Three times as many as it has room for. Each is served once those before it have left.
    let crowd: Vec<_> = (0..3 * SPARE).map(|_| server.connect()).collect();
    assert_echoes(&regular);
    crowd.into_iter().for_each(|client| assert_echoes(&client));
    slow.shutdown(Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(&slow).unwrap(), "..");
    drop(deaf);
}

fn survives_and_recovers(server: &Server) {
    let idle = descriptors(server);
    assert_echoes(&server.connect());
    let before = memory(server);
    abuse(server);
    until(|| descriptors(server) == idle);
    // Each worker keeps a few stacks, and the allocator some pages.
    let workers = thread::available_parallelism().unwrap().get();
    until(|| memory(server) < before + 512 * workers);
    assert_echoes(&server.connect());
}

#[test]
fn echo_keeps_serving() {
    limited(|| survives_and_recovers(&start_limited("echo", &[])));
}

#[test]
fn the_proxy_keeps_serving() {
    limited(|| {
        let echo = Server::start("echo", &[]);
        survives_and_recovers(&start_limited("proxy", &[&echo.address.to_string()]));
    });
}
