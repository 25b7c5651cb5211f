//! The examples, run as a user would. `cargo test` builds them before it runs this.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::support::*;

fn example(name: &str) -> Command {
    let path =
        std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(path.exists(), "build the examples first: cargo build --examples");
    Command::new(path)
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// An example that listens. It is killed when this is dropped.
struct Server {
    process: Child,
    address: SocketAddr,
}

impl Server {
    fn start(name: &str, arguments: &[&str]) -> Self {
        let mut process = example(name)
            .arg("127.0.0.1:0")
            .args(arguments)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self {
            address: line.trim().strip_prefix("listening on ").unwrap().parse().unwrap(),
            process,
        }
    }

    fn connect(&self) -> TcpStream {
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

fn assert_echoes(mut stream: &TcpStream) {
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
