//! rustls's synchronous streams, at both ends of fibrant's `TcpStream`.

use std::io::{self, Read, Write};
use std::sync::Arc;

use fibrant::WaitError;
use fibrant::net::TcpStream;
use fibrant::sync::Barrier;
use rustls::pki_types::PrivateKeyDer;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use crate::support::*;

const MESSAGE: usize = 100_000;

/// Starts a server that sends each message back once `parties` connections have one, and gives the
/// way to connect to it.
fn start(parties: usize) -> impl Fn() -> StreamOwned<ClientConnection, TcpStream> + Sync {
    #[expect(deprecated, reason = "ring lacks post-quantum algorithms, but builds in seconds")]
    let provider = || Arc::new(rustls::crypto::ring::default_provider());
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let server = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key);
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    let client = Arc::new(
        ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth(),
    );

    let (server, barrier) = (Arc::new(server.unwrap()), Arc::new(Barrier::new(parties)));
    let address = serve(move |stream| {
        let mut tls = StreamOwned::new(ServerConnection::new(Arc::clone(&server)).unwrap(), stream);
        let barrier = Arc::clone(&barrier);
        fibrant::spawn(move || -> io::Result<()> {
            let mut message = vec![0; MESSAGE];
            tls.read_exact(&mut message)?;
            barrier.wait()?;
            tls.write_all(&message).and_then(|()| tls.flush())
        })
    });
    move || {
        let connection =
            ClientConnection::new(Arc::clone(&client), "localhost".try_into().unwrap());
        StreamOwned::new(connection.unwrap(), TcpStream::connect(address).unwrap())
    }
}

fn echoes(mut tls: impl Read + Write, byte: u8) -> bool {
    let mut reply = vec![0; MESSAGE];
    tls.write_all(&vec![byte; MESSAGE]).and_then(|()| tls.read_exact(&mut reply)).unwrap();
    reply.iter().all(|&echoed| echoed == byte)
}

#[test]
fn many_sessions_wait_at_once_on_both_sides() {
    on_one_worker(|| {
        let connect = start(MANY);
        assert_eq!(at_once(|index| echoes(connect(), index as u8), || ()), [true; MANY]);
    });
}

#[test]
fn a_deadline_ends_a_read_and_the_session_still_works() {
    on_one_worker(|| {
        let mut tls = start(1)();
        let error = under_deadline(|| tls.read(&mut [0])).unwrap_err();
        assert_eq!(WaitError::from_io(&error), Some(WaitError::TimedOut));
        assert!(echoes(tls, 7));
    });
}
