"""GDB commands for fibrant's tasks, in a live process or a core file.

    fibrant tasks         lists them
    fibrant bt [TASK]     the backtrace of a task with this id or name, or of all that have a stack
    fibrant gcore FILE    writes a core file that has the stacks in it

They need the program's symbols, but no debug information. The pretty-printers for handles and
locks do. src/scheduler/inspect/debugger.rs is the other half of this.
"""

import os
import struct

import gdb
import gdb.printing
import gdb.unwinder

GUIDE_SYMBOL = "fibrant_guide_0_2"
GUIDE = """workers worker_count wait_kinds state queue_link live_link fiber parked_at wait_reason
           site extras name bounds coroutine_size""".split()
WORKER = "processor processor_len index live unstarted heartbeat".split()
# What the number in a wait's reason is.
OBJECTS = "none address lock task descriptor".split()

# Of a task's state word, and of the word that says what it waits for.
ACTIVE, COMPLETE, CANCELLED = 1, 1 << 5, 0b111 << 8
KIND_SHIFT, REASON_FLAGS = 56, 0b11 << 62
# Of a lock's first word. Above its low byte is the holder.
LOCKED = 1
ALL_READERS = 1 << 30
PAGE = 4096

# What corosensei's switch leaves at the stack pointer of a suspended stack, word by word, and the
# name of that pointer.
SAVED = {
    "i386:x86-64": (["rip", "rbx", "rbp"], "rsp"),
    "aarch64": (["x19", "x29", "pc", None], "sp"),
}


def read(address, size=8):
    return int.from_bytes(gdb.selected_inferior().read_memory(address, size), "little")


def row(address, names):
    return {name: read(address + 8 * index) for index, name in enumerate(names)}


def text(address, length):
    return bytes(gdb.selected_inferior().read_memory(address, length)).decode(errors="replace")


def str_at(address):
    return text(read(address), read(address + 8))


def site_at(location):
    return f"{str_at(location)}:{read(location + 16, 4)}:{read(location + 20, 4)}"


def guide():
    try:
        answer = gdb.execute(f"info address {GUIDE_SYMBOL}", to_string=True)
    except gdb.error:
        # With debug information, GDB hides the exported name behind the one in the source.
        answer = gdb.execute("info variables -q ^" + GUIDE_SYMBOL, to_string=True)
    words = [word.rstrip(".") for word in answer.split() if word.startswith("0x")]
    if not words:
        raise gdb.GdbError("this program does not use fibrant, or its symbols have been stripped")
    return row(int(words[0], 16), GUIDE)


def members(address, link_offset):
    """The tasks in an intrusive list, from either end."""
    previous, link, seen = 0, read(address), set()
    # A thread may have been stopped in the middle of changing it. 1 marks a link that is in none.
    while link > 1 and link not in seen:
        seen.add(link)
        yield link - link_offset
        first, second = read(link), read(link + 8)
        previous, link = link, second if first == previous else first


class Task:
    def __init__(self, layout, address):
        self.layout, self.id = layout, address

    def field(self, name):
        return read(self.id + self.layout[name])

    def name(self):
        name = self.field("extras") and self.field("extras") + self.layout["name"]
        return str_at(name) if name and read(name) else None

    def label(self):
        name = f" '{self.name()}'" if self.name() else ""
        return f"task {self.id:#x}{name} (spawned at {site_at(self.field('site'))})"

    def is_waiting(self):
        return self.field("parked_at") != 0 or not self.field("state") & ACTIVE

    def wait(self):
        index, target = divmod(self.field("wait_reason") & ~REASON_FLAGS, 1 << KIND_SHIFT)
        kind = read(self.layout["wait_kinds"] + 8 * index)
        what, number_is = str_at(kind), OBJECTS[read(kind + 16, 1)]
        if number_is == "descriptor":
            return f"{what} {target}"
        if number_is == "lock" and read(target) & LOCKED and read(target) >> 8:
            return f"{what} {target:#x}, held by task {read(target) >> 8:#x}"
        return what if number_is == "none" else f"{what} {target:#x}"

    def stack_pointer(self):
        """Where the task's registers are saved, or None if it has no stack."""
        control = self.field("fiber")
        if not control:
            return None
        top, bottom = (read(control + self.layout["bounds"] + 8 * index) for index in (0, 1))
        words = (read(control + at) for at in range(0, self.layout["coroutine_size"], 8))
        return min((word for word in words if bottom < word < top), default=None)


