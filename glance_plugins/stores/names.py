"""The name that stores give to an image's data."""

import re

IMAGE_ID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"


def is_image_id(name: str) -> bool:
    return re.fullmatch(IMAGE_ID, name) is not None
