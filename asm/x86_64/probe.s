// extern "C" fn(seed: usize, call: extern "C" fn()) -> usize
// Fills the callee-saved registers from `seed`, calls `call`, and returns zero if all survived.
.irp register, rbx, rbp, r12, r13, r14, r15
    push \register
    inc rdi
    mov \register, rdi
.endr
    push rdi
    call rsi
    pop rdi
    xor eax, eax
.irp register, r15, r14, r13, r12, rbp, rbx
    xor \register, rdi
    or rax, \register
    dec rdi
    pop \register
.endr
    ret
