//! Other crates, unchanged, inside fibrant's tasks. Run these with `./run`, which starts the
//! servers. The tests with `killed` in their names end their server, and so go last.

#![cfg(test)]

mod grpc;
mod http;
mod kafka;
mod mongo;
mod postgres;
mod redis;
mod support;
mod tls;
mod websocket;