def tasks():
    """Each task that a worker knows, with the worker and what the task is doing."""
    layout = guide()
    workers = [
        row(layout["workers"] + 8 * len(WORKER) * index, WORKER)
        for index in range(layout["worker_count"])
    ]
    running = {read(read(w["heartbeat"])): w for w in workers if read(w["heartbeat"])}
    running.pop(0, None)
    for address, worker in running.items():
        yield Task(layout, address), worker, "running"
    for worker in workers:
        for address in members(worker["live"], layout["live_link"]):
            task = Task(layout, address)
            if address not in running:
                yield task, worker, f"waiting for {task.wait()}" if task.is_waiting() else "ready"
        for address in members(worker["unstarted"], layout["queue_link"]):
            yield Task(layout, address), worker, "not started"


def describe(task, worker, state):
    processor = text(worker["processor"], worker["processor_len"])
    return f"{task.label()} on {processor}-{worker['index']}: {state}"


class FrameId:
    def __init__(self, sp, pc):
        self.sp, self.pc = sp, pc


class Redirect(gdb.unwinder.Unwinder):
    """Makes a suspended stack the caller of the innermost frame. Unlike setting registers, that
    works in a core file too, and leaves a live process alone."""

    def __init__(self):
        super().__init__("fibrant")
        self.stack_pointer = None

    def __call__(self, frame):
        if self.stack_pointer is None or frame.level() != 0:
            return None
        saved, sp = SAVED[frame.architecture().name()]
        values = row(self.stack_pointer, saved) | {sp: self.stack_pointer + 8 * len(saved)}
        values.pop(None, None)
        word = frame.read_register(sp).type
        # GDB takes a caller whose stack is below its callee's for a sign of corruption.
        lowest = gdb.Value(self.stack_pointer).cast(word)
        info = frame.create_unwind_info(FrameId(lowest, frame.read_register("pc")))
        for name, value in values.items():
            info.add_saved_register(name, gdb.Value(value).cast(frame.read_register(name).type))
        return info


REDIRECT = Redirect()


def without_generics(name):
    kept, depth = "", 0
    for previous, character in zip(" " + name, name):
        # After anything but a name, a bracket begins a qualified path, which says where it is.
        depth += character == "<" and (depth > 0 or previous.isalnum() or previous in "_}")
        kept += character if depth == 0 else ""
        depth -= character == ">" and depth > 0 and previous != "-"
    return kept


def print_backtrace(task):
    REDIRECT.stack_pointer = task.stack_pointer()
    gdb.invalidate_cached_frames()
    try:
        frame = gdb.newest_frame()
        while frame.type() == gdb.INLINE_FRAME:
            frame = frame.older()
        top = read(task.field("fiber") + task.layout["bounds"])
        frame, number = frame.older(), 0
        # Beyond its own stack is whatever last resumed it.
        while frame and REDIRECT.stack_pointer <= int(frame.read_register("sp")) < top:
            source = frame.find_sal()
            where = f" at {source.symtab.filename}:{source.line}" if source.symtab else ""
            print(f"  #{number:<3}{without_generics(frame.name() or hex(frame.pc()))}{where}")
            frame, number = frame.older(), number + 1
    finally:
        REDIRECT.stack_pointer = None
        gdb.invalidate_cached_frames()


class Prefix(gdb.Command):
    """Commands for fibrant's tasks."""

    def __init__(self):
        super().__init__("fibrant", gdb.COMMAND_STACK, prefix=True)


class ListTasks(gdb.Command):
    """List fibrant's tasks, with what each is doing."""

    def __init__(self):
        super().__init__("fibrant tasks", gdb.COMMAND_STACK)

    def invoke(self, argument, from_tty):
        for entry in tasks():
            print(describe(*entry))


