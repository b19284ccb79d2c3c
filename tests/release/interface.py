#!/usr/bin/env python3
"""Usage: interface.py LIBADJX [RELEASED_LIST...]

With no list, prints the interface: each function with its symbol version, each constant, and each
struct member with its place. With lists, fails if one of their lines no longer holds."""

import re
import subprocess
import sys
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"


def output(*command, text=None):
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


def interface(library):
    exported = output("nm", "-D", "--defined-only", library)
    versions = dict(re.findall(r" (?!adjx_MPI_)(\w+)@@(?!ADJX_PRIVATE)(\S+)", exported))
    text = (INCLUDE / "adjx.h").read_text() + (INCLUDE / "adjx/mpi_stage.h").read_text()
    text = re.sub(r"(?m)^#include.*", "", text)
    for line in sorted(output("cc", "-E", "-dM", "-", text=text).splitlines()):
        if re.match(r"#define ADJX_(?!VERSION_|\w*H $)", line):
            yield line.strip()
    code = " ".join(re.sub(r"(?m)^#.*", "", output("cc", "-E", "-P", "-", text=text)).split())
    block = r"(?:typedef )?(enum|struct) \{([^{}]*)\} ?(\w*);"
    for kind, body, name in re.findall(block, code):
        members = [member.strip() for member in body.split("," if kind == "enum" else ";")]
        for place, member in enumerate(filter(None, members)):
            owner = name or kind
            yield f"{owner}: {member}" if "=" in member else f"{owner}[{place}]: {member}"
    for declaration in filter(None, map(str.strip, re.sub(block, "", code).split(";"))):
        if re.match(r"typedef|static|struct \w+$", declaration):
            yield declaration
        else:
            name = re.search(r"(\w+)\(", declaration)[1]
            yield f"{versions.pop(name, 'NOT EXPORTED')} {declaration}"
    for name in versions:
        yield f"NOT DECLARED {name}"


def main(library, *lists):
    now = list(interface(library))
    if not lists:
        return print("\n".join(now))
    faults = [line for line in now if line.startswith("NOT ")]
    # glibc keeps about 1,600 bytes of this for all that a program loads with dlopen.
    storage = int(re.search(r"TLS(?: +\S+){4} +(\S+)", output("readelf", "-lW", library))[1], 16)
    if storage > 768:
        faults.append(f"{storage} bytes of thread-local storage may make dlopen fail")
    for path in lists:
        released = Path(path).read_text().splitlines()
        faults += [f"gone or changed: {line}" for line in released if line not in now]
    return "\n".join(faults) or None


sys.exit(main(*sys.argv[1:]))
