"""Maps the paths that a script was written with onto local folders, and may confine them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from headrace.errors import ProgrammingError
from headrace.files.paths import is_url


class PathMap:
    """Paths are matched as Windows would: in any case, and with either kind of slash.

    Unless `allowed` is None, only what lies under those folders may be used.
    """

    def __init__(
        self, folders: Mapping[str, str | os.PathLike[str]], allowed: Sequence[Path] | None = None
    ) -> None:
        self._allowed = None if allowed is None else [folder.resolve() for folder in allowed]
        try:
            pairs = [(PureWindowsPath(written), Path(local)) for written, local in folders.items()]
        except (AttributeError, TypeError):
            raise ProgrammingError("paths must map a script's folders to local ones.") from None
        self._folders = sorted(pairs, key=lambda pair: -len(pair[0].parts))

    def local(self, written: str) -> str:
        for folder, local in self._folders:
            if (path := PureWindowsPath(written)).is_relative_to(folder):
                for part in path.parts[len(folder.parts) :]:
                    local = _in_any_case(local, part)
                return str(local)
        return written

    def allows(self, local: str) -> bool:
        """`..` is never allowed: after a link or a wildcard, there is no telling where it leads."""
        if self._allowed is None:
            return True
        if "\0" in local or is_url(local) or ".." in Path(local).parts:
            return False
        real = Path(os.path.realpath(os.path.expanduser(local)))
        return any(map(real.is_relative_to, self._allowed))


def _in_any_case(folder: Path, name: str) -> Path:
    if os.path.exists(folder / name) or not os.access(folder, os.R_OK) or not folder.is_dir():
        return folder / name
    alike = sorted(each for each in folder.iterdir() if each.name.lower() == name.lower())
    return alike[0] if len(alike) == 1 else folder / name
