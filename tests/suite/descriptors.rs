//! `Fd`, pipes, standard input and `copy_bidirectional`.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::time::Instant;

use fibrant::io::{Fd, copy_bidirectional, pipe, stdin};
use fibrant::net::{Shutdown, UnixStream};
use fibrant::{block_on, scope, sleep, spawn, with_timeout};

use crate::support::*;
use crate::tcp::{noise, pair};

fn is_nonblocking(fd: &impl AsFd) -> bool {
    // SAFETY: the descriptor is open.
    unsafe { libc::fcntl(fd.as_fd().as_raw_fd(), libc::F_GETFL) & libc::O_NONBLOCK != 0 }
}

fn adopt(fd: i32) -> File {
    assert!(fd >= 0, "{}", io::Error::last_os_error());
    // SAFETY: the callers pass a new descriptor.
    unsafe { File::from_raw_fd(fd) }
}

fn times_out<T: std::fmt::Debug>(call: impl FnOnce() -> io::Result<T>) {
    assert_eq!(with_timeout(ms(2), call).unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn a_pipe_carries_more_than_it_holds_on_one_worker() {
    on(1, || {
        let ((reader, mut writer), mut received) = (pipe().unwrap(), Vec::new());
        times_out(|| reader.readable());
        spawn(move || block_on(writer.write_async(b"")).and(writer.write_all(&noise(4 << 20))));
        (&reader).read_to_end(&mut received).unwrap();
        assert!(received == noise(4 << 20));
    });
}

#[test]
fn a_pipe_without_a_reader_is_an_error_and_never_a_sigpipe() {
    alone(|| {
        // SAFETY: restores the default, by which the signal would end this process.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        on(1, || {
            let (reader, mut writer) = pipe().unwrap();
            spawn(move || drop(reader));
            assert_eq!(
                writer.write_all(&noise(1 << 20)).unwrap_err().kind(),
                ErrorKind::BrokenPipe
            );
            assert_eq!((&writer).write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
        });
    });
}

#[test]
fn an_eventfd_and_an_inotify_instance_can_be_waited_for() {
    on(1, || {
        // SAFETY: no preconditions.
        let (counter, watcher) =
            unsafe { (libc::eventfd(0, libc::EFD_CLOEXEC), libc::inotify_init1(libc::IN_CLOEXEC)) };
        let (counter, mut watcher) =
            (Fd::new(adopt(counter)).unwrap(), Fd::new(adopt(watcher)).unwrap());
        let (dir, mut buffer) = (TempDir::new(), [0; 256]);
        let path = std::ffi::CString::new(dir.join("").as_os_str().as_encoded_bytes()).unwrap();
        let (fd, created) = (watcher.as_raw_fd(), libc::IN_CREATE);
        // SAFETY: the path is a C string.
        assert!(unsafe { libc::inotify_add_watch(fd, path.as_ptr(), created) } >= 0);
        scope(|s| {
            s.spawn(|| (&counter).write_all(&3u64.to_ne_bytes()));
            counter.read_with(|mut file| file.read(&mut buffer)).unwrap();
            assert_eq!(buffer[..8], 3u64.to_ne_bytes());
            s.spawn(|| File::create(dir.join("made")));
            let count = watcher.read(&mut buffer).unwrap();
            assert!(buffer[..count].windows(4).any(|name| name == b"made"));
        });
    });
}

#[test]
fn a_foreign_socket_is_readable_for_as_long_as_anything_is_left_and_gets_its_mode_back() {
    on(1, || {
        let (mut near, far) = std::os::unix::net::UnixStream::pair().unwrap();
        let borrowed = Fd::new(far.as_fd()).unwrap();
        near.write_all(b"ab").unwrap();
        for _ in 0..2 {
            borrowed.readable().and(borrowed.writable()).unwrap();
            (&far).read_exact(&mut [0]).unwrap();
        }
        times_out(|| borrowed.readable());
        assert!(is_nonblocking(&far));
        borrowed.into_inner();
        assert!(!is_nonblocking(&far));
    });
}

#[test]
fn a_descriptor_that_cannot_be_polled_is_refused_and_left_as_it_was() {
    on(1, || {
        let dir = TempDir::new();
        let file = File::create(dir.join("plain")).unwrap();
        let error = Fd::new(&file).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported
                && error.to_string().contains("cannot be polled")
        );
        assert!(!is_nonblocking(&file));
    });
}

fn make_stdin(source: impl AsFd) {
    // SAFETY: both are open, and nothing in this process has used standard input yet.
    assert_eq!(unsafe { libc::dup2(source.as_fd().as_raw_fd(), 0) }, 0);
}

#[test]
fn stdin_from_a_pipe_loses_nothing_to_a_deadline_and_stays_in_blocking_mode() {
    alone(|| {
        let (reader, mut writer) = io::pipe().unwrap();
        make_stdin(reader);
        on(1, move || {
            let mut line = String::new();
            writer.write_all("half a \u{e9}".as_bytes().split_last().unwrap().1).unwrap();
            times_out(|| stdin().read_line(&mut line));
            assert_eq!(with_timeout(ms(1), || stdin().lines().count()), 1);
            assert!(!is_nonblocking(&io::stdin()));
            spawn(move || writer.write_all(b"\xa9\nsecond\nrest"));
            stdin().read_line(&mut line).unwrap();
            assert_eq!(line, "half a \u{e9}\n");
            assert_eq!(stdin().lock().lines().next().unwrap().unwrap(), "second");
            assert_eq!(io::read_to_string(stdin()).unwrap(), "rest");
        });
    });
}

