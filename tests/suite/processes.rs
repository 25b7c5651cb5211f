//! `process`.

use std::io::{self, ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;

use fibrant::process::{Command, Stdio};
use fibrant::signal::SIGTERM;
use fibrant::{block_on, spawn, task, with_timeout};

use crate::support::*;

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

fn sleeper() -> Command {
    let mut command = Command::new("sleep");
    command.arg("100");
    command
}

/// Whether this process has any child, zombies included.
fn has_children() -> bool {
    // SAFETY: the pointer is to a local, for which all zeroes is valid, and nothing is reaped.
    unsafe {
        libc::waitid(
            libc::P_ALL,
            0,
            &mut std::mem::zeroed(),
            libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
        ) == 0
    }
}

#[test]
fn a_command_gives_its_status_and_output_and_can_be_used_again() {
    let check = || {
        let mut command = shell("cat; echo $WORD; pwd >&2; exit 3");
        command.env("WORD", "hello").current_dir("/");
        for _ in 0..2 {
            let output = command.output().unwrap();
            assert_eq!(
                (output.status.code(), &output.stdout[..], &output.stderr[..]),
                (Some(3), &b"hello\n"[..], &b"/\n"[..])
            );
        }
        assert_eq!(command.get_program(), "sh");
        assert!(shell("echo unheard").stdout(Stdio::null()).output().unwrap().stdout.is_empty());
        assert_eq!(shell("exit 4").status().unwrap().code(), Some(4));
        assert_eq!(
            Command::new("/no/such/program").spawn().unwrap_err().kind(),
            ErrorKind::NotFound
        );
    };
    on(1, check);
    limited(check);
}

#[test]
fn a_child_that_fills_both_its_pipes_does_not_deadlock() {
    on(1, || {
        let script =
            "for i in 1 2 3; do head -c 500000 /dev/zero >&2; head -c 400000 /dev/zero; done";
        let output = shell(script).output().unwrap();
        assert_eq!((output.stdout.len(), output.stderr.len()), (1_200_000, 1_500_000));
    });
}

#[test]
fn children_can_be_fed_and_chained_from_one_worker() {
    on(1, || {
        let mut first =
            Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut second = Command::new("cat")
            .stdin(first.stdout.take().unwrap())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = first.stdin.take().unwrap();
        spawn(move || input.write_all(&vec![b'x'; 4 << 20]));
        assert_eq!(io::read_to_string(second.stdout.take().unwrap()).unwrap().len(), 4 << 20);
        assert!(
            first.wait().unwrap().success() && block_on(second.wait_async()).unwrap().success()
        );
    });
}

#[test]
fn an_interrupted_wait_leaves_the_child_to_be_signalled() {
    on(1, || {
        let mut child = sleeper().kill_on_drop(true).spawn().unwrap();
        assert_eq!(with_timeout(ms(5), || child.wait()).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(child.try_wait().unwrap(), None);
        child.signal(SIGTERM).unwrap();
        for _ in 0..2 {
            assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
            child.kill().and(child.signal(SIGTERM)).unwrap();
        }
    });
}

#[test]
fn no_zombie_or_descriptor_is_left_however_a_child_is_given_up() {
    alone(|| {
        on(2, || {
            let descriptors = open_descriptors();
            let give_up = |n| match n % 2 {
                0 => with_timeout(ms(10), || sleeper().status()).map(drop),
                _ => with_timeout(ms(10), || sleeper().output()).map(drop),
            };
            let results = task::join_all((0..20).map(|n| spawn(move || give_up(n))));
            assert!(
                results
                    .into_iter()
                    .all(|result| result.unwrap().unwrap_err().kind() == ErrorKind::TimedOut)
            );
            until(|| !has_children());
            assert_eq!(open_descriptors(), descriptors);

            // These end after their processor has.
            drop(shell("sleep 0.1").spawn().unwrap());
            drop(sleeper().kill_on_drop(true).spawn().unwrap());
            drop(sleeper().spawn().unwrap().wait_with_output_async());
            let started = spawn(|| sleeper().status());
            with_timeout(ms(10), || started.wait()).unwrap_err();
            assert!(has_children());
        });
        until(|| !has_children());
    });
}

#[test]
fn a_child_is_reaped_when_no_descriptor_is_free() {
    alone(|| {
        on(1, || {
            let mut child = shell("sleep 0.05").spawn().unwrap();
            limit_resource(libc::RLIMIT_NOFILE as _, 0);
            assert!(child.wait().unwrap().success());
        });
    });
}
