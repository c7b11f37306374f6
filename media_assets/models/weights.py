"""Finding a model's files: in a folder, or on Hugging Face at one commit."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import media_assets as ma

Model = str | os.PathLike[str]

TEXT = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"
IMAGE = "google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
SPEECH = "openai/whisper-base@e37978b90ca9030d5170a5c07aadb050351a65bb"

_HUB_NAME = r"[\w-][\w.-]*/[\w.-]+(@.+)?"
_SETTINGS = ["*.json", "*.txt", "*.model"]


def pinned(model: Model) -> str:
    """A folder's absolute path, or `name@commit`. A branch or tag stays at the commit that this machine first saw."""
    if os.path.isdir(path := os.path.expanduser(model)):
        return os.path.abspath(path)
    if not (isinstance(model, str) and re.fullmatch(_HUB_NAME, model)):
        raise ma.NotFoundError(f"There is no folder {path!r}. Give a model's folder, or its Hugging Face name.")
    name, _, revision = model.partition("@")
    if re.fullmatch("[0-9a-f]{40}", revision):
        return model
    with _hub(name) as hub:
        place = {"repo_id": name, "filename": "config.json", "revision": revision or None}
        file = hub.try_to_load_from_cache(**place)
        return f"{name}@{Path(file if isinstance(file, str) else hub.hf_hub_download(**place)).parent.name}"


def counted(model: str, options: dict[str, Any]) -> dict[str, Any]:
    """A transform's options, with a pinned model as part of its version, even beside `version=`."""
    given = options.get("depends_on", [])
    return options | {"depends_on": [model, *(given if isinstance(given, list | tuple) else [given])]}


def folder_of(model: Model, weights: str) -> Path:
    """Downloads a model's settings, and the files that match `weights`, unless they are here."""
    if os.path.isabs(model := pinned(model)):
        return Path(model)
    name, _, commit = model.partition("@")
    with _hub(name) as hub:
        wanted = {"revision": commit, "allow_patterns": [*_SETTINGS, weights]}
        with suppress(hub.errors.CachedRepoTreeNotFoundError, hub.errors.LocalEntryNotFoundError):
            hub.get_cached_repo_tree(name, revision=commit)  # without that list, a part would pass for the whole
            return Path(hub.snapshot_download(name, local_files_only=True, **wanted))
        return Path(hub.snapshot_download(name, **wanted))


def torch_model(kind: str, model: Model, purpose: str) -> tuple[Path, Any]:
    """Its folder, and the model as a class of transformers loads it, on a GPU if there is one."""
    with needing("torch", purpose):
        import torch
        import transformers

    folder = folder_of(model, "model*.safetensors")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        loaded, report = getattr(transformers, kind).from_pretrained(folder, dtype="float32", output_loading_info=True)
    except (OSError, ValueError) as error:
        raise unsuitable(model, purpose, str(error).partition("\n")[0]) from error
    if lacking := [name for name in report["missing_keys"] if "pooler" not in name]:  # they would be left random
        raise unsuitable(model, purpose, f"it has no weights for {min(lacking)}")
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    return folder, loaded.to(device).eval().requires_grad_(False)


def unsuitable(model: Model, purpose: str, cause: str) -> Exception:
    return ma.InvalidInputError(f"{purpose} cannot use {model}: {cause.rstrip('.')}. Choose another model.")


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ma.MissingExtraError.needed_for(purpose, extra) from error


@contextmanager
def _hub(name: str) -> Iterator[Any]:
    with needing("text", f"Fetching {name}"):
        import huggingface_hub
        from huggingface_hub import errors

    try:
        yield huggingface_hub
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.RemoteEntryNotFoundError) as error:
        raise ma.NotFoundError(f"Hugging Face has no model {name!r} for you. Check its name and revision.") from error
    except Exception as error:
        raise ma.TransientError(
            f"The model {name!r} could not be fetched from Hugging Face: {error} Or give the path of its folder."
        ) from error
