"""Runs in the sandbox, on the project's own Python: report modules that cannot be imported."""

import importlib
import sys
from pathlib import Path

status = 0
for name in sys.argv[1:]:
    root = Path(name).absolute().parent
    while (root / "__init__.py").exists():
        root = root.parent
    parts = Path(name).absolute().with_suffix("").relative_to(root).parts
    sys.path[:0] = [str(root), ""]
    try:
        if parts[-1] not in ("__main__", "setup"):
            importlib.import_module(".".join(part for part in parts if part != "__init__"))
    except BaseException as error:
        print(f"{name}:1: cannot be imported: {error!r}")
        status = 1
sys.exit(status)
