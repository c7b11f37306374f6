"""Pixeltable stores a UDF by its import path, so UDFs cannot live in the script that is run."""

import asyncio
from pathlib import Path

import common
import pixeltable as pxt


@pxt.udf
def sha256(path: str) -> str:
    return common.sha256(Path(path).read_bytes())


@pxt.udf
async def thumbnail(path: str) -> bytes:
    # Synchronous UDFs run one at a time; this form uses every core.
    return await asyncio.to_thread(common.thumbnail, Path(path).read_bytes())


@pxt.udf
def trivial(path: str) -> int:
    return common.trivial(path)
