// x0 = the address of this thread's slot, through a TLS descriptor, as on x86-64.
adrp x0, :tlsdesc:{anchor}_slot
ldr x1, [x0, :tlsdesc_lo12:{anchor}_slot]
add x0, x0, :tlsdesc_lo12:{anchor}_slot
.tlsdesccall {anchor}_slot
blr x1
mrs x1, tpidr_el0
add x0, x0, x1
