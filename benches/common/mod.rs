//! What the benchmarks share.

mod rounds;
mod server;

pub use rounds::{Round, medians};
pub use server::{Server, become_client, become_server};
