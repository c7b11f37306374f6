"""Decoding media. The public names are in `__init__.pyi`."""

import lazy_loader

# Loaded on first use, so that a worker starts without Dagster, Polars or decoders that it does not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
