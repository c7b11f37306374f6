"""Ready-made operations, on the public API only. The public names are in `__init__.pyi`.

Like a user's own code, what a transform reaches here is its version, so an edit recomputes users' sets. The exception
is `weights`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