class Backtrace(gdb.Command):
    """Print the backtrace of the task with this id or name, or of each that has a stack.
    Usage: fibrant bt [TASK]"""

    def __init__(self):
        super().__init__("fibrant bt", gdb.COMMAND_STACK)

    def invoke(self, argument, from_tty):
        chosen = [e for e in tasks() if argument in ("", hex(e[0].id), e[0].name())]
        if argument and not chosen:
            raise gdb.GdbError(f"there is no task {argument}")
        for task, worker, state in chosen:
            has_stack = task.stack_pointer() is not None
            if has_stack or argument:
                print(describe(task, worker, state))
            if state == "running":
                print("  its frames are those of its worker's thread: see `info threads`")
            elif has_stack:
                print_backtrace(task)
            elif argument:
                print("  it holds no stack")


class SaveCore(gdb.Command):
    """Write a core file, with the stacks of fibrant's tasks in it.
    GDB's own gcore gives up on a mapping at its first guard region, and so leaves them out.
    Usage: fibrant gcore FILE"""

    def __init__(self):
        super().__init__("fibrant gcore", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)

    def invoke(self, argument, from_tty):
        if not argument:
            raise gdb.GdbError("usage: fibrant gcore FILE")
        gdb.execute(f"generate-core-file {argument}")
        with open(os.path.expanduser(argument), "r+b") as core:
            segments = loaded_segments(core)
            for task, _, _ in tasks():
                for address, page in stack_pages(task):
                    core.seek(next(at + address - r.start for r, at in segments if address in r))
                    core.write(page)


def loaded_segments(core):
    """The addresses that an ELF file holds, each range with where it is in the file."""
    table, entry_size, count = struct.unpack("<32xQ14xHH", core.read(58))
    core.seek(table)
    headers = (struct.unpack_from("<I4xQQ8xQ", core.read(entry_size)) for _ in range(count))
    return [(range(start, start + size), at) for kind, at, start, size in headers if kind == 1]


def stack_pages(task):
    """From the top, down to the guard."""
    control = task.field("fiber")
    if control:
        bottom = read(control + task.layout["bounds"] + 8)
        for address in range(control - control % PAGE, bottom, -PAGE):
            try:
                yield address, bytes(gdb.selected_inferior().read_memory(address, PAGE))
            except gdb.MemoryError:
                return


def first_word(value):
    return read(int(value.address))


def type_name(value):
    return value.type.strip_typedefs().name.split("<")[0].split("::")[-1]


class HandlePrinter:
    """For the types that are one pointer to a task."""

    def __init__(self, value):
        self.value = value

    def to_string(self):
        task = Task(guide(), first_word(self.value))
        state = task.field("state")
        notes = ", cancelled" if state & CANCELLED else ""
        if state & COMPLETE:
            notes += ", finished"
        elif task.is_waiting():
            notes += f", waiting for {task.wait()}"
        return f"{type_name(self.value)}({task.label()}{notes})"


class LockPrinter:
    def __init__(self, value):
        self.value = value

    def to_string(self):
        kind, word = type_name(self.value), first_word(self.value)
        if kind == "Mutex":
            state = "locked" if word & LOCKED else "unlocked"
        else:
            readers = ALL_READERS - (read(int(self.value.address) + 8) >> 2)
            states = {0: "unlocked", ALL_READERS: "locked"}
            state = states.get(readers, f"read by {readers}")
        # The holder may have ended with its guard forgotten, so its record is not followed.
        holder = f" by task {word >> 8:#x}" if state == "locked" and word >> 8 else ""
        return f"{kind}({state}{holder})"

    def children(self):
        yield "data", self.value["data"]["value"]


def printers():
    collection = gdb.printing.RegexpCollectionPrettyPrinter("fibrant")
    handles = "join_handle::JoinHandle<.*>|cancel_on_drop::CancelOnDrop<.*>|current::(Task|CancelToken)"
    collection.add_printer("handles", f"^fibrant::task::({handles})$", HandlePrinter)
    collection.add_printer("locks", "^fibrant::sync::(mutex::Mutex|rwlock::RwLock)<.*>$", LockPrinter)
    return collection


Prefix()
ListTasks()
Backtrace()
SaveCore()
gdb.unwinder.register_unwinder(None, REDIRECT, replace=True)
gdb.printing.register_pretty_printer(gdb.current_objfile(), printers(), replace=True)
