"""`python -m lazyset`."""

import sys

from lazyset.cli import main

if __name__ == "__main__":
    sys.exit(main())
