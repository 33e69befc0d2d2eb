"""Read tar archives, such as SuiteSparse's, without extracting them to disk."""

import io
import re
import tarfile
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath
from typing import BinaryIO

from sparsa_linear.files.assembly import Arrays
from sparsa_linear.files.errors import wrap_reader_errors
from sparsa_linear.files.sizes import check_memory, get_file_size

MAX_MEMBER_COUNT = 10_000
MATRIX_FILE_NAME = re.compile(r"(?i)[^.].*\.(mtx|rb|hb|[rcp][surhz]a)")


def read_arrays(file: BinaryIO, selector: str, read_member: Callable[[BinaryIO], Arrays]) -> Arrays:
    """Return the members of `file` by stem. SuiteSparse's NAME/NAME and NAME/NAME_b are A and b."""
    members = _list_matrix_members(file)
    main_stems = [
        stem for stem, member in members.items() if f"/{stem}/{stem}." in f"/{member.name}"
    ]
    stems_by_name = {stem: stem for stem in members}
    if selector in members:
        stems_by_name = {selector: selector}
    elif len(main_stems) == 1 and selector in ("", "A", "b"):
        stems_by_name = {"A": main_stems[0], "b": f"{main_stems[0]}_b"}
    arrays: Arrays = {}
    for name, stem in stems_by_name.items():
        if member := members.get(stem):
            check_memory(member.size, member.name)
            file.seek(member.offset_data)
            try:
                member_arrays = read_member(io.BytesIO(file.read(member.size)))
            except ValueError as error:
                raise ValueError(f"in {member.name}, {error}") from error
            if "A" in member_arrays:
                arrays[name] = member_arrays["A"]
            if "b" in member_arrays and (name == "A" or len(stems_by_name) == 1):
                arrays["b"] = member_arrays["b"]
    return arrays


def _list_matrix_members(file: BinaryIO) -> dict[str, tarfile.TarInfo]:
    """Return the members of `file` that have a matrix extension, by stem."""
    all_members: list[tarfile.TarInfo] = []
    with wrap_reader_errors("the first member"):
        archive = tarfile.TarFile(fileobj=file)
    # `tarfile` treats some corruption as the end of the archive, so check for the end marker.
    with suppress(ValueError), wrap_reader_errors("the archive"):
        for member in islice(archive, MAX_MEMBER_COUNT + 1):
            all_members.append(member)
    if len(all_members) > MAX_MEMBER_COUNT:
        raise ValueError(f"it has over {MAX_MEMBER_COUNT:,} members. Extract the one that you need")
    offset = file.seek(min(max(archive.offset, 0), get_file_size(file)))
    if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        location = f", in or after {all_members[-1].name}" if all_members else ""
        raise ValueError(f"the archive is corrupt or truncated at byte {offset:,}{location}")
    members: dict[str, tarfile.TarInfo] = {}
    for member in all_members:
        path = PurePosixPath(member.name)
        if member.isfile() and not member.issparse() and MATRIX_FILE_NAME.fullmatch(path.name):
            members[member.name if path.stem in members else path.stem] = member
    return members
