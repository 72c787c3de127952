"""The library opens files by itself, so all that it could be led to is held against the roots first."""

import os
from collections.abc import Iterable
from urllib.parse import unquote

from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.storage import Access, LocalPath, Location
from treefold_workers.storage.opened import note_opened
from treefold_workers.storage.web import HttpKey


def check_links(folder: Location) -> None:
    """Using a link that leads outside the roots raises."""
    if not isinstance(folder, LocalPath) or folder.sandbox is None:
        return
    waiting, seen = [folder], {folder.path}
    while waiting:
        above = waiting.pop()
        with os.scandir(above.path) as entries:
            for entry in entries:
                if not (entry.is_symlink() or entry.is_dir()) or not above.child(entry.name).is_dir():
                    continue
                if (real := os.path.realpath(entry.path)) not in seen:
                    seen.add(real)
                    waiting.append(above.child(entry.name))


def check_virtual_chunks(urls: Iterable[str], repository: Location, access: Access) -> set[Location]:
    """Gives their files. Versions of the library differ on whether a URL's escapes are undone."""
    spellings = {spelling for url in set(urls) for spelling in (url, unquote(url))}
    targets = {access.referred(url, repository) for url in sorted(spellings)}
    note_opened(*targets)
    on_the_web = [target for target in targets if isinstance(target, HttpKey)]
    side_by_side(HttpKey.stamp, on_the_web, True)  # It would follow any redirect. We follow none outside.
    return targets
