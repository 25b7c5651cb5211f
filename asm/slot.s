// One pointer of thread-local storage: the worker that runs on this thread, or null.
// It is named after a Rust static, so that two copies of the crate get a slot each.
.pushsection .tbss.{anchor}_slot, "awT", %nobits
.p2align 3
.globl {anchor}_slot
.hidden {anchor}_slot
.type {anchor}_slot, %tls_object
.size {anchor}_slot, 8
{anchor}_slot:
    .zero 8
.popsection
