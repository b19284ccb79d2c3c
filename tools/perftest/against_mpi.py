#!/usr/bin/env python3
"""Times adjx beside hand-written MPI, for a batch of adjx_perftest on standard input:

    echo 'row -t gradient_cube -e 8' | against_mpi.py build/bin 11

adjx, and single-threaded MPI under pml/ucx and pml/ob1, run in jobs of their own that alternate.
Noise only ever adds time, so each side's figure is its least over all turns of all its jobs, and
MPI's is that of the better PML. With 2 ranks, near and far placements of the cores are compared
apart, and a placement is left out unless every side met it.

Times are in microseconds, and "ratio" is adjx's time over MPI's. "exposed" is the same ratio after
the time of a gradient's arithmetic alone has been taken from both.
"""

import math
import os

import jobs

BOUNDARY_NANOSECONDS = 90

Row = tuple[str, int, str]  # the test, its bytes, and the placement
Times = dict[Row, dict[str, float]]  # the least time of each side, and of "arithmetic"


def placement_options(ranks: int) -> list[str]:
    """Pins the ranks if each can have a core."""
    cores = sorted(os.sched_getaffinity(0))
    if ranks > len(cores):
        return []
    pins = ["-c", ",".join(map(str, cores[:ranks]))]
    return [*pins, "-P", str(BOUNDARY_NANOSECONDS)] if ranks == 2 else pins


def keep_least(times: Times, side: str, lines: list[dict[str, str]]) -> None:
    for line in lines:
        variant, _, placement = line["variant"].partition("/")
        name = variant if variant == "arithmetic" else side
        of_row = times.setdefault((line["test"], int(line["bytes"]), placement or "any"), {})
        of_row[name] = min(of_row.get(name, math.inf), float(line["least_turn"]))


def compare(ours: float, theirs: float, arithmetic: float | None) -> str:
    """The ratio of the whole times, and that of the exposed communication if it is known."""
    if arithmetic is None or arithmetic >= min(ours, theirs):
        return f"{ours / theirs:6.2f} {'-':>7}"
    return f"{ours / theirs:6.2f} {(ours - arithmetic) / (theirs - arithmetic):7.2f}"


def print_table(times: Times, sides: list[str]) -> None:
    heading = f"{'test':19} {'bytes':>8} cores {'adjx':>10} {'mpi':>10}  ratio exposed arithmetic"
    print(heading + (f" {'other':>10}  ratio exposed" if "other" in sides else ""))
    for (test, size, placement), of_row in sorted(times.items()):
        if not all(side in of_row for side in sides):
            continue
        mpi = min(of_row["ucx"], of_row["ob1"])
        arithmetic = of_row.get("arithmetic")
        cells = [
            f"{test:19} {size:8} {placement:5} {of_row['adjx']:10.3f} {mpi:10.3f}",
            compare(of_row["adjx"], mpi, arithmetic),
            f"{'-':>10}" if arithmetic is None else f"{arithmetic:10.3f}",
        ]
        if "other" in sides:
            cells += [f"{of_row['other']:10.3f}", compare(of_row["other"], mpi, arithmetic)]
        print(*cells)


def main() -> None:
    parser = jobs.make_parser(__doc__, ranks=2)
    parser.add_argument("jobs", metavar="JOBS", type=jobs.positive, help="of each side")
    parser.add_argument("--rounds", type=jobs.positive, default=5, help="turns in each job (5)")
    parser.add_argument("--other", metavar="BIN_DIR", help="also time this second build of adjx")
    arguments = parser.parse_args()
    sides = jobs.make_sides(arguments)
    if arguments.other is not None:
        sides["other"] = jobs.adjx_side(arguments.other, arguments)
    batch = jobs.read_batch()
    options = ["-r", str(arguments.rounds), *placement_options(arguments.ranks)]
    times: Times = {}
    for _ in range(arguments.jobs):
        for name, side in sides.items():
            lines = jobs.with_arithmetic(batch) if name == "ob1" else batch
            keep_least(times, name, side.run([], options, lines))
    print_table(times, list(sides))


if __name__ == "__main__":
    main()
