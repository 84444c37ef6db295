"""Results for users to read."""

from typing import Any


class Attributes(dict[str, Any]):
    """A dict whose keys can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]
