"""The site that `make docs` builds. Its source is the repository, so links work in both."""

import re
import shutil
from pathlib import Path

from wgdro_plugin import __version__

_ROOT = Path(__file__).parents[1]
_OURS = ("wgdro_plugin", "trees", "registry")

project, author, release = "wgdro", "The wgdro developers", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "docs/api/*.rst"]
myst_heading_anchors = 4
default_role = "literal"

autodoc_default_options = {"members": True, "inherited-members": "object"}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
python_maximum_signature_line_length = 100

html_theme = "furo"
html_title = f"wgdro {release}"
html_copy_source = html_show_copyright = html_use_index = html_domain_indices = False


def _add_contents(app, name, source):
    """The sidebar lists the pages as the README's last table does."""
    if name != root_doc:
        return
    listed = re.findall(r"\]\((docs/\w+)\.md", "".join(re.findall(r"(?m)^\|.*", source[0])))
    others = sorted(f"docs/{page.stem}" for page in (_ROOT / "docs").glob("*.md"))
    parts = {
        "Manual": dict.fromkeys([*listed, *others]),
        "API reference": [f"docs/api/{name}" for name in ("wgdro_plugin", "extend", *_OURS[1:])],
        "Project": sorted(app.env.found_docs & {"CHANGELOG", "CONTRIBUTING"}),
    }
    for caption, pages in parts.items():
        source[0] += "\n".join(
            ["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
        )


def _skip_foreign(app, what, name, member, skip, options):
    """Leave out what a class inherits from scikit-learn and PyTorch."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return True if not home.startswith(_OURS) else None


def _add_index(app, error):
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", _add_contents)
    app.connect("autodoc-skip-member", _skip_foreign)
    app.connect("build-finished", _add_index)
