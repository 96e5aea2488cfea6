"""Zip and tar archives."""

from collections.abc import Iterator
from typing import IO

from trodden.connectors.limits import check_expansion
from trodden.connectors.paths import is_hidden
from trodden.connectors.streams.sources import Source, guarded
from trodden.core.errors import UsageError

_ZIP = b"PK\x03\x04"
_ENCRYPTED = 1
_WORKBOOK_PARTS = (b"[Content_Types].xml", b"xl/work", b"opendocument.spreadsheet")


def is_archive(source: Source) -> bool:
    if source.head.startswith(_ZIP):
        return not any(part in source.head for part in _WORKBOOK_PARTS)
    return source.head[257:262] == b"ustar"


def members_of(source: Source) -> Iterator[tuple[str, IO[bytes]]]:
    import tarfile
    import zipfile

    try:
        if source.head.startswith(_ZIP):
            with zipfile.ZipFile(source.seekable()) as archive:
                members = archive.infolist()
                if any(member.flag_bits & _ENCRYPTED for member in members):
                    raise UsageError("the archive has a password; unpack it first")
                check_expansion(sum(m.compress_size for m in members), sum(m.file_size for m in members))
                for member in members:
                    if not member.is_dir() and not is_hidden(member.filename):
                        yield member.filename, guarded(archive.open(member))
        else:
            with tarfile.open(fileobj=source.stream, mode="r|", bufsize=2**16) as tape:
                for entry in tape:
                    if entry.isfile() and not is_hidden(entry.name) and (file := tape.extractfile(entry)):
                        yield entry.name, guarded(file)
    except (tarfile.TarError, zipfile.BadZipFile, RuntimeError) as error:
        raise UsageError(f"the archive cannot be read ({error})") from None
