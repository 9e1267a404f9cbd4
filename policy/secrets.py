"""Which files count as secrets when they are opened."""

from collections.abc import Mapping
from functools import cached_property, lru_cache

from fumehood.base.paths import lineage
from fumehood.policy import globs
from fumehood.policy.globs import GlobSet, Progress

SECRET_PRESETS = ("secrets", "all-secrets")
WATCHED = "watch-read"


class Secrets:
    def __init__(self, patterns: Mapping[str, str]) -> None:
        """Each pattern comes with its origin: the spelling of a preset's entry, or WATCHED."""
        self.paths: dict[str, str] = {}
        self.wild: list[tuple[str, tuple[globs.Segment, ...], str]] = []
        for pattern, origin in patterns.items():
            folder, segments = globs.split(pattern)
            if segments:
                self.wild.append((folder, segments, origin))
            else:
                self.paths[folder] = origin
        self._of_presets = GlobSet(each for each in self.wild if each[2] != WATCHED)
        self._watched = GlobSet(each for each in self.wild if each[2] == WATCHED)
        # Each rename and link asks, and most share a few folders.
        self._at = lru_cache(maxsize=256)(self._at_folder)

    @cached_property
    def holders(self) -> dict[str, str]:
        """Each folder above a secret, with its origin. A preset's glob begins at a root, which stays put."""
        places = {folder: WATCHED for folder, _, origin in self.wild if origin == WATCHED} | self.paths
        return {above: origin for place, origin in places.items() for above in lineage(place)}

    def _at_folder(self, folder: str) -> tuple[str | None, Progress, Progress]:
        origin = next(filter(None, map(self.paths.get, lineage(folder))), None)
        return origin, self._of_presets.along(folder), self._watched.along(folder)

    def origin(self, path: str) -> str | None:
        """None if it is no secret."""
        folder, _, name = path.rpartition("/")
        origin, of_presets, watched = self._at(folder or "/")
        if origin := self.paths.get(path) or origin:
            return origin
        # The presets' globs mean files. A folder named .env is a virtual environment.
        if of_presets.nodes and (number := of_presets.step(name).matched) is not None:
            return self._of_presets.values[number]
        is_watched = watched.matched is not None or (watched.nodes and watched.step(name).matched is not None)
        return WATCHED if is_watched else None
