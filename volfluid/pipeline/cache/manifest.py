"""The manifest: which files in a run folder are volfluid's, and what each was made from.

A file is claimed before it is written and recorded after, in a journal that survives a kill. Its
record holds the cache keys of its inputs and a hash of its content. A file whose keys no longer
hold, or that was edited, moves to previous/NNN/, and comes back when its keys hold again. Only
`clean` deletes a finished file, and a file that was never claimed is never touched.
"""

import contextlib
import itertools
import re
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from volfluid.core.errors import InputError, VolfluidError, log
from volfluid.formats.files import PARTIAL, file_digest, name_within, replacing
from volfluid.pipeline.cache import records, salvage
from volfluid.pipeline.cache.keys import CacheKeys, digest, matches
from volfluid.pipeline.cache.records import LOCK_FILE, MANIFEST_FILE, Record, Records
from volfluid.pipeline.cache.store import CHECKPOINT
from volfluid.pipeline.outputs.work import Notes

SCENE_FILE, PREVIOUS, ASSETS = "scene.toml", "previous/", "assets/"
# A command has a key for every frame of its source, so one that it lacks is of another source.
_EXHAUSTIVE = "frame ", "whitewater ", "physics"
_PNG_END = b"IEND\xaeB`\x82"


class Moved(NamedTuple):
    """A file that went to previous/."""

    size: int
    cause: str  # the name of the cache key that changed, "edited", "unfinished" or "replaced"


def is_run_folder(folder: Path) -> bool:
    was_one = (folder / LOCK_FILE).is_file() and salvage.has_frames(folder)
    return was_one or (folder / MANIFEST_FILE).is_file()


