"""MkDocs hooks for the links that are written for readers of the repository."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_CHANGELOG = Path(__file__).parents[1] / "CHANGELOG.md"
_DOCSTRING_REFERENCE = re.compile(r"(?:<code>)?\bdocs/([\w/-]+\.md)(?:</code>)?")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the changelog, which is outside of docs/, as a page."""
    content = _CHANGELOG.read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=content))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Redirect links from the changelog's file to its page."""
    return markdown.replace("../CHANGELOG.md", "changelog.md")


def on_page_content(html: str, page: Page, files: Files, **_: object) -> str:
    """Convert a path such as docs/fitting.md in a docstring to a link to that page."""

    def format_link(match: re.Match[str]) -> str:
        file = files.get_file_from_path(match[1])
        if file is None or file.page is None:
            raise ValueError(
                f"a docstring in {page.file.src_uri} refers to a missing docs/{match[1]}"
            )
        return f'<a href="{file.url_relative_to(page.file)}">{file.page.title}</a>'

    if not page.file.src_uri.startswith("reference/"):
        return html
    return _DOCSTRING_REFERENCE.sub(format_link, html)
