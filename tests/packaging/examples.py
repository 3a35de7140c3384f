"""The files that a page of the manual holds."""

import re
from pathlib import Path


def titled_blocks(page):
    return dict(re.findall(r'^```\w+ title="([^"]+)"\n(.*?)^```', Path(page).read_text(), re.DOTALL | re.MULTILINE))


def save(blocks, folder):
    for name, text in blocks.items():
        Path(folder, name).write_text(text)
