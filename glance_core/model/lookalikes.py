"""The names that MariaDB and MySQL take for one another.

Their collations (general_ci, and uca1400_ai_ci in newer MariaDB) ignore case, accents, width, invisible characters and
spaces at the end. An image's property names are unique under the collation, so a name can take another's place.
"""

import unicodedata

from glance_core.errors import Conflict, quoted

# The characters that those collations take for ASCII, or ignore, although Unicode does not decompose them so.
_ALSO_SPELLED = {
    "": (
        "\u0640\u07fa\u0824\u0828\u180a\u1cd3\u1cf2\u1cf3\ufc5e\ufc5f\ufc60\ufc61\ufc62\ufc63\ufcf2\ufcf3\ufcf4"
        "\ufe70\ufe71\ufe72\ufe73\ufe74\ufe76\ufe77\ufe78\ufe79\ufe7a\ufe7b\ufe7c\ufe7d\ufe7e\ufe7f"
    ),
    " ": "\u1680", "0": "\u0c78\u0f33\u17f0\u3007", "1": "\u0c79\u0c7c\u0f2a\u17f1\u3021",
    "10": "\u24fe\u277f\u2789\u2793\u3248", "11": "\u24eb", "12": "\u24ec", "13": "\u24ed", "14": "\u24ee",
    "15": "\u24ef", "16": "\u24f0", "17": "\u24f1", "18": "\u24f2", "19": "\u24f3",
    "2": "\u0c7a\u0c7d\u0f2b\u17f2\u3022", "20": "\u24f4\u3249", "3": "\u0c7b\u0c7e\u0f2c\u17f3\u3023",
    "30": "\u324a", "4": "\u0f2d\u17f4\u3024", "40": "\u324b", "5": "\u0f2e\u17f5\u3025", "50": "\u324c",
    "6": "\u0f2f\u17f6\u2185\u3026", "60": "\u324d", "7": "\u0f30\u17f7\u3027", "70": "\u324e",
    "8": "\u0f31\u17f8\u3028", "80": "\u324f", "9": "\u0f32\u17f9\u3029",
    "a": "\u0363\u1dd3\u1df2\ua79a\ua79b\ua7c0\ua7c1", "a/s": "\u214d", "aa": "\ua732\ua733",
    "ae": "\u00c6\u00e6\u01e2\u01e3\u01fc\u01fd\u1d2d\u1dd4", "ao": "\u1dd5\ua734\ua735", "au": "\ua736\ua737",
    "av": "\u1dd6\ua738\ua739\ua73a\ua73b", "ay": "\ua73c\ua73d", "b": "\u1de8", "c": "\u0368\u1dd7",
    "d": "\u00d0\u00f0\u0110\u0111\u0369\u1d9e\u1dd8\u1dd9\ua779\ua77a", "db": "\u0238", "dz": "\u02a3",
    "e": "\u0364", "f": "\u1deb\ua77b\ua77c", "g": "\u1acc\u1d79\u1dda\ua77d\ua7a0\ua7a1",
    "h": "\u0126\u0127\u036a\u210f\ua7f8", "i": "\u0131\u0365", "k": "\u1ddc\ua7a2\ua7a3",
    "l": "\u013f\u0140\u0141\u0142\u1ddd", "ll": "\u1efa\u1efb", "ls": "\u02aa", "lz": "\u02ab", "m": "\u036b",
    "n": "\u1de0\ua7a4\ua7a5", "o": "\u00d8\u00f8\u01fe\u01ff\u0366\u1ded\u1df3\ua79c\ua79d",
    "oe": "\u0152\u0153\ua7f9", "oo": "\ua74e\ua74f", "p": "\u1dee", "qp": "\u0239",
    "r": "\u036c\u1acd\u1dca\u1de3\ua75a\ua75b\ua782\ua783\ua7a6\ua7a7",
    "s": "\u1de4\u1de5\ua784\ua785\ua7a8\ua7a9\ua7d8\ua7d9", "t": "\u036d\u1ace\ua786\ua787", "th": "\u1d7a",
    "ts": "\u01be\u02a6", "tz": "\ua728\ua729", "u": "\u0367\u1df0\u1df4\ua79e\ua79f", "v": "\u036e",
    "vy": "\ua760\ua761", "w": "\u1abf\u1df1\ua7c2\ua7c3", "x": "\u036f", "z": "\u1de6", "zw": "\u018d",
}  # fmt: skip
_TO_ASCII = {ord(character): text for text, characters in _ALSO_SPELLED.items() for character in characters}
_IGNORED_CATEGORIES = frozenset({"Mn", "Mc", "Me", "Cc", "Cf"})


class NameTaken(Conflict):
    """A new property cannot be stored, because the database takes its name for that of one that the image has."""

    def __init__(self, name: str, holder: str) -> None:
        # The holder is not told, since the caller may have no right to read it.
        super().__init__(
            f"The image has a property whose name differs from {quoted(name)} only in case, accents or end spaces, "
            "and this database takes the two for the same."
        )
        self.name, self.holder = name, holder


def plain_spellings(name: str) -> set[str]:
    """Return what a database may take the name for, in lower case."""
    # ß is "ss" to one collation and "s" to the other.
    return {folded(each).rstrip(" ") for each in {name, name.replace("ß", "s")}}


def folded(text: str) -> str:
    """Return the text in lower case, without accents or invisible characters, and in ASCII as far as that goes."""
    if text.isascii() and text.isprintable():
        return text.lower()
    parts = unicodedata.normalize("NFKD", text.translate(_TO_ASCII))
    kept = (each for each in parts if unicodedata.category(each) not in _IGNORED_CATEGORIES)
    return "".join(str(unicodedata.digit(each, each)) for each in kept).casefold()
