//! What the benchmarks share.

mod rounds;
mod server;

pub use rounds::{Round, medians};
#[allow(unused_imports, reason = "not every benchmark uses all")]
pub use server::{Server, become_client, become_server, cpu_time};
