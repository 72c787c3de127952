"""What is in a folder, as JSON."""

from typing import Any

from treefold_engine.errors import TreefoldError, invalid
from treefold_workers.sources.patterns import natural_key
from treefold_workers.storage import Access

_MOST_ENTRIES = 5000
_ZARR_FILES = {"zarr.json", ".zarray", ".zgroup"}


def browse(uri: str | None, access: Access) -> dict[str, Any]:
    """The roots, or one folder's entries. An entry's `kind` is "folder", "zarr" or "file"."""
    if not uri:
        roots = dict.fromkeys((*access.roots, *access.writable_roots))
        entries = [{"name": root, "uri": root, "kind": "folder", "size": None} for root in roots]
        return {"uri": None, "parent": None, "kind": "folder", "entries": entries, "truncated": False}
    folder = access.readable(uri, "uri")
    if not folder.is_dir():
        raise invalid(f"{folder} is not a folder.", "uri") if folder.exists() else folder.missing()
    listing = folder.list()
    is_zarr = any(entry.name in _ZARR_FILES for entry in listing)
    shown = [entry for entry in listing if entry.name.isprintable() and not entry.name.startswith(".")]
    shown.sort(key=lambda entry: (not entry.is_dir, natural_key(entry.name)))
    return {
        "uri": str(folder),
        "parent": _parent(str(folder), str(folder.parent), access),
        "kind": "zarr" if is_zarr else "folder",
        "entries": [
            {
                "name": name,
                "uri": str(folder.child(name)),
                "kind": "file" if not is_dir else "zarr" if name.endswith(".zarr") else "folder",
                "size": None if is_dir else size,
            }
            for name, is_dir, size in shown[:_MOST_ENTRIES]
        ],
        "truncated": len(shown) > _MOST_ENTRIES,
    }


def _parent(url: str, above: str, access: Access) -> str | None:
    try:
        return None if above == url else str(access.readable(above, "uri"))
    except TreefoldError:
        return None
