"""Versioned media sets as Dagster assets. The public names are in `__init__.pyi`."""

import sys

if sys.platform == "win32":
    raise ImportError("media_assets runs on Linux and macOS. On Windows, use it inside WSL: run `wsl --install`.")

import lazy_loader

# Loaded on first use, so that a worker starts without Dagster, Polars or decoders that it does not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "IPython" in sys.modules:
    from media_assets.explorer.notebook import register_pictures

    register_pictures()
