"""Speech to text: recordings are cut into clips of 30 seconds, which Whisper takes in batches.

python examples/transcripts.py ~/Recordings
"""

import sys

import media_assets as ma

MODEL = "openai/whisper-tiny"
RATE = 16_000


def clips(item):
    if item.mime in ma.audio.MIME_TYPES or ma.video.probe(item).has_audio:
        for clip in ma.audio.clips(item, 30, sample_rate=RATE):
            yield ma.File(clip.wav(), name=f"{clip.start_s:06.0f}.wav", metadata={"start_s": clip.start_s})


def decode(item):
    return {"samples": ma.audio.load(item, sample_rate=RATE), "start_s": item.metadata["start_s"]}


def load_model():
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    return WhisperProcessor.from_pretrained(MODEL), WhisperForConditionalGeneration.from_pretrained(MODEL).eval()


def transcribe(batch, state):
    processor, model = state
    features = processor(list(batch["samples"]), sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
    texts = processor.batch_decode(model.generate(**features, task="transcribe"), skip_special_tokens=True)
    return {"start_s": batch["start_s"], "text": [text.strip() for text in texts]}


def pipeline(folder):
    recordings = ma.folder_source("recordings", folder, copy=False)
    cut = ma.map_media(recordings, accepts=ma.audio.MIME_TYPES + ma.video.MIME_TYPES)(clips)
    return ma.map_batches(
        "transcripts", cut, preprocess=decode, batchprocess=transcribe, setup=load_model, batch_size=8
    )


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    ma.build(pipeline(folder))
    for path, _, text in ma.Store().table("transcripts").dataframe().rows():
        print(f"{path}: {text}")
