"""Transcripts with times, with Whisper."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import media_assets as ma
from media_assets.models.weights import SPEECH, Model, counted, pinned, torch_model

_RATE = 16_000
_PIECE_S = 600  # this bounds the memory
# Whisper's own thresholds. Without them it makes words up for silence and noise.
_DECODING = {"no_speech_threshold": 0.6, "logprob_threshold": -1.0, "temperature": 0.0}


class SpeechModel:
    """Without a `language`, such as "en", it tells that from the first half minute of every ten."""

    def __init__(self, model: Model = SPEECH, language: str | None = None) -> None:
        folder, self._module = torch_model("WhisperForConditionalGeneration", model, "Transcribing")
        from transformers import WhisperProcessor

        self._processor = WhisperProcessor.from_pretrained(folder)
        is_multilingual = getattr(self._module.generation_config, "is_multilingual", False)
        self._task = {"task": "transcribe", "language": language} if is_multilingual else {}

    def transcribe(self, item: ma.Item) -> Iterator[dict[str, Any]]:
        """The `start_s`, `end_s` and `text` of each sentence or so in a recording or video."""
        if item.mime.startswith("video/") and not ma.video.probe(item).has_audio:
            return
        for clip in ma.audio.clips(item, _PIECE_S, sample_rate=_RATE):
            for segment in self._segments(clip.samples) if clip.samples.any() else ():
                text = self._processor.decode(segment["tokens"], skip_special_tokens=True).strip()
                start_s, end_s = (min(float(segment[edge]), clip.duration_s) for edge in ("start", "end"))
                if start_s < end_s and any(map(str.isalnum, text)):
                    times = {"start_s": round(clip.start_s + start_s, 2), "end_s": round(clip.start_s + end_s, 2)}
                    yield times | {"text": text}

    def _segments(self, samples: Any) -> Any:
        padding = "longest" if len(samples) > self._processor.feature_extractor.n_samples else "max_length"
        shape = {"padding": padding, "truncation": False, "return_attention_mask": True, "return_tensors": "pt"}
        inputs = self._processor(samples, sampling_rate=_RATE, **shape).to(self._module.device)
        found = self._module.generate(**inputs, **self._task, **_DECODING, return_timestamps=True, return_segments=True)
        return found["segments"][0]


def transcripts(name: str, source: Any, *, model: Model = SPEECH, language: str | None = None, **options: Any) -> Any:
    """A table of what is said in the recordings and videos of a media set: `start_s`, `end_s` and `text`."""
    model = pinned(model)
    # Each worker would hold a model of its own, and a recording may last for hours.
    defaults = {"accepts": ("audio/*", "video/*"), "workers": 1, "timeout": None}
    setup = partial(SpeechModel, model, language)
    return ma.map_rows(source, name=name, setup=setup, **counted(model, defaults | options))(_transcribe)


def _transcribe(item: ma.Item, model: SpeechModel) -> Iterator[dict[str, Any]]:
    """What is said, and when."""
    return model.transcribe(item)
