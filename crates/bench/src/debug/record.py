# Runs inside gdb. Writes what it sees at each call of debug_probe, and at the first stop on each requested line.
import json
import os

import gdb

MAX_FRAMES = 40
MAX_PARTS = 16
HEAP = range(0x200000000, 0x201000000)
INTEGERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL)


def shown(value, code):
    if code == gdb.TYPE_CODE_FLT:
        return repr(float(value))
    number = int(value)
    if code != gdb.TYPE_CODE_PTR or number in HEAP:
        return str(number)
    return "elsewhere" if number else None if "synthetic" in str(value) else "null"


def parts(read, kind, path):
    kind = kind.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_STRUCT:
        for field in kind.fields():
            if field.name:
                yield from parts(lambda field=field: read()[field], field.type, f"{path}.{field.name}")
    elif kind.code in INTEGERS + (gdb.TYPE_CODE_FLT, gdb.TYPE_CODE_PTR):
        try:
            yield path, shown(read(), kind.code)
        except gdb.error:
            yield path, None


def describe(frame, line):
    variables, block = {}, frame.block()
    while block:
        for symbol in block:
            # gdb keeps only 16 bits of a variable's line.
            is_declared = symbol.is_argument or (symbol.is_variable and 0 < (line - symbol.line) % 2**16 < 2**15)
            if is_declared and symbol.addr_class != gdb.SYMBOL_LOC_STATIC:
                found = list(parts(lambda: symbol.value(frame), symbol.type, ""))[:MAX_PARTS]
                variables[f"{symbol.name}:{symbol.line}"] = {path: text for path, text in found if text is not None}
        block = None if block.function else block.superblock
    return [frame.function().name.split(".")[0], line, variables]


class Probe(gdb.Breakpoint):
    def stop(self):
        frame, frames = gdb.newest_frame(), []
        while (frame := frame.older()) and len(frames) < MAX_FRAMES:
            if frame.function() and not frame.function().name.startswith("probe_"):
                frames.append(describe(frame, frame.find_sal().line))
        stops.append(frames)
        return False


class Line(gdb.Breakpoint):
    def stop(self):
        if self.place not in lines:
            lines[self.place] = [int(gdb.parse_and_eval("probe_clock")), describe(gdb.newest_frame(), self.line)]
        self.enabled = False
        return False


stops, lines, socket = [], {}, os.environ.get("RECORD_SOCKET")
gdb.execute("set breakpoint always-inserted on")
gdb.execute(f"target remote {socket}" if socket else "starti > /dev/null")
Probe("debug_probe", internal=True)
for place in json.load(open(os.environ["RECORD_LINES"])):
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
    json.dump([stops, lines], open(os.environ["RECORD_OUTPUT"], "w"))
