"""A made-up source tree, the same on every machine: nested folders, and mostly small files of text."""

import random
from collections.abc import Iterator
from pathlib import Path

NEEDLE = "needle_in_the_tree"  # in the last file alone
_FILES_IN_A_FOLDER, _FOLDERS_IN_A_PACKAGE = 16, 8
_LARGEST = 200_000
_WORDS = ("self", "value", "result", "name", "items", "index", "path", "node", "error", "buffer", "length")


def _contents() -> Iterator[str]:
    """Half are under 4 KB, and the mean is about 8 KB."""
    chance = random.Random(0)
    lines = ("    {}_{} = {}.{}({})\n".format(*chance.choices(_WORDS, k=5)) for _ in range(_LARGEST // 20))
    text = "".join(lines)
    while True:
        start = chance.randrange(len(text) - _LARGEST)
        yield text[start : start + min(int(chance.lognormvariate(8.3, 1.2)) + 1, _LARGEST)]


def write_tree(top: Path, files: int) -> tuple[int, Path]:
    """Returns the number of folders, `top` among them, and the last file."""
    folders, path = {top}, top
    for number, content in zip(range(files), _contents(), strict=False):
        package, module = divmod(number // _FILES_IN_A_FOLDER, _FOLDERS_IN_A_PACKAGE)
        folder = top / f"package_{package}" / f"module_{module}"
        if folder not in folders:
            folder.mkdir(parents=True)
            folders |= {folder, folder.parent}
        path = folder / f"source_{number}.py"
        path.write_text(content if number < files - 1 else f"{NEEDLE}\n")
    return len(folders), path
