//! The same scenarios on std's sockets and on fibrant's.

use std::io::{ErrorKind, Read};

use crate::support::*;

macro_rules! scenarios {
    () => {
        use std::io::{self, IoSlice, IoSliceMut, Read, Write};
        use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
        use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
        use std::os::linux::net::SocketAddrExt;
        use std::time::Duration;

        use crate::support::{LIMIT, TempDir, Transcript, ms};
        use crate::tcp::noise;

        /// IPv6 is compared where it is missing too: binding then has to fail alike.
        const HOSTS: [&str; 2] = ["127.0.0.1:0", "[::1]:0"];

        fn tcp_pair(host: &str) -> io::Result<(TcpStream, TcpStream)> {
            let listener = TcpListener::bind(host)?;
            Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0))
        }

        /// What both kinds of stream do.
        macro_rules! stream_scenario {
            ($t:ident, $pair:expr) => {{
                let (mut near, mut far) = $pair;
                let (mut first, mut second) = ([0; 2], [0; 8]);
                $t.note(near.write(b""));
                $t.note(near.write_vectored(&[
                    IoSlice::new(b"abc"),
                    IoSlice::new(b""),
                    IoSlice::new(b"de"),
                ]));
                $t.note(far.read_vectored(&mut [
                    IoSliceMut::new(&mut first),
                    IoSliceMut::new(&mut second),
                ]));
                $t.note(Ok((first, second)));
                $t.note(near.write_vectored(&[IoSlice::new(b"x"); 2000]));
                $t.note(far.read_exact(&mut [0; 1024]));

                $t.note(far.set_read_timeout(Some(Duration::ZERO)));
                $t.note(far.set_write_timeout(Some(Duration::ZERO)));
                let clone = far.try_clone()?;
                clone.set_read_timeout(Some(LIMIT))?;
                $t.note(far.read_timeout());
                $t.note(far.write_timeout());
                clone.set_nonblocking(true)?;
                $t.note(far.read(&mut first));
                clone.set_nonblocking(false)?;
                $t.note(far.take_error().map(|error| error.is_some()));

                let writer = spawn(move || near.write_all(&noise(8 << 20)).map(|()| near));
                let mut bulk = vec![0; 8 << 20];
                $t.note(far.read_exact(&mut bulk).map(|()| bulk == noise(8 << 20)));
                let mut near = writer.join().unwrap()?;

                let reader = spawn(move || (&clone).read(&mut [0]));
                pause();
                $t.note(near.shutdown(Shutdown::Write));
                $t.note(reader.join().unwrap());
                $t.note(far.read_exact(&mut first));
                $t.note(near.write(b"late"));
                $t.note(far.write(b"back"));
                $t.note(near.read(&mut second));

                let clone = near.try_clone()?;
                let reader = spawn(move || (&clone).read(&mut [0]));
                pause();
                $t.note(near.shutdown(Shutdown::Read));
                $t.note(reader.join().unwrap());
                drop(near);
                $t.note((0..).find_map(|_| far.write(b"gone").err()).map_or(Ok(()), Err));
            }};
        }

        pub fn tcp_streams(t: &mut Transcript) -> io::Result<()> {
            for host in HOSTS {
                match tcp_pair(host) {
                    Ok(pair) => stream_scenario!(t, pair),
                    Err(error) => t.note::<()>(Err(error)),
                }
            }
            Ok(())
        }

        pub fn unix_streams(t: &mut Transcript) -> io::Result<()> {
            stream_scenario!(t, UnixStream::pair()?);
            Ok(())
        }

        pub fn tcp_options_and_peeking(t: &mut Transcript) -> io::Result<()> {
            let (mut near, mut far) = tcp_pair(HOSTS[0])?;
            t.note(Ok((
                near.local_addr()? == far.peer_addr()?,
                near.peer_addr()? == far.local_addr()?,
            )));
            t.note(near.nodelay());
            t.note(near.set_nodelay(true).and(near.nodelay()));
            t.note(near.set_ttl(7).and(near.ttl()));
            t.note(near.set_ttl(1000));
            let writer = spawn(move || (pause(), near.write_all(b"abc").map(|()| near)).1);
            let mut buffer = [0; 8];
            t.note(far.peek(&mut buffer));
            t.note(far.peek(&mut buffer[..1]));
            t.note(far.read(&mut []));
            t.note(far.read(&mut buffer).map(|count| (count, buffer)));

            // Closing with data unread resets the connection.
            let near = writer.join().unwrap()?;
            far.write_all(b"unread")?;
            near.peek(&mut buffer)?;
            drop(near);
            t.note(far.read(&mut buffer));
            t.note(far.read(&mut buffer));
            t.note(far.peer_addr());
            t.note(far.shutdown(Shutdown::Both));
            Ok(())
        }

        pub fn tcp_listeners_and_addresses(t: &mut Transcript) -> io::Result<()> {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let address = listener.local_addr()?;
            t.note(listener.set_ttl(9).and(listener.ttl()));
            t.note(listener.take_error().map(|error| error.is_some()));
            listener.set_nonblocking(true)?;
            t.note(listener.accept().map(drop));
            t.note(listener.incoming().next().unwrap().map(drop));
            listener.set_nonblocking(false)?;
            t.note(TcpListener::bind(address).map(drop));
            for bad in ["", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "nul\0:1"] {
                t.note(TcpListener::bind(bad).map(drop));
                t.note(TcpStream::connect(bad).map(drop));
            }
            t.note(TcpListener::bind(&[][..] as &[SocketAddr]).map(drop));
            // std connects before it refuses the timeout, so this gets a listener of its own.
            let spare = TcpListener::bind(HOSTS[0])?;
            t.note(TcpStream::connect_timeout(&spare.local_addr()?, Duration::ZERO).map(drop));

            let clients = [
                TcpStream::connect_timeout(&address, LIMIT)?,
                TcpStream::connect(address.to_string())?,
                TcpStream::connect(("127.0.0.1", address.port()))?,
                TcpStream::connect((String::from("localhost"), address.port()))?,
            ];
            let clone = listener.try_clone()?;
            drop(listener);
            for (client, server) in clients.iter().zip(clone.incoming()) {
                t.note(Ok(server?.peer_addr()? == client.local_addr()?));
            }
            drop(clone);
            t.note(TcpStream::connect(address).map(drop));
            t.note(TcpStream::connect_timeout(&address, LIMIT).map(drop));
            Ok(())
        }

        pub fn descriptors(t: &mut Transcript) -> io::Result<()> {
            let (near, mut far) = tcp_pair(HOSTS[0])?;
            near.set_read_timeout(Some(LIMIT))?;
            let number = near.as_raw_fd();
            // SAFETY: the descriptor has just been given up.
            let near = unsafe { TcpStream::from_raw_fd(near.into_raw_fd()) };
            t.note(near.read_timeout().map(|timeout| (timeout, near.as_raw_fd() == number)));
            let mut plain = std::net::TcpStream::from(OwnedFd::from(near));
            let writer = std::thread::spawn(move || (std::thread::sleep(ms(5)), far.write(b"x")).1);
            t.note(plain.read(&mut [0]));
            t.note(writer.join().unwrap());
            let not_a_socket = TcpStream::from(OwnedFd::from(std::fs::File::open("/dev/null")?));
            t.note(not_a_socket.peer_addr());
            Ok(())
        }

        pub fn udp(t: &mut Transcript) -> io::Result<()> {
            for host in HOSTS {
                let Ok(near) = UdpSocket::bind(host) else { continue };
                let (far, mut buffer) = (UdpSocket::bind(host)?, [0; 4]);
                let (here, there) = (near.local_addr()?, far.local_addr()?);
                t.note(near.send(b"x"));
                t.note(near.peer_addr());
                t.note(near.send_to(&[0; 70_000], there));
                t.note(near.send_to(b"x", &[][..] as &[SocketAddr]));
                let sender = near.try_clone()?;
                let sender = spawn(move || {
                    pause();
                    [&b"too long"[..], b"", b"a", b"b"]
                        .map(|data| sender.send_to(data, there.to_string()).ok())
                });
                t.note(far.peek_from(&mut buffer).map(|(count, from)| (count, from == here)));
                t.note(Ok(sender.join().unwrap()));
                t.note(
                    far.recv_from(&mut buffer).map(|(count, from)| (count, from == here, buffer)),
                );
                far.connect(here)?;
                t.note(far.peer_addr().map(|peer| peer == here));
                (0..3).for_each(|_| t.note(far.peek(&mut buffer).and(far.recv(&mut buffer))));
                far.set_nonblocking(true)?;
                t.note(far.recv(&mut buffer));
                far.set_nonblocking(false)?;

                drop(near);
                let waiting = far.try_clone()?;
                let waiting = spawn(move || waiting.recv(&mut [0]));
                pause();
                t.note(far.send(b"nobody"));
                t.note(waiting.join().unwrap());
            }
            Ok(())
        }

        /// Only memberships on the loopback interface, and nothing is sent to the groups.
        pub fn udp_options(t: &mut Transcript) -> io::Result<()> {
            let (socket, here) = (UdpSocket::bind(HOSTS[0])?, Ipv4Addr::LOCALHOST);
            let group = Ipv4Addr::new(239, 255, 0, 1);
            t.note(socket.set_broadcast(true).and(socket.broadcast()));
            t.note(socket.set_ttl(3).and(socket.ttl()));
            t.note(socket.set_multicast_ttl_v4(0).and(socket.multicast_ttl_v4()));
            t.note(socket.set_multicast_loop_v4(false).and(socket.multicast_loop_v4()));
            t.note(socket.join_multicast_v4(&here, &here));
            for _ in 0..2 {
                t.note(socket.join_multicast_v4(&group, &here));
            }
            for _ in 0..2 {
                t.note(socket.leave_multicast_v4(&group, &here));
            }
            if let Ok(socket) = UdpSocket::bind(HOSTS[1]) {
                let group = Ipv6Addr::new(0xff01, 0, 0, 0, 0, 0, 0, 0x1234);
                t.note(socket.set_multicast_loop_v6(false).and(socket.multicast_loop_v6()));
                t.note(socket.join_multicast_v6(&group, 1));
                t.note(socket.leave_multicast_v6(&group, 1));
            }
            Ok(())
        }

        pub fn unix_listeners(t: &mut Transcript) -> io::Result<()> {
            let dir = TempDir::new();
            let path = dir.join("socket");
            t.note(UnixStream::connect(&path).map(drop));
            for bad in ["x".repeat(200), "nul\0".into()] {
                t.note(UnixListener::bind(&bad).map(drop));
                t.note(UnixStream::connect(&bad).map(drop));
            }
            let name = std::os::unix::net::SocketAddr::from_abstract_name(
                path.as_os_str().as_encoded_bytes(),
            )?;
            for listener in [UnixListener::bind(&path)?, UnixListener::bind_addr(&name)?] {
                let address = listener.local_addr()?;
                t.note(UnixListener::bind_addr(&address).map(drop));
                let target = address.clone();
                let client = spawn(move || (pause(), UnixStream::connect_addr(&target)).1);
                let (server, from) = listener.accept()?;
                t.note(Ok((from.is_unnamed(), server.peer_addr()?.is_unnamed())));
                let peer = client.join().unwrap()?.peer_addr()?;
                t.note(Ok((peer.as_pathname() == Some(&path), peer.as_abstract_name().is_some())));
                UnixStream::connect_addr(&address)?;
                t.note((&listener).into_iter().next().unwrap().map(drop));
                drop(listener);
                t.note(UnixStream::connect_addr(&address).map(drop));
            }
            Ok(())
        }

        pub fn unix_datagrams(t: &mut Transcript) -> io::Result<()> {
            const FLOOD: usize = 2000;
            let (dir, mut buffer) = (TempDir::new(), [0; 4]);
            let path = dir.join("socket");
            let (client, server) = (UnixDatagram::unbound()?, UnixDatagram::bind(&path)?);
            t.note(client.send(b"x"));
            t.note(client.send_to(b"x", dir.join("nobody")));
            t.note(client.send_to(b"too long", &path));
            t.note(
                server
                    .recv_from(&mut buffer)
                    .map(|(count, from)| (count, from.is_unnamed(), buffer)),
            );

            // More than the receiver's queue holds, from senders that are connected and are not.
            let connected = UnixDatagram::unbound()?;
            connected.connect(&path)?;
            let senders = [
                spawn(move || (0..FLOOD).try_for_each(|_| connected.send(b"x").map(drop))),
                spawn(move || (0..FLOOD).try_for_each(|_| client.send_to(b"x", &path).map(drop))),
            ];
            pause();
            t.note((0..2 * FLOOD).map(|_| server.recv(&mut buffer)).sum::<io::Result<usize>>());
            senders.into_iter().for_each(|sender| t.note(sender.join().unwrap()));

            let (near, far) = UnixDatagram::pair()?;
            let waiting = far.try_clone()?;
            let waiting = spawn(move || waiting.recv(&mut [0]));
            pause();
            t.note(far.shutdown(Shutdown::Both));
            t.note(waiting.join().unwrap());
            t.note(far.send(b"x"));
            t.note(near.send(b"x"));
            Ok(())
        }
    };
}

