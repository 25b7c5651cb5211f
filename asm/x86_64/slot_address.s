// rax = the address of this thread's slot. In an executable the linker turns the first two lines
// into a constant. A library that used the GOT for it instead could not be loaded with dlopen if
// it had more than a few thread-locals.
lea rax, [rip + {anchor}_slot@TLSDESC]
call qword ptr [rax + {anchor}_slot@TLSCALL]
add rax, qword ptr fs:[0]
