"""Random edits to a small project: the outputs equal a build from scratch, and an edit that does not matter is free."""

import random

import pytest

PIPELINE = """
{comment}
import helper
PATTERN = regex.compile({pattern!r})
UNUSED = regex.compile({unused!r})
CONFIG = configparser.ConfigParser()
CONFIG.read("app.ini")
API_KEY, SCRATCH, STARTED = os.environ["API_KEY"], tempfile.mkdtemp(), time.time()
helper.RANDOM.seed({seed})

def other():
    return {unused!r}

def value(text):
    {docstring!r}
    assert API_KEY and SCRATCH and STARTED
    read = CONFIG["app"]["n"], open("PROMPT.TXT".lower()).read(), os.path.exists("flag"), os.getenv("TONE")
    return PATTERN.findall(text), {code}, helper.number(), read
"""
HELPER = """
import random
RANDOM, SIZE = random.Random(), {size}
def number():
    return RANDOM.getstate()[1][1] + SIZE
"""
MATTER = {
    "pattern": ["a", "b+", r"\d"],
    "seed": [1, 2, 3],
    "code": ["len(text)", "text[:2]", "text.upper()"],
    "size": [1, 2],
    "app.ini": ["[app]\nn = 1", "[app]\nn = 2"],
    "prompt.txt": ["one", "two", "three"],
    "flag": [None, ""],
    "$TONE": [None, "warm", "cold"],
}
DO_NOT_MATTER = {
    "comment": ["", "# a note\n\n"],
    "docstring": ["One.", "Two."],
    "unused": ["x", "y"],
    "notes.txt": ["a", "b"],
    "$API_KEY": ["first-key", "second-key"],
    "$UNASKED": ["a", "b"],
}


def history(project, seed, length):
    chance, choices = random.Random(seed), MATTER | DO_NOT_MATTER
    state, built = {name: chance.choice(each) for name, each in choices.items()}, set()
    for step in range(length):
        for name in chance.sample(sorted(chance.choice([MATTER, DO_NOT_MATTER, choices])), chance.randint(1, 2)):
            state[name] = chance.choice([each for each in choices[name] if each != state[name]])
        if chance.random() < 0.3:
            project.add({f"{step}.txt": f"b{step}"})
        project.define(PIPELINE.format(**state))
        project.write({"helper.py": HELPER.format(**state)})
        project.write({name: each for name, each in state.items() if name == "flag" or not name.isidentifier()})

        calls = {(*(state[name] for name in MATTER), text) for text in project.texts.values()}
        assert project.build() == len(calls - built), (seed, step)
        assert project.values() == project.from_scratch(), (seed, step)
        built |= calls


@pytest.mark.parametrize("seed", range(3))
def test_random_edits(project, seed):
    history(project, seed, 10)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3, 30))
def test_many_random_edits(project, seed):
    history(project, seed, 40)
