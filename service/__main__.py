"""`python -m service`, the form that torchrun starts."""

import sys
from pathlib import Path

from service.cli import main

if __name__ == "__main__":
    # In a checkout that is not installed, the client package is found only through this.
    sys.path.insert(1, str(Path(__file__).parents[1] / "client"))
    raise SystemExit(main())
