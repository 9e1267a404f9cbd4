"""Blanks a key in an answer: some servers repeat what they were sent."""

MIN_KEY = 16  # a shorter one may be an ordinary word of the answer


class Mask:
    """Keeps lengths as they are, and holds back only an ending that could be the key's start."""

    def __init__(self, key: bytes = b"") -> None:
        self._key = key if len(key) >= MIN_KEY else b""
        self._held = b""

    def whole(self, text: bytes) -> bytes:
        return text.replace(self._key, b"*" * len(self._key)) if self._key else text

    def piece(self, data: bytes) -> bytes:
        if not self._key:
            return data
        data = self.whole(self._held + data)
        starts = range(max(0, len(data) - len(self._key) + 1), len(data))
        cut = next((start for start in starts if self._key.startswith(data[start:])), len(data))
        self._held = data[cut:]
        return data[:cut]

    def rest(self) -> bytes:
        return self._held
