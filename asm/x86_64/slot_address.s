// {address} = the address of this thread's slot. The linker turns the GOT load into a constant
// in an executable.
mov {address}, qword ptr fs:[0]
add {address}, qword ptr [rip + {anchor}_slot@GOTTPOFF]
// Not needed on this architecture: {scratch}
