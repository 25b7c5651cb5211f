// extern "C" fn(seed: usize, call: extern "C" fn()) -> usize
// Fills the callee-saved registers from `seed`, calls `call`, and returns zero if all survived.
.irp register, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29
    str \register, [sp, #-16]!
    add x0, x0, #1
    mov \register, x0
.endr
.irp register, d8, d9, d10, d11, d12, d13, d14, d15
    str \register, [sp, #-16]!
    add x0, x0, #1
    fmov \register, x0
.endr
    stp x0, x30, [sp, #-16]!
    blr x1
    ldp x1, x30, [sp], #16
    mov x0, #0
.irp register, d15, d14, d13, d12, d11, d10, d9, d8
    fmov x2, \register
    eor x2, x2, x1
    orr x0, x0, x2
    sub x1, x1, #1
    ldr \register, [sp], #16
.endr
.irp register, x29, x28, x27, x26, x25, x24, x23, x22, x21, x20, x19
    eor x2, \register, x1
    orr x0, x0, x2
    sub x1, x1, #1
    ldr \register, [sp], #16
.endr
    ret
