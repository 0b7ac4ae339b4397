# Runs inside gdb. Writes what it sees at each call of debug_probe, and at the first stop on each requested line.
import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import gdb

MAX_FRAMES = 40
MAX_PARTS = 16
HEAP = range(0x200000000, 0x201000000)
INTEGERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL)

# A function's name, the line, and the parts of each variable.
Description = tuple[str, int, dict[str, dict[str, str]]]
stops: list[list[Description]] = []
lines: dict[str, tuple[int, Description]] = {}


def shown(value: gdb.Value, code: int) -> str | None:
    if code == gdb.TYPE_CODE_FLT:
        return repr(float(value))
    number = int(value)
    if code != gdb.TYPE_CODE_PTR or number in HEAP:
        return str(number)
    return "elsewhere" if number else None if "synthetic" in str(value) else "null"


def member(read: Callable[[], gdb.Value], field: gdb.Field) -> gdb.Value:
    return read()[field]


def parts(read: Callable[[], gdb.Value], kind: gdb.Type, path: str) -> Iterator[tuple[str, str | None]]:
    kind = kind.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_STRUCT:
        for field in kind.fields():
            if field.name and field.type is not None:
                yield from parts(partial(member, read, field), field.type, f"{path}.{field.name}")
    elif kind.code in INTEGERS + (gdb.TYPE_CODE_FLT, gdb.TYPE_CODE_PTR):
        try:
            yield path, shown(read(), kind.code)
        except gdb.error:
            yield path, None


def function_name(frame: gdb.Frame) -> str | None:
    function = frame.function()
    return function.name.split(".")[0] if function else None


def describe(frame: gdb.Frame, line: int) -> Description:
    variables = {}
    block: gdb.Block | None = frame.block()
    while block:
        for symbol in block:
            # gdb keeps only 16 bits of a variable's line.
            is_declared = symbol.is_argument or (symbol.is_variable and 0 < (line - symbol.line) % 2**16 < 2**15)
            if is_declared and symbol.addr_class != gdb.SYMBOL_LOC_STATIC and symbol.type is not None:
                found = list(parts(partial(symbol.value, frame), symbol.type, ""))[:MAX_PARTS]
                variables[f"{symbol.name}:{symbol.line}"] = {path: text for path, text in found if text is not None}
        block = None if block.function else block.superblock
    return function_name(frame) or "", line, variables


class Probe(gdb.Breakpoint):
    def stop(self) -> bool:
        frames: list[Description] = []
        frame = gdb.newest_frame().older()
        while frame and len(frames) < MAX_FRAMES:
            if (name := function_name(frame)) and not name.startswith("probe_"):
                frames.append(describe(frame, frame.find_sal().line))
            frame = frame.older()
        stops.append(frames)
        return False


class Line(gdb.Breakpoint):
    place: str
    line: int

    def stop(self) -> bool:
        if self.place not in lines:
            lines[self.place] = int(gdb.parse_and_eval("probe_clock")), describe(gdb.newest_frame(), self.line)
        self.enabled = False
        return False


socket = os.environ.get("RECORD_SOCKET")
gdb.execute("set breakpoint always-inserted on")
gdb.execute(f"target remote {socket}" if socket else "starti > /dev/null")
Probe("debug_probe", internal=True)
for place in json.loads(Path(os.environ["RECORD_LINES"]).read_bytes()):
    line = int(place.rsplit(":", 1)[1])
    try:
        found = gdb.decode_line(place)[1]
    except gdb.error:
        continue
    # For a line without code, gdb takes a later one.
    if found and all(location.line == line for location in found):
        point = Line(place)
        point.place, point.line = place, line
gdb.execute("continue")
if not gdb.selected_inferior().pid:
    Path(os.environ["RECORD_OUTPUT"]).write_text(json.dumps([stops, lines]))