def _status(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _has_its_end(path: Path) -> bool:
    """Check what can be checked of a file that has no recorded hash."""
    if path.suffix == ".png":
        return path.read_bytes().endswith(_PNG_END)
    return path.suffix != ".npz" or zipfile.is_zipfile(path)


def _changed_key(record: Record, keys: CacheKeys) -> str | None:
    """Return the name of the first of a record's cache keys that `keys` contradict."""
    for name, stored in record.stamps.items():
        if not matches(stored, keys.get(name, None if name.startswith(_EXHAUSTIVE) else stored)):
            return name
    return None


class Manifest:
    """Reads the manifest of `folder`, which may not exist yet. Changes need `writing`.

    Attributes:
        facts: about the run as a whole.
        moved: the files that this object has moved to previous/.
        generation: the folder in previous/ that it moves them to.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.generation = folder, ""
        self.moved: list[Moved] = []
        self._read()

    def _read(self) -> None:
        self.facts: dict[str, Any] = {}
        self._files: Records = {}
        self._earlier: dict[str, list[str]] = defaultdict(list)  # a name's versions in previous/
        self._is_damaged = False
        self._old_journal: Path | None = None
        if not is_run_folder(self.folder):
            return
        if stored := records.read_manifest(self.folder):
            version, self.facts, self._files = stored
            newer, is_whole = records.read_journal(self.folder / records.JOURNAL_FILE)
            self._files = ({} if is_whole else salvage.records_by_name(self.folder)) | self._files
            self._files |= newer
            if version == 1:
                self._convert_version_1()
        elif salvage.has_frames(self.folder):
            self._is_damaged, (self.facts, self._files) = True, salvage.salvaged(self.folder)
        else:
            path = self.folder / MANIFEST_FILE
            raise InputError(f"{path}: not volfluid's record of a run; choose another -o")
        kept = (name.split("/", 2) for name in self._files if name.startswith(PREVIOUS))
        for parts in sorted(kept, key=lambda parts: parts[1].zfill(9)):
            self._earlier[parts[-1]].append("/".join(parts))

    def _convert_version_1(self) -> None:
        newer, _ = records.read_journal(journal := self.folder / ".journal")
        self._files, self._old_journal = self._files | newer, journal if newer else None
        for record in self._files.values():
            if record and "look" in record.stamps:
                record.stamps.setdefault("size", digest(self.facts.get("size")))

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder against other runs."""
        lock = filelock.FileLock(self.folder / LOCK_FILE, timeout=0)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{self.folder}: another run is using it; wait, or choose another -o"
            ) from None
        except OSError as error:
            raise InputError(
                f"{self.folder}: cannot be written: {error.strerror}; choose another -o"
            ) from None
        with contextlib.ExitStack() as stack:
            stack.callback(lock.release)
            self._read()
            if self._is_damaged:
                log.warning(f"{self.folder / MANIFEST_FILE}: is damaged or missing, and is rebuilt")
                self._set_aside(MANIFEST_FILE, None, copy=True)
            self._sweep()
            self.save()
            try:
                yield
                self._sweep()
            finally:
                with contextlib.suppress(VolfluidError):  # on a full disk the journal stays
                    self.save()

    def _sweep(self) -> None:
        """Delete what killed writers left under the temporary names of claimed files."""
        ours = {MANIFEST_FILE, *self._files}
        for folder in {Path(name).parent for name in ours}:
            for partial in (self.folder / folder).glob(f"{PARTIAL}*"):
                found = re.fullmatch(rf"{PARTIAL}\d+-(.+)", partial.name)
                if found and (folder / found[1]).as_posix() in ours:
                    partial.unlink(missing_ok=True)

    def save(self) -> None:
        records.write_manifest(self.folder, self.facts, self._files)
        if self._old_journal:
            self._old_journal.unlink(missing_ok=True)

    def _log(self, name: str, record: Record | None) -> None:
        records.append_to_journal(self.folder, {name: record})
        self._files[name] = record

    def is_intact(self, name: str) -> bool:
        """Tell whether a file is there, with the content that it was recorded with."""
        record, path = self._files.get(name), self.folder / name
        if record is None or not path.is_file():
            return False
        if name.endswith(CHECKPOINT) or record.status == _status(path):
            return True
        if not (file_digest(path) == record.sha256 if record.sha256 else _has_its_end(path)):
            return False
        record.sha256, record.status = file_digest(path), _status(path)
        return True

    def has(self, name: str, cache_keys: CacheKeys) -> bool:
        """Tell whether a file is intact, and was made under exactly these keys."""
        record = self._files.get(name)
        if record is None or record.stamps.keys() != cache_keys.keys():
            return False
        return not _changed_key(record, cache_keys) and self.is_intact(name)

    def finds(self, name: str, cache_keys: CacheKeys) -> bool:
        """As `has`, but take the file back from previous/ if it is there."""
        if self.has(name, cache_keys):
            return True
        for kept in self._earlier.get(name, ()):
            if self.has(kept, cache_keys):
                self.claim(name)
                self._take_back(kept, name)
                return True
        return False

    def names(self, start: str = "") -> list[str]:
        """Return the paths of the recorded or claimed files that have this `start`."""
        return [name for name in self._files if name.startswith(start)]

    def notes(self, name: str) -> Notes:
        """Return what was noted when the file was made, if it was."""
        record = self._files.get(name)
        return record.notes if record else {}

    def cache_keys(self, name: str) -> CacheKeys:
        record = self._files.get(name)
        return record.stamps if record else {}

    def name_of(self, path: Path) -> str | None:
        """Return the name of a file in the folder, if volfluid wrote it."""
        name = name_within(path, self.folder)
        return name if name in self._files or name == MANIFEST_FILE else None

    def require_free(self, name: str) -> None:
        if name not in self._files and (self.folder / name).exists():
            raise InputError(
                f"{self.folder / name}: volfluid did not write it and will not replace it; move "
                "it, or choose another folder with -o"
            )

    def claim(self, name: str, *, copy: bool = False) -> None:
        """Announce that a file is about to be written. The one that is there goes to previous/.

        With `copy` it also stays until it is replaced, and only an edited one is reported.
        """
        self.require_free(name)
        was_edited = self._files.get(name) and not self.is_intact(name)
        self._set_aside(name, "edited" if was_edited else None if copy else "replaced", copy=copy)
        self._log(name, None)

    def record(self, name: str, cache_keys: CacheKeys, notes: Notes | None = None) -> None:
        path = self.folder / name
        record = Record(dict(cache_keys), notes or {}, file_digest(path), _status(path))
        self._log(name, record)
        for kept in list(self._earlier.get(name, ())):  # a mere copy need not be kept
            old = self._files.get(kept)
            if old and not old.stamps and old.sha256 == record.sha256 and self.is_intact(kept):
                self.delete([kept])

    def write(
        self, name: str, cache_keys: CacheKeys, writer: Callable[[Path], Notes | None]
    ) -> None:
        self.claim(name)
        self.record(name, cache_keys, writer(self.folder / name))

    def _set_aside(self, name: str, cause: str | None, *, copy: bool = False) -> None:
        """Move or `copy` a file to previous/, if it is there. A `cause` is noted in `moved`."""
        if not (path := self.folder / name).is_file():
            return
        if not self.generation:
            numbers = (int(p.name) for p in self.folder.glob(f"{PREVIOUS}*") if p.name.isdecimal())
            self.generation = f"{PREVIOUS}{max(numbers, default=0) + 1:03d}"
        kept, record = f"{self.generation}/{name}", self._files.get(name)
        if kept in self._files:  # a second version within one command
            self.generation = ""
            self._set_aside(name, cause, copy=copy)
            return
        if not self.is_intact(name):  # with no keys, it is never taken back
            record = Record({}, {}, file_digest(path), _status(path))
        self._log(kept, record)
        if copy:
            with replacing(self.folder / kept) as partial:
                shutil.copy2(path, partial)
        else:
            self._move(name, kept)
        self._earlier[name].append(kept)
        self.moved += [Moved(_status(self.folder / kept)[0], cause)] if cause else []

    def _take_back(self, kept: str, name: str) -> None:
        self._log(name, self._files[kept])
        self._move(kept, name)
        self._earlier[name].remove(kept)

    def _move(self, name: str, other: str) -> None:
        """Rename a file whose record under the `other` name is in the journal."""
        try:
            (self.folder / other).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).rename(self.folder / other)
        except OSError as error:
            raise VolfluidError(
                f"{self.folder / name}: cannot be moved to {other}: {error.strerror}; free some "
                "space, or choose another -o"
            ) from None
        self._forget(name)

    def _forget(self, name: str) -> None:
        del self._files[name]
        with contextlib.suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.folder / parent).rmdir()

    def delete(self, names: Iterable[str]) -> int:
        """Delete files for good, and return their size."""
        size = 0
        for name in names:
            if (path := self.folder / name).is_file():
                size += _status(path)[0]
                path.unlink()
            with contextlib.suppress(ValueError):
                self._earlier[name.split("/", 2)[-1]].remove(name)
            self._forget(name)
        return size

    def invalidate(self, cache_keys: CacheKeys) -> None:
        """Set aside the files that `cache_keys` contradict, and those edited or left unfinished.

        A key of version 1 that still holds is replaced by the current one.
        """
        for name, record in list(self._files.items()):
            if not (self.folder / name).is_file() or (name == CHECKPOINT and record is None):
                self.delete([name])
            elif name.startswith((PREVIOUS, ASSETS)) or name == SCENE_FILE:
                continue
            elif record is None:
                self._set_aside(name, "unfinished")
            elif cause := _changed_key(record, cache_keys) if self.is_intact(name) else "edited":
                self._set_aside(name, cause)
            else:
                record.stamps = {k: cache_keys.get(k, v) for k, v in record.stamps.items()}
        self.save()

    def restore(self, cache_keys: CacheKeys) -> int:
        """Take back what agrees with `cache_keys` and with the current files. Return how many."""
        current = (self.cache_keys(name) for name in self._files if not name.startswith(PREVIOUS))
        known = dict(itertools.chain(*(keys.items() for keys in current), cache_keys.items()))
        pairs = [(kept, name) for name, versions in self._earlier.items() for kept in versions]
        count = 0
        for kept, name in sorted(pairs, key=lambda pair: -int(pair[0].split("/")[1])):
            record = self._files[kept]
            fits = record and record.stamps and not _changed_key(record, known)
            if record and fits and not (self.folder / name).exists() and self.is_intact(kept):
                self._take_back(kept, name)
                count += 1
                for key, value in record.stamps.items():
                    known.setdefault(key, value)
        return count


def manifest_of(folder: Path) -> Manifest:
    if not is_run_folder(folder):
        raise InputError(f"{folder}: not a run folder; make one with 'volfluid compare SOURCE'")
    return Manifest(folder)
