"""`python -m tensorlet`."""

import sys

from tensorlet.cli import main

sys.exit(main())
