// {address} = the address of this thread's slot. The linker turns the GOT load into a constant
// in an executable.
adrp {scratch}, :gottprel:{anchor}_slot
ldr {scratch}, [{scratch}, :gottprel_lo12:{anchor}_slot]
mrs {address}, tpidr_el0
add {address}, {address}, {scratch}
