"""The public functions. Each checks its arguments and calls the parts below.

The commands and ``tools/`` call these same functions.
"""

import dinodental.tasks  # noqa: F401  (which registers them)
