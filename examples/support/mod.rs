//! For the examples that measure themselves.

use std::{fs, io};

/// Resident memory and page tables, in bytes, on Linux.
pub fn memory() -> io::Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let wanted = |line: &&str| line.starts_with("VmRSS:") || line.starts_with("VmPTE:");
    let kib = |line: &str| line.split_whitespace().nth(1)?.parse::<usize>().ok();
    Ok(status.lines().filter(wanted).filter_map(kib).sum::<usize>() << 10)
}
