"""A script that draws an SVG in bounded memory. resvg allocates whatever a pattern asks for, or aborts."""

import json
import os
import resource
import sys
from contextlib import suppress

REFUSED = 3

if __name__ == "__main__":
    import resvg_py

    with suppress(ValueError):  # a lower limit holds already
        resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]),) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    drawing, fonts = sys.stdin.buffer.read().decode(), json.loads(sys.argv[2])
    try:
        # No relative path can be opened under a device.
        sys.stdout.buffer.write(resvg_py.svg_to_bytes(drawing, resources_dir=os.devnull, dpi=96, **fonts))
    except ValueError as error:
        print(error, file=sys.stderr)
        sys.exit(REFUSED)
