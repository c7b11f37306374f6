"""Text embeddings, with the models of Sentence Transformers."""

import json
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import media_assets as ma
from media_assets.models.weights import TEXT, Model, counted, folder_of, needing, pinned, torch_model, unsuitable

_PURPOSE = "Embedding text"
_ONNX = "onnx/model.onnx"
# On a CPU larger batches gain nothing, and texts are padded to the longest in theirs.
_CPU_BATCH, _GPU_BATCH = 4, 128


class TextModel:
    """It runs on ONNX Runtime if the model has `onnx/model.onnx`, and otherwise on PyTorch."""

    def __init__(self, model: Model = TEXT) -> None:
        os.putenv("ORT_DISABLE_TELEMETRY", "1")  # it would report to its makers from the moment that it is imported
        with needing("text", _PURPOSE):
            import onnxruntime
            from tokenizers import Tokenizer

        folder = folder_of(model, f"{_ONNX}*")
        if not (folder / "tokenizer.json").is_file():
            raise unsuitable(model, _PURPOSE, "it has no tokenizer.json")
        self._takes_first_token = _pooling(model, folder) == "cls"
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(_settings(folder / "sentence_bert_config.json").get("max_seq_length") or 512)
        self._tokenizer.no_padding()
        self._session = self._module = None
        self._batch_size, self._threads = _GPU_BATCH, 1
        if (folder / _ONNX).is_file():
            settings = onnxruntime.SessionOptions()
            settings.intra_op_num_threads = 1  # threads with a batch each never wait for one another
            gpu = [each for each in onnxruntime.get_available_providers() if each == "CUDAExecutionProvider"]
            self._session = onnxruntime.InferenceSession(folder / _ONNX, settings, [*gpu, "CPUExecutionProvider"])
            if self._session.get_providers() == ["CPUExecutionProvider"]:
                self._batch_size, self._threads = _CPU_BATCH, int(os.getenv("OMP_NUM_THREADS") or os.cpu_count() or 1)
        else:
            self._module = torch_model("AutoModel", model, _PURPOSE)[1]
            self._batch_size = _CPU_BATCH if self._module.device.type == "cpu" else _GPU_BATCH

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A vector of length 1 for each text. What passes the model's limit on tokens is left out."""
        tokens = [each.ids for each in self._tokenizer.encode_batch_fast(texts)]
        order = np.argsort([-len(each) for each in tokens], kind="stable")
        batches = np.split(order, range(self._batch_size, len(order), self._batch_size))
        with ThreadPoolExecutor(self._threads) as threads:
            pooled = threads.map(self._pooled, ([tokens[at] for at in batch] for batch in batches))
        vectors = np.concatenate(list(pooled))[np.argsort(order)]
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)

    def _pooled(self, tokens: list[list[int]]) -> Any:
        mask = np.arange(len(tokens[0])) < np.array([len(each) for each in tokens])[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(tokens)
        states = self._states({"input_ids": ids, "attention_mask": mask.astype(np.int64)})
        return states[:, 0] if self._takes_first_token else states.sum(1, where=mask[..., None])

    def _states(self, inputs: dict[str, Any]) -> Any:
        if self._session:
            blank = np.zeros_like(inputs["input_ids"])
            return self._session.run(None, {e.name: inputs.get(e.name, blank) for e in self._session.get_inputs()})[0]
        import torch

        module: Any = self._module
        tensors = {name: torch.from_numpy(each).to(module.device) for name, each in inputs.items()}
        return module(**tensors).last_hidden_state.cpu().numpy()


def text_embeddings(
    name: str, source: Any, *, model: Model = TEXT, column: str = "text", batch_size: int = 128, **options: Any
) -> Any:
    """A table with a `vector` for each row of a keyed table that has text in `column`."""
    model = pinned(model)
    return ma.map_batches(
        name,
        source,
        preprocess=partial(_text, column=column),
        batchprocess=_embed,
        setup=partial(TextModel, model),
        batch_size=batch_size,
        **counted(model, options),
    )


def _text(row: Mapping[str, Any], column: str) -> dict[str, str] | None:
    return {"text": text} if (text := (row[column] or "").strip()) else None


def _embed(batch: dict[str, Any], model: TextModel) -> dict[str, Any]:
    """A vector for each text. Texts that mean alike have vectors that point alike."""
    return {"vector": model.embed(batch["text"])}


def _pooling(model: Model, folder: Path) -> str:
    """A model that does not say takes the mean."""
    for module in _settings(folder / "modules.json"):
        if (kind := module["type"].rpartition(".")[2]) not in ("Transformer", "Pooling", "Normalize"):
            raise unsuitable(model, _PURPOSE, f"its {kind} layer is not supported")
    stated = _settings(folder / "1_Pooling/config.json")
    flags = (name.split("_")[2] for name, is_on in stated.items() if name.startswith("pooling_mode_") and is_on)
    mode = str(stated.get("pooling_mode") or "+".join(flags) or "mean")
    if mode not in ("mean", "cls"):
        raise unsuitable(model, _PURPOSE, f"its pooling by {mode} is not supported")
    return mode


def _settings(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.is_file() else {}
