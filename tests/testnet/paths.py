"""Where the checkout, the binary under test and a network's own files are."""

import os
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
WEIR = Path(os.environ.get("WEIR", REPOSITORY / "build/weir")).resolve()

# A network mounts its tmpfs over a folder that every system has, so it never has to make one.
SHARED = next(
    folder
    for folder in map(Path, ("/srv", "/mnt", "/media"))
    if not any(needed.is_relative_to(folder) for needed in (REPOSITORY, WEIR, Path(sys.prefix)))
)
PROGRAMS = SHARED / "bin"
