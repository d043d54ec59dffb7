"""Runs in the sandbox, on the project's own Python: report files that do not compile."""

import sys
import warnings
from pathlib import Path

warnings.simplefilter("ignore")
status = 0
for name in sys.argv[1:]:
    try:
        compile(Path(name).read_bytes(), name, "exec")
    except (SyntaxError, ValueError) as error:
        print(f"{name}:{getattr(error, 'lineno', None) or 1}: {getattr(error, 'msg', error)}")
        status = 1
sys.exit(status)
