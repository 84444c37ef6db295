"""A hook for MkDocs, so that the same pages read well in the repository and as a site.

The README and the changelog become pages. Other files that a page links to are copied into source/.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
OUTER_PAGES = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [*OUTER_PAGES, *DOCS.glob("*.md")]
    linked = {
        (page.parent / link).resolve()
        for page in pages
        for link in LINK.findall(page.read_text("utf-8"))
    }
    # A link to a missing file stays broken, and MkDocs reports it.
    outside = [path for path in linked - {*pages} if DOCS not in path.parents and path.exists()]
    for path in *pages, *outside:
        if original := files.get_file_from_path(_uri(path)):
            files.remove(original)
        content = _relinked(path) if path in pages else _source(path)
        files.append(File.generated(config, _uri(path), content=content))
    return files


def _relinked(page: Path) -> str:
    return LINK.sub(lambda link: _uri((page.parent / link[0]).resolve()), page.read_text("utf-8"))


def _uri(path: Path) -> str:
    if path in OUTER_PAGES:
        return OUTER_PAGES[path]
    if DOCS in path.parents:
        return path.relative_to(DOCS).as_posix()
    return f"source/{_name(path)}" + ("" if path.suffix == ".png" else ".md")


def _name(path: Path) -> str:
    return Path(os.path.relpath(path, ROOT)).as_posix()


def _source(path: Path) -> str | bytes:
    """A picture as it is, and a file, or each file of a folder, as a listing."""
    if path.suffix == ".png":
        return path.read_bytes()
    listings = (
        f"## {_name(file)}\n\n````{file.suffix[1:]}\n{file.read_text('utf-8')}````"
        for file in (sorted(path.rglob("*.yaml")) if path.is_dir() else [path])
    )
    return "\n\n".join(["---\nsearch: {exclude: true}\n---\n\n# Source", *listings])