mod on_std {
    use std::net::{TcpListener, TcpStream, UdpSocket};
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
    use std::thread::spawn;

    scenarios!();

    /// Gives another thread time to begin waiting. The results are the same if it has not.
    fn pause() {
        std::thread::sleep(ms(3));
    }
}

mod on_fibrant {
    use fibrant::net::{TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixListener, UnixStream};
    use fibrant::spawn;

    scenarios!();

    fn pause() {
        fibrant::sleep(ms(3)).unwrap();
    }
}

same_as_std! {
    tcp_streams unix_streams tcp_options_and_peeking tcp_listeners_and_addresses descriptors
    udp udp_options unix_listeners unix_datagrams
}

#[test]
fn a_socket_timeout_is_timed_out_where_std_says_would_block() {
    on(1, || {
        let (mut ours, theirs) = fibrant::net::UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(ms(2))).unwrap();
        ours.set_write_timeout(Some(ms(2))).unwrap();
        theirs.set_read_timeout(Some(ms(2))).unwrap();
        assert_eq!(ours.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        let mut theirs = theirs.into_std().unwrap();
        assert_eq!(theirs.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        let written = std::io::Write::write_all(&mut ours, &vec![0; 8 << 20]);
        assert_eq!(written.unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn connecting_to_a_full_queue_waits_and_obeys_its_timeout() {
    use fibrant::net::{TcpListener, TcpStream, UnixListener, UnixStream};
    use socket2::{Domain, SockAddr, Socket, Type};
    on(1, || {
        let listen = |address: SockAddr| {
            let socket = Socket::new(address.domain(), Type::STREAM, None).unwrap();
            (address.domain() == Domain::IPV4).then(|| socket.set_reuse_port(true).unwrap());
            socket.bind(&address).and_then(|()| socket.listen(0)).map(|()| socket).unwrap()
        };
        let tcp = TcpListener::from_std(
            listen(std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).into(),
        )
        .unwrap();
        let connect = || TcpStream::connect_timeout(&tcp.local_addr().unwrap(), ms(20));
        let attempts = [(); 4].map(|()| connect());
        assert_eq!(attempts[3].as_ref().unwrap_err().kind(), ErrorKind::TimedOut);

        let dir = TempDir::new();
        let path = dir.join("socket");
        let unix =
            UnixListener::from(std::os::fd::OwnedFd::from(listen(SockAddr::unix(&path).unwrap())));
        let _queued = UnixStream::connect(&path).unwrap();
        let refused = fibrant::with_timeout(ms(2), || UnixStream::connect(&path));
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::TimedOut);
        fibrant::scope(|s| {
            s.spawn(|| unix.accept());
            UnixStream::connect(&path).unwrap();
        });
    });
}
