"""Names for the files that are made of inputs whose own names may clash, or be any text."""

import re
from collections import Counter

MAX_NAME_BYTES = 200


class DistinctNames:
    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def __call__(self, wanted: str) -> str:
        """A plain file name like `wanted`, which differs from the earlier ones on any disk."""
        shortened = wanted.encode(errors="replace")[-MAX_NAME_BYTES:].decode(errors="ignore")
        name = re.sub(r"[^\w.+-]+", "_", shortened).strip("._") or "unnamed"
        self._uses[name.lower()] += 1
        uses = self._uses[name.lower()]
        return name if uses == 1 else f"{name}~{uses}"
