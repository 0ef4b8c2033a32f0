"""Usage: python -m benchmarks [CASE ...] [--repeats N] [--size-factor X] [--no-peers] [--save]"""

import argparse
import os
import sys
import traceback
from pathlib import Path

from segmill.warning_filters import ignore_pandas_version_warning

from benchmarks.cases import CASE_SETS, CASES
from benchmarks.context import BenchmarkContext
from benchmarks.measure import HEADER
from benchmarks.results import PAGE_PATH, render_page, save_row


def parse_arguments():
    """Return the command line's arguments."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "cases",
        nargs="*",
        choices=[*CASE_SETS, *CASES],
        metavar="CASE",
        help="one of %(choices)s [default: headline]",
    )
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each side")
    parser.add_argument(
        "--size-factor", type=float, default=1.0, help="multiplies row counts, for smoke runs"
    )
    parser.add_argument("--no-peers", action="store_true", help="time segmill alone")
    parser.add_argument("--save", action="store_true", help="update results.json and the page")
    arguments = parser.parse_args()
    if arguments.save and (arguments.size_factor != 1 or arguments.no_peers):
        parser.error("--save needs the full sizes and the peers")
    if arguments.repeats < 1 or arguments.size_factor <= 0:
        parser.error("--repeats and --size-factor must be positive")
    return arguments


def main():
    arguments = parse_arguments()
    ignore_pandas_version_warning()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    context = BenchmarkContext(
        arguments.repeats, arguments.size_factor, not arguments.no_peers, dict(os.environ)
    )
    if arguments.size_factor != 1:
        print(f"Row counts are {arguments.size_factor} times those in the labels.\n")
    print("|", " | ".join(HEADER), "|\n" + "|---" * len(HEADER) + "|", flush=True)
    failed_names = []
    for argument in arguments.cases or ["headline"]:
        for name in CASE_SETS.get(argument, [argument]):
            try:
                for row in CASES[name](context):
                    print("|", " | ".join(row.format_cells()), "|", flush=True)
                    if arguments.save:
                        save_row(name, row)
                        PAGE_PATH.write_text(render_page())
            except Exception:  # the remaining cases still run
                traceback.print_exc()
                failed_names.append(name)
    if failed_names:
        sys.exit(f"Failed cases: {', '.join(failed_names)}.")


if __name__ == "__main__":
    main()
