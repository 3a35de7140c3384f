"""The public API as lines of `subject: fact`, and the comparison with snapshot.txt.

`python -m tests.public_api` records additions.
"""

from pathlib import Path

SNAPSHOT = Path(__file__).with_name("snapshot.txt")
HEAD = "# What users may rely on. After an addition, run: python -m tests.public_api\n"


def parsed(text):
    return dict(line.split(": ", 1) for line in text.splitlines() if line and not line.startswith("#"))


def as_text(chapters):
    return HEAD + "".join(
        f"\n# {title}\n" + "".join(f"{subject}: {fact}\n" for subject, fact in facts.items())
        for title, facts in chapters.items()
    )
