#!/usr/bin/env python3
"""Usage: against_mpi.py BIN_DIR JOBS [ADJX_RUN OPTIONS] < BATCH

Runs a batch of adjx_perftest with adjx, and with single-threaded MPI under each PML, in jobs of
their own that alternate. For each test, size and placement of cores 0 and 1, it prints the test,
the bytes, the placement, adjx's microseconds, the better PML's, and their ratio. A figure is the
median over the jobs that met that placement.
"""

import csv
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict

BOUNDARY_NANOSECONDS = 90
ROUNDS = 7
PML_UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any".split()

Row = tuple[str, int, str]


def measure(command: list[str], figures: dict[Row, list[float]]) -> None:
    job = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True
    )
    for line in csv.DictReader(job.stdout.splitlines()):
        row = (line["test"], int(line["bytes"]), line["variant"].split("/")[1])
        figures[row].append(float(line["50.0_percentile_lat"]))


def main(folder: str, jobs: str, *options: str) -> None:
    launchers = {
        "adjx": [f"{folder}/adjx_run", *options],
        "ucx": ["mpirun", *PML_UCX],
        "ob1": ["mpirun", "--mca", "pml", "ob1"],
    }
    figures: dict[str, dict[Row, list[float]]] = {name: defaultdict(list) for name in launchers}
    with tempfile.NamedTemporaryFile("w") as batch:
        print(sys.stdin.read(), file=batch, flush=True)
        common = f"-c 0,1 -v -r {ROUNDS} -P {BOUNDARY_NANOSECONDS} -b {batch.name}".split()
        for _ in range(int(jobs)):
            for name, launcher in launchers.items():
                variant = "adjx" if name == "adjx" else "mpi"
                program = [f"{folder}/adjx_perftest", "-V", variant, *common]
                measure([*launcher, "-n", "2", *program], figures[name])
    for row, times in figures["adjx"].items():
        if row in figures["ucx"] and row in figures["ob1"]:
            ours = statistics.median(times)
            theirs = min(statistics.median(figures[pml][row]) for pml in ("ucx", "ob1"))
            print(*row, f"{ours:.3f} {theirs:.3f} {ours / theirs:.2f}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
