"""The speed benchmark: `python -m benchmarks [PART ...]`. Run it on an otherwise idle machine."""

import argparse
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As the command sets it. It must come before numpy is loaded.


def main() -> None:
    from benchmarks.speed.parts import PARTS

    by_name = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(by_name)}; default: all")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(by_name):
        parser.error(f"there is no part {min(unknown)}")
    for name in arguments.parts or by_name:
        print(f"\n| {name.capitalize()} | Measured |\n|---|---|")
        for line in by_name[name](arguments.repeats):
            print(line, flush=True)


main()
