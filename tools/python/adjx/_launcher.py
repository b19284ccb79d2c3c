"""The adjx_run command, which starts the script that the package carries."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv("/bin/sh", ["sh", str(Path(__file__).parent / "bin/adjx_run"), *sys.argv[1:]])
