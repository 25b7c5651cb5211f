//! Picks the assembly for the target, sets the crate's cfgs, and refuses unsupported targets.

use std::env;

/// The architectures on which corosensei can switch stacks.
const ARCHITECTURES: &[&str] =
    &["x86_64", "aarch64", "x86", "arm", "riscv64", "riscv32", "loongarch64", "powerpc64"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for name in ["asm", "asan", "lsan", "loom", "mistakes", "poll_io"] {
        println!("cargo::rustc-check-cfg=cfg(fibrant_{name})");
    }

    let cfg = |key: &str| env::var(format!("CARGO_CFG_{key}")).unwrap_or_default();
    let lists = |key: &str, value: &str| cfg(key).split(',').any(|item| item == value);
    let arch = cfg("TARGET_ARCH");

    if !lists("TARGET_FAMILY", "unix") || !ARCHITECTURES.contains(&arch.as_str()) {
        println!(
            "cargo::error=fibrant does not support the target {}: it needs Unix on one of {}",
            env::var("TARGET").unwrap_or_default(),
            ARCHITECTURES.join(", "),
        );
        return;
    }

    // The assembly uses ELF's TLS descriptors, and has been tested with glibc.
    let has_asm = matches!(arch.as_str(), "x86_64" | "aarch64")
        && cfg("TARGET_OS") == "linux"
        && cfg("TARGET_ENV") == "gnu"
        && cfg("TARGET_POINTER_WIDTH") == "64";
    if has_asm {
        println!("cargo::rustc-cfg=fibrant_asm");
        println!("cargo::rustc-env=FIBRANT_ASM=asm/{arch}");
    }

    // Each of these features has I/O traits with `poll_*` methods.
    if ["tokio", "futures-io", "hyper"].iter().any(|feature| lists("FEATURE", feature)) {
        println!("cargo::rustc-cfg=fibrant_poll_io");
    }

    if lists("SANITIZE", "address") {
        println!("cargo::rustc-cfg=fibrant_asan");
        // There it comes with the leak check.
        if cfg("TARGET_OS") == "linux" {
            println!("cargo::rustc-cfg=fibrant_lsan");
        }
    }
}
