"""The entries of a `MediaPipeline`: sources, built-in operations and exports, as they are written in YAML."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import dagster as dg
from pydantic import Field

from media_assets.exports.folder.node import folder_export
from media_assets.media import audio, images, pdf, video
from media_assets.models import operations
from media_assets.nodes.node import Node, check_at_least
from media_assets.sources.folder.source import folder_source
from media_assets.sources.manifest.source import manifest_source
from media_assets.transforms.per_item.node import map_media, map_rows


def located(root: Path, place: str) -> str:
    """A relative path starts at the project's root, since `dg` runs from anywhere within it."""
    return place if "://" in place else str(root / os.path.expanduser(place))


class _Entry(dg.Model):
    name: str = Field(description="The name of the set, which is its asset key.")
    rebuild: Literal["normal", "explicit", "protected"] = "normal"

    def _options(self, *others: str) -> dict[str, Any]:
        return self.model_dump(exclude={"type", "name", *others}, exclude_none=True)


class FolderEntry(_Entry):
    """Mirrors a folder or an s3:// prefix into a media set."""

    type: Literal["folder"]
    folder: str
    include: list[str] | None = None
    exclude: list[str] | None = None
    copy_files: bool = Field(default=True, description="False keeps each file's hash and place, not its bytes.")
    prune: bool = True
    scan_every: float | None = None

    def node(self, root: Path) -> Node:
        options = self._options("folder", "copy_files")
        return folder_source(self.name, located(root, self.folder), copy=self.copy_files, **options)


class ManifestEntry(_Entry):
    """Follows a CSV file of locations and properties."""

    type: Literal["manifest"]
    manifest: str
    prune: bool = False
    allow_folders: list[str] = Field(default=[])
    allow_hosts: list[str] = Field(default=[])
    scan_every: float | None = None

    def node(self, root: Path) -> Node:
        allowed = [located(root, folder) for folder in self.allow_folders]
        options = self._options("manifest", "allow_folders")
        return manifest_source(self.name, located(root, self.manifest), allow_folders=allowed, **options)


class ExportEntry(_Entry):
    """Mirrors a set to a folder or an s3:// prefix."""

    input: str
    destination: str

    def node(self, root: Path, source: Node | str) -> Node:
        return folder_export(self.name, source, located(root, self.destination), rebuild=self.rebuild)


class _Operation(_Entry):
    """Its `type` names a function in `operations`, which gets the fields that a subclass adds."""

    input: str = Field(description="The media set to read.")
    batch_limit: int | None = None

    _make: ClassVar[Callable[..., Any]] = staticmethod(map_media)
    _accepts: ClassVar[tuple[str, ...]]

    def node(self, source: Node | str) -> Node:
        kind, parameters = self.model_dump()["type"], self.model_dump(exclude={"type", *_Operation.model_fields})
        numbers = {setting: value for setting, value in parameters.items() if not isinstance(value, str)}
        check_at_least(0.001, self.name, whole=False, **numbers)
        function = partial(getattr(operations, kind), **parameters)
        function.__doc__ = self.__doc__
        options = self.model_dump(include={"name", "rebuild", "batch_limit"}, exclude_none=True)
        node: Node = self._make(source, accepts=self._accepts, **options)(function)
        return node


class _Pictures(_Operation):
    format: Literal["jpeg", "png", "webp"] = "jpeg"
    quality: int = 80


class Thumbnail(_Pictures):
    """A small picture of each image, PDF and video."""

    type: Literal["thumbnail"]
    size: int = 256
    _accepts = (*images.MIME_TYPES, *pdf.MIME_TYPES, *(video.MIME_TYPES if video.available() else ()))


class ImageInfoEntry(_Operation):
    """A row for each image: its size, frames, time and perceptual hash."""

    type: Literal["image_info"]
    _make = staticmethod(map_rows)
    _accepts = images.MIME_TYPES


class PdfPages(_Pictures):
    """A picture of each page of each PDF."""

    type: Literal["pdf_pages"]
    dpi: float = 150
    _accepts = pdf.MIME_TYPES


class PdfText(_Operation):
    """A row for each page of each PDF, with its text."""

    type: Literal["pdf_text"]
    _make = staticmethod(map_rows)
    _accepts = pdf.MIME_TYPES


class VideoFrames(_Pictures):
    """Stills from each video, at even intervals."""

    type: Literal["video_frames"]
    every_s: float = 1
    max_size: int | None = None
    _accepts = video.MIME_TYPES


class VideoClips(_Operation):
    """Each video cut into clips, with no re-encoding."""

    type: Literal["video_clips"]
    seconds: float = 30
    _accepts = video.MIME_TYPES


class AudioClips(_Operation):
    """Each recording cut into mono WAV clips."""

    type: Literal["audio_clips"]
    seconds: float = 30
    sample_rate: int = 16_000
    _accepts = audio.MIME_TYPES


Operation = Thumbnail | ImageInfoEntry | PdfPages | PdfText | VideoFrames | VideoClips | AudioClips
