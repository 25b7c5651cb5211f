//! The shape of each workload, which is the same on every runtime.

use std::time::Duration;

pub const BATCH: u64 = 1000;
pub const BATCHES: u64 = 100;
pub const CHAIN: u64 = 100_000;
pub const LEAVES: u64 = 1_000_000;
pub const YIELDERS: u64 = 100;
pub const YIELDS: u64 = 5000;
pub const ROUND_TRIPS: u64 = 50_000;
pub const TIMEOUT: Duration = Duration::from_secs(10);
pub const LOCKERS: u64 = 64;
pub const INCREMENTS: u64 = 4096;
pub const PRODUCERS: u64 = 4;
pub const MESSAGES: u64 = 100_000;
pub const PIPELINE_MESSAGES: u64 = 3000;
pub const STAGE: Duration = Duration::from_micros(10);
pub const SKEWED: u64 = 16;
pub const SKEW_STEPS: u64 = 200;

/// Every other task is 50 times heavier.
pub fn skew_step(task: u64) -> Duration {
    Duration::from_micros(if task.is_multiple_of(2) { 50 } else { 1 })
}

pub const fn sum_below(count: u64) -> u64 {
    count * (count - 1) / 2
}