#[test]
fn stdin_from_a_terminal_does_not_hold_up_shutdown() {
    alone(|| {
        let (mut master, mut slave) = (-1, -1);
        let null = std::ptr::null_mut();
        // SAFETY: the two pointers are to locals, and the rest may be null.
        unsafe { libc::openpty(&mut master, &mut slave, null, null.cast(), null.cast()) };
        make_stdin(adopt(slave));
        let mut master = Fd::new(adopt(master)).unwrap();
        on(1, || {
            spawn(move || master.write_all(b"typed\n").and_then(|()| Ok(sleep(FOREVER)?)));
            assert_eq!(stdin().lines().next().unwrap().unwrap(), "typed");
            spawn(|| stdin().read(&mut [0]));
            settle();
        });
    });
}

#[test]
fn stdin_from_a_file_works() {
    alone(|| {
        let dir = TempDir::new();
        std::fs::write(dir.join("input"), "line\n".repeat(10_000)).unwrap();
        make_stdin(File::open(dir.join("input")).unwrap());
        assert_eq!(
            on(1, || stdin().lines().filter(|line| line.as_ref().unwrap() == "line").count()),
            10_000
        );
    });
}

#[test]
fn stdin_from_dev_null_is_empty() {
    alone(|| {
        make_stdin(File::open("/dev/null").unwrap());
        assert_eq!(on(1, || stdin().lines().count()), 0);
    });
}

#[test]
fn copy_bidirectional_passes_each_half_close_on() {
    on(2, || {
        let ((mut client, front), (back, mut server)) = (pair(), UnixStream::pair().unwrap());
        let copier = spawn(move || copy_bidirectional(&front, &back, None));
        spawn(move || {
            let request = io::copy(&mut &server, &mut io::sink())?;
            server.write_all(&noise(request as usize / 2))
        });
        client.write_all(&noise(4 << 20)).and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
        let mut reply = Vec::new();
        client.read_to_end(&mut reply).unwrap();
        assert!(reply == noise(2 << 20));
        assert_eq!(copier.join().unwrap().unwrap(), (4 << 20, 2 << 20));
    });
}

#[test]
fn copy_bidirectional_is_idle_only_when_nothing_moves_either_way() {
    on(1, || {
        for floods in [false, true] {
            let ((mut client, front), (back, _server)) = (pair(), pair());
            let copier = spawn(move || {
                copy_bidirectional(&front, &back, Some(ms(100)))
                    .map_err(|e| (e.kind(), Instant::now()))
            });
            let mut last = Instant::now();
            for _ in 0..15 {
                let sent = Instant::now();
                // The copier can have missed its limit only if this task was kept from running.
                if sent - last < ms(50) && client.write_all(b"x").is_ok() {
                    last = sent;
                }
                sleep(ms(10)).unwrap();
            }
            if floods {
                client.write_all(&vec![0; 256 << 20]).unwrap_err();
            }
            let (kind, ended) = copier.join().unwrap().unwrap_err();
            assert!(kind == ErrorKind::TimedOut && ended >= last + ms(100));
        }
    });
}

#[test]
fn data_behind_a_passed_descriptor_is_read() {
    /// A control message that passes one descriptor.
    #[repr(C)]
    struct Rights(libc::cmsghdr, i32);

    on(1, || {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let reader = spawn(move || [(); 2].map(|()| far.read(&mut [0; 100]).unwrap()));
        settle();
        // SAFETY: all zeroes is a valid header, and the bytes are those of `rights`.
        let control = unsafe {
            let mut rights = Rights(std::mem::zeroed(), 2);
            (rights.0.cmsg_level, rights.0.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
            rights.0.cmsg_len = libc::CMSG_LEN(4) as _;
            std::slice::from_raw_parts((&raw const rights).cast::<u8>(), rights.0.cmsg_len as _)
                .to_vec()
        };
        let data = [io::IoSlice::new(b"a")];
        let message = socket2::MsgHdr::new().with_buffers(&data).with_control(&control);
        socket2::SockRef::from(&near).sendmsg(&message, 0).unwrap();
        near.write_all(b"bc").unwrap();
        assert_eq!(reader.join().unwrap(), [1, 2]);
    });
}

#[test]
fn dropping_one_fd_does_not_make_its_duplicate_block() {
    on(1, || {
        let (reader, _writer) = io::pipe().unwrap();
        let duplicate = reader.try_clone().unwrap();
        let (first, mut second) = (Fd::new(reader).unwrap(), Fd::new(duplicate).unwrap());
        drop(first);
        times_out(|| second.read(&mut [0]));
    });
}

#[test]
fn a_call_that_would_block_does_not_hold_up_a_later_one_that_would_not() {
    on(1, || {
        let (_reader, mut writer) = pipe().unwrap();
        with_timeout(ms(5), || writer.write_all(&noise(1 << 20))).unwrap_err();
        writer.flush().unwrap();

        let (mut near, far) = UnixStream::pair().unwrap();
        with_timeout(ms(5), || near.write_all(&noise(4 << 20))).unwrap_err();
        far.shutdown(Shutdown::Read).unwrap();
        assert_eq!(near.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn shutting_down_releases_a_writer_that_waits_on_a_unix_stream() {
    on(1, || {
        let (near, _far) = UnixStream::pair().unwrap();
        scope(|s| {
            let writer = s.spawn(|| io::copy(&mut io::repeat(0), &mut &near));
            sleep(ms(5)).unwrap();
            near.shutdown(Shutdown::Write).unwrap();
            assert_eq!(writer.join().unwrap().unwrap_err().kind(), ErrorKind::BrokenPipe);
        });
    });
}
