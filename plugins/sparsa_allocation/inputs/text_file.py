"""Reading of UTF-8 text files with a size limit."""

import io
import os

MIB = 2**20


def read_text(path: str | os.PathLike[str], max_mib: int) -> str:
    """Return the text of the file at `path`, or raise ValueError if it exceeds `max_mib` MiB.

    The limit also applies to a pipe, whose size is unknown before it is read.
    """
    with open(path, "rb") as file:
        is_too_large = os.fstat(file.fileno()).st_size > max_mib * MIB
        content = b"" if is_too_large else file.read(max_mib * MIB + 1)
    if is_too_large or len(content) > max_mib * MIB:
        raise ValueError(f"the file is over the limit of {max_mib} MiB. Give a smaller file.")
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8 text. Save it as plain text in UTF-8.") from None
