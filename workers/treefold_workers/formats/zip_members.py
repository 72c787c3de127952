"""What the formats in zip files share."""

import struct
import zipfile

from treefold_engine.errors import TreefoldError, unreadable
from treefold_workers.storage import File

HEADER_BYTES = 30
_ENCRYPTED = 1


def damaged(title: str, reason: str) -> TreefoldError:
    return unreadable(f"{title} is truncated or corrupt: {reason}. Copy or write it again.")


def check_method(member: zipfile.ZipInfo, title: str, remedy: str) -> None:
    is_encrypted = member.flag_bits & _ENCRYPTED
    if is_encrypted or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        how = "encryption" if is_encrypted else f"zip method {member.compress_type}"
        raise unreadable(f"{title} uses {how}, which is not supported. {remedy}.")


def header_length(header: bytes, title: str) -> int:
    """A member's own header may be longer than the archive's directory says."""
    if len(header) != HEADER_BYTES or not header.startswith(b"PK\x03\x04"):
        raise damaged(title, "a member's header is damaged")
    return HEADER_BYTES + int(sum(struct.unpack("<26xHH", header)))


def data_start(file: File, member: zipfile.ZipInfo) -> int:
    return member.header_offset + header_length(file.read(member.header_offset, HEADER_BYTES), file.name)
