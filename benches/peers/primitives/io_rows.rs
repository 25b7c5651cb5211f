//! The workloads on sockets and files, written once in the same way as those in `rows`.

use std::path::PathBuf;
use std::sync::OnceLock;

/// A file of `len` bytes in the page cache. The round that warms up makes it.
pub fn sample_file(len: usize) -> &'static PathBuf {
    static FILES: [OnceLock<PathBuf>; 64] = [const { OnceLock::new() }; 64];
    FILES[len.ilog2() as usize].get_or_init(|| {
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("sample-{len}"));
        std::fs::write(&path, vec![7; len]).map(|()| path).unwrap()
    })
}

macro_rules! rows {
    () => {
        use crate::primitives::io_rows::sample_file;

        const ANY_PORT: &str = "127.0.0.1:0";
        const EXCHANGES: u64 = 2000;

        pub async fn accept_and_close() -> u64 {
            const CONNECTIONS: u64 = 500;
            let listener = op!(TcpListener::bind | bind_async(ANY_PORT)).unwrap();
            let address = listener.local_addr().unwrap();
            let server = spawn(async move {
                for _ in 0..CONNECTIONS {
                    op!(listener.accept | accept_async()).unwrap();
                }
            });
            for _ in 0..CONNECTIONS {
                let mut stream = op!(TcpStream::connect | connect_async(address)).unwrap();
                assert_eq!(op!(stream.read | read_async(&mut [0])).unwrap(), 0);
            }
            join(server).await;
            CONNECTIONS
        }

        pub async fn udp() -> u64 {
            let near = op!(UdpSocket::bind | bind_async(ANY_PORT)).unwrap();
            let far = op!(UdpSocket::bind | bind_async(ANY_PORT)).unwrap();
            let (address, mut buffer) = (far.local_addr().unwrap(), [0; 64]);
            let server = spawn(async move {
                for _ in 0..EXCHANGES {
                    let (count, from) = op!(far.recv_from | recv_from_async(&mut buffer)).unwrap();
                    op!(far.send_to | send_to_async(&buffer[..count], from)).unwrap();
                }
            });
            for _ in 0..EXCHANGES {
                op!(near.send_to | send_to_async(&buffer, address)).unwrap();
                op!(near.recv_from | recv_from_async(&mut buffer)).unwrap();
            }
            join(server).await;
            EXCHANGES
        }

        pub async fn unix() -> u64 {
            let ((mut near, mut far), mut buffer) = (UnixStream::pair().unwrap(), [0; 1024]);
            let server = spawn(async move {
                while let Ok(count @ 1..) = op!(far.read | read_async(&mut buffer)) {
                    op!(far.write_all | write_all_async(&buffer[..count])).unwrap();
                }
            });
            for _ in 0..EXCHANGES {
                op!(near.write_all | write_all_async(&[7; 64])).unwrap();
                assert_eq!(op!(near.read | read_async(&mut buffer)).unwrap(), 64);
            }
            drop(near);
            join(server).await;
            EXCHANGES
        }

        pub async fn bulk_tcp() -> u64 {
            let listener = op!(TcpListener::bind | bind_async(ANY_PORT)).unwrap();
            let address = listener.local_addr().unwrap();
            let mut near = op!(TcpStream::connect | connect_async(address)).unwrap();
            let (mut far, _) = op!(listener.accept | accept_async()).unwrap();
            let reader = spawn(async move {
                let mut buffer = vec![0; 64 << 10];
                while op!(far.read | read_async(&mut buffer)).unwrap() > 0 {}
            });
            let piece = vec![7; 64 << 10];
            for _ in 0..EXCHANGES {
                op!(near.write_all | write_all_async(&piece)).unwrap();
            }
            drop(near);
            join(reader).await;
            EXCHANGES
        }

        pub async fn whole_file(len: usize) -> u64 {
            let reads = ((128 << 20) / len).min(500);
            for _ in 0..reads {
                assert_eq!(file_op!(fs::read(sample_file(len))).unwrap().len(), len);
            }
            reads as u64
        }

        pub async fn file_in_pieces(piece: usize) -> u64 {
            let (pieces, mut buffer) = (((16 << 20) / piece).min(500), vec![0; piece]);
            let mut file = file_op!(fs::File::open(sample_file(16 << 20))).unwrap();
            for _ in 0..pieces {
                file_op!(file.read_exact(&mut buffer)).unwrap();
            }
            pieces as u64
        }
    };
}
pub(super) use rows;
