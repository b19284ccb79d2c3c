#!/usr/bin/env python3
"""Counts the instructions in one step of a gradient, forwards and backwards, with callgrind.
Standard input is a batch of adjx_perftest, with one size on each line:

    echo 'row -t gradient -s 64' | instructions.py build/bin

Only rank 0's calling thread is counted, and only in the timed part of a gradient. A step's count is
the difference between gradients of 20 and of 10 steps, divided by 10. It includes the arithmetic,
whose own count has the last column, and leaves out the kernel's work.

On one rank, which sends to itself, nothing waits. On more ranks, a wait polls for as long as the
peer takes. So the other ranks run without callgrind, which makes them many times faster than rank
0, and the least count among many gradients is taken. That is the count of a rank whose peers are
always ahead of it, and it needs a free core for each rank. A count is shown as "nan" unless three
gradients came within 1% of the least, since idle polls may then be part of it.
"""

import math
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import jobs

FEW_STEPS = 10
MANY_STEPS = 20  # Both are multiples of the cube's period, which is ten steps.
GRADIENTS = 20
# callgrind counts "rep stosb" and "rep movsb" once for each byte, so glibc is told to avoid them.
WITHOUT_REP = "GLIBC_TUNABLES=" + ":".join(
    f"glibc.cpu.x86_rep_{name}_threshold={1 << 30}" for name in ("stosb", "movsb")
)
ON_RANK_0 = 'if [ "$OMPI_COMM_WORLD_RANK" != 0 ]; then shift {}; fi; exec "$@"'


@dataclass(frozen=True, order=True)
class Profile:
    """Of one gradient."""

    instructions: int
    path: Path


def under_callgrind(folder: Path) -> list[str]:
    valgrind = [
        "env",
        WITHOUT_REP,
        *"valgrind --quiet --tool=callgrind --separate-threads=yes".split(),
        *"--dump-after=start_gradient --dump-before=stop_gradient".split(),
        f"--callgrind-out-file={folder}/dump",
    ]
    return ["sh", "-c", ON_RANK_0.format(len(valgrind)), "sh", *valgrind]


def read_profiles(folder: Path) -> list[Profile]:
    """In the order in which the gradients ran. Thread 1's dump number N is named dump.N-01."""
    profiles = []
    for path in sorted(folder.glob("dump.*-01"), key=lambda path: int(path.suffix[1:-3])):
        text = path.read_text()
        if "Trigger: --dump-before=stop_gradient" in text:
            profiles.append(Profile(int(text.rpartition("\ntotals:")[2]), path))
    return profiles


def least_if_repeated(ascending: list[Profile]) -> float:
    least = ascending[0].instructions
    return least if ascending[2].instructions <= 1.01 * least else math.nan


def save(profile: Profile, path: Path) -> None:
    """callgrind_annotate misreads the calls that were still open, unless they count as one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(profile.path.read_text().replace("\ncalls=0 ", "\ncalls=1 "))


def count(
    name: str, side: jobs.Side, batch: list[str], keep: Path | None
) -> dict[tuple[str, str], dict[str, float]]:
    """The instructions in a step of each test and size, under `name` or under "arithmetic"."""
    lines = [
        f"{line} -O {steps} -n {GRADIENTS * steps} -r 1 -w 0"
        for line in batch
        for steps in (FEW_STEPS, MANY_STEPS)
    ]
    counts: dict[tuple[str, str], dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        rows = side.run(under_callgrind(Path(folder)), [], lines)
        profiles = read_profiles(Path(folder))
        if len(rows) != len(lines):
            sys.exit("Give one size on each line of the batch.")
        if not profiles or len(profiles) % len(lines) != 0:
            sys.exit("callgrind missed some gradients; adjx_perftest must keep its symbols.")
        each = len(profiles) // len(lines)
        of_line = [sorted(profiles[at:at + each]) for at in range(0, len(profiles), each)]
        for row, few, many in zip(rows[::2], of_line[::2], of_line[1::2]):
            column = "arithmetic" if row["variant"] == "arithmetic" else name
            step = (least_if_repeated(many) - least_if_repeated(few)) / (MANY_STEPS - FEW_STEPS)
            counts.setdefault((row["test"], row["bytes"]), {})[column] = step
            if keep is not None:
                save(many[0], keep / f"{row['test']}.{row['bytes']}.{column}")
    return counts


def main() -> None:
    parser = jobs.make_parser(__doc__, ranks=1)
    parser.add_argument("--only-adjx", action="store_true", help="leave out the other columns")
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="DIR",
        help=f"keep here each profile of {MANY_STEPS} steps, for callgrind_annotate",
    )
    arguments = parser.parse_args()
    batch = jobs.read_batch()
    if not batch or not all(jobs.is_gradient(line) for line in batch):
        sys.exit("Each line of the batch must name a gradient, as in: row -t gradient -s 64")
    sides = jobs.make_sides(arguments)
    columns = ["adjx"] if arguments.only_adjx else [*sides, "arithmetic"]
    table: dict[tuple[str, str], dict[str, float]] = {}
    for name in ["adjx"] if arguments.only_adjx else sides:
        lines = jobs.with_arithmetic(batch) if name == "ob1" else batch
        for row, counts in count(name, sides[name], lines, arguments.keep).items():
            table.setdefault(row, {}).update(counts)
    print(f"{'test':19} {'bytes':>8}", *(f"{column:>10}" for column in columns))
    for (test, size), counts in table.items():
        print(f"{test:19} {size:>8}", *(f"{counts[column]:10.0f}" for column in columns))


if __name__ == "__main__":
    main()
