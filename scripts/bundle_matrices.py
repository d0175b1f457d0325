"""Build the bundle that `gpucompat matrix update` reads: bundle_matrices.py FOLDER"""

import argparse
import sys
from pathlib import Path

from gpucompat.matrix import documents, store, update, validate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    files = documents.all_shipped()
    if problems := validate.problems(store.Store(files=files)):
        print(*problems, sep="\n", file=sys.stderr)
        return 1
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in update.bundle(files).items():
        (folder / name).write_bytes(content)
    print(f"Wrote the tables of {files['index']['date']} to {folder}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
