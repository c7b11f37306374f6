"""Speech to text, with times.

python examples/transcripts.py ~/Recordings
"""

import sys

import media_assets as ma


def pipeline(folder):
    return ma.models.transcripts("transcripts", ma.folder_source("recordings", folder, copy=False))


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    ma.build(pipeline(folder))
    for row in ma.Store().table("transcripts").dataframe().to_dicts():
        print(f"{row['path']} at {row['start_s']:.0f} s: {row['text']}")
