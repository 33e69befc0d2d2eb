"""Write an output file atomically, and never over an input."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def check_writable(path: Path | None, *inputs: Path | None) -> None:
    """Raise `ValueError` if the output `path` cannot be written, or would replace an input.

    Parameters
    ----------
    path : Path or None
        The output file. None is accepted without a check.
    *inputs : Path or None
        The files that the command reads. A directory stands for every file below it. Files are
        compared by identity, so symbolic links and hard links are detected.
    """
    if path is None:
        return
    output_directory = Path(os.path.realpath(path)).parent if path.is_symlink() else path.parent
    if not output_directory.is_dir():
        raise ValueError(f"Cannot write {path}: there is no directory {output_directory}.")
    if _is_special_file(path):
        return
    if not os.access(output_directory, os.W_OK):
        raise ValueError(f"Cannot write {path}: the directory {output_directory} is read-only.")
    if not path.exists():
        return
    for source in filter(None, inputs):
        for file in source.rglob("*") if os.path.isdir(source) else [source]:
            if os.path.exists(file) and file.samefile(path):
                alias = "" if file == path else f" ({file})"
                raise ValueError(f"{path} is also an input{alias}. Choose another output path.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is complete and on disk.

    Parameters
    ----------
    path : Path
        The output file. If it is a symbolic link, the link's target is replaced. An existing file
        keeps its mode and, where permitted, its owner and group. A device or a named pipe is
        written directly.
    """
    if _is_special_file(path):
        with path.open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                _copy_permissions(target.stat(), temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.strerror and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def _is_special_file(path: Path) -> bool:
    """Return whether `path` is a device or a pipe, which a rename would destroy."""
    return path.exists() and not (path.is_file() or path.is_dir())


def _copy_permissions(source: os.stat_result, destination: Path) -> None:
    """Give `destination` the mode of `source`, and its group and owner where permitted."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(destination, -1, source.st_gid)
            os.chown(destination, source.st_uid, -1)
    if destination.stat().st_mode != source.st_mode:  # Some file systems reject every chmod.
        destination.chmod(stat.S_IMODE(source.st_mode))
