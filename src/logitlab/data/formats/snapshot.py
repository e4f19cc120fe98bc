"""Data are read and hashed at different times, so they must stay the same in between."""

from contextlib import suppress
from pathlib import Path
from threading import Thread

from logitlab.data.formats.reading import files_to_read
from logitlab.files import changed_while_in_use, md5


class Snapshot:
    """This notes the files that hold the rows, and hashes them while they are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._before = {file: _size_and_time(file) for file in files_to_read(path)}
        self._hashes: dict[Path, str] = {}
        self._hashing = Thread(target=self._hash, daemon=True)  # An error need not wait for it.
        self._hashing.start()

    def wait_for_hashes(self) -> None:
        """After this, `md5` answers at once for a large file."""
        self._hashing.join()

    def require_unchanged(self) -> None:
        """Refuse other files or other content. A file that was only touched is the same."""
        self.wait_for_hashes()
        if added := set(files_to_read(self.path)) - set(self._before):
            raise changed_while_in_use(min(added))
        for file, before in self._before.items():
            now = _size_and_time(file)
            if now != before and (now is None or md5(file) != self._hashes.get(file)):
                raise changed_while_in_use(file)

    def _hash(self) -> None:
        for file, before in self._before.items():
            with suppress(OSError):  # Whoever reads the file reports that.
                digest = md5(file) if before else ""
                if _size_and_time(file) == before:  # Otherwise the hash may be of later content.
                    self._hashes[file] = digest


def _size_and_time(file: Path) -> tuple[int, int] | None:
    """Return what changes when a file is written, or None if it is no ordinary file."""
    if not file.is_file():
        return None
    stat = file.stat()
    return stat.st_size, stat.st_mtime_ns
