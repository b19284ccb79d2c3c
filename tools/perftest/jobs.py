"""How against_mpi.py and instructions.py start their jobs of adjx_perftest."""

import argparse
import csv
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass

PML_UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any".split()


@dataclass(frozen=True)
class Side:
    """One party to a comparison, which runs in jobs of its own."""

    launcher: list[str]
    folder: str
    variant: str

    def run(self, wrapper: list[str], options: list[str], batch: list[str]) -> list[dict[str, str]]:
        """Runs one job, with `wrapper` in front of adjx_perftest, and returns its CSV."""
        with tempfile.NamedTemporaryFile("w") as file:
            print(*batch, sep="\n", file=file, flush=True)
            program = [f"{self.folder}/adjx_perftest", "-V", self.variant, "-v", "-b", file.name]
            command = [*self.launcher, *wrapper, *program, *options]
            job = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False
            )
        if job.returncode != 0:
            sys.exit(f"This job failed: {' '.join(command)}")
        return list(csv.DictReader(job.stdout.splitlines()))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser(description: str, ranks: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", metavar="BIN_DIR", help="holds adjx_run and adjx_perftest")
    parser.add_argument("--ranks", type=positive, default=ranks, help=f"in each job ({ranks})")
    parser.add_argument("--tcp", action="store_true", help="send over TCP, as between nodes")
    parser.add_argument("--shared-heap", action="store_true", help="give adjx_run this option")
    return parser


def adjx_side(folder: str, arguments: argparse.Namespace) -> Side:
    heap = ["--shared-heap"] if arguments.shared_heap else []
    launcher = [f"{folder}/adjx_run", *heap, "-n", str(arguments.ranks)]
    return Side(over_ucx(launcher, arguments), folder, "adjx")


def over_ucx(launcher: list[str], arguments: argparse.Namespace) -> list[str]:
    return ["env", "UCX_TLS=tcp,self", *launcher] if arguments.tcp else launcher


def make_sides(arguments: argparse.Namespace) -> dict[str, Side]:
    """adjx, and single-threaded MPI under each PML."""
    mpirun = ["mpirun", "-n", str(arguments.ranks)]
    btl = ["--mca", "btl", "tcp,self"] if arguments.tcp else []
    return {
        "adjx": adjx_side(arguments.folder, arguments),
        "ucx": Side(over_ucx([*mpirun, *PML_UCX], arguments), arguments.folder, "mpi"),
        "ob1": Side([*mpirun, "--mca", "pml", "ob1", *btl], arguments.folder, "mpi"),
    }


def read_batch() -> list[str]:
    """The lines of standard input, without comments and empty lines."""
    lines = (line.partition("#")[0].strip() for line in sys.stdin)
    return [line for line in lines if line]


def is_gradient(line: str) -> bool:
    return re.search(r"\s-t\s*gradient", line) is not None


def with_arithmetic(batch: list[str]) -> list[str]:
    """The batch, and then its gradients again with their arithmetic alone."""
    return batch + [f"{line} -V arithmetic" for line in batch if is_gradient(line)]
