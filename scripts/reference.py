"""Writes docs/reference.md from the signatures and docstrings of the Python package's public names.

python scripts/reference.py           # writes the page
python scripts/reference.py --check   # fails if the page is out of date
"""

import functools
import importlib
import inspect
import re
import sys
import textwrap
from pathlib import Path
from unittest import mock

import cycloid.models
import cycloid.sklearn

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
HEAD = """# Python reference

Every public name, with its arguments. `help()` shows the same text, and [Python](python.md) has examples.
`scripts/reference.py` writes this page from the docstrings."""
# A docstring's heading, underlined as in NumPy's.
HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
PROPERTIES = (property, functools.cached_property)
# Users are given these, and never build them.
RETURNED = [
    "Comparison",
    "Inference",
    "Law",
    "Model",
    "Path",
    "Problem",
    "Runs",
    "Samples",
    "SavedModel",
    "Trace",
    "Trajectory",
]
WIDTH = 100


def modules():
    # The page is the same whether or not PyTorch is installed.
    with mock.patch.dict(sys.modules, torch=mock.Mock()):
        return cycloid, cycloid.models, cycloid.sklearn, importlib.import_module("cycloid.torch")


def is_ours(item):
    return getattr(item, "__module__", "").startswith("cycloid")


def public_items(module):
    """Functions first, then classes, each by name."""
    names = getattr(module, "__all__", [name for name in vars(module) if name[0].isupper()])
    items = {name: getattr(module, name) for name in sorted(names)}
    return {name: item for kind in (inspect.isfunction, inspect.isclass) for name, item in items.items() if kind(item)}


def escaped(text):
    """Outside code spans, the asterisk of f* and the like must not start an emphasis."""
    return re.sub(r"(`[^`]*`)|([*<])", lambda found: found[1] or f"\\{found[2]}", text)


def entries(section):
    """A section such as Parameters as a list: each name is followed by its indented description."""
    for name, text in re.findall(r"^(\S.*)\n?((?:[ ].*\n?)*)", section, re.MULTILINE):
        if text:
            names = ", ".join(f"`{one}`" for one in name.split(", "))
            yield f"- {names}: {escaped(' '.join(text.split()))}"
        else:
            yield escaped(name)


def described(item):
    """Its own docstring: an inherited one may be another library's, and change with that library's version."""
    text, *sections = HEADING.split(inspect.cleandoc(item.__doc__ or ""))
    yield escaped(text.strip())
    for heading, section in zip(sections[::2], sections[1::2], strict=True):
        yield f"**{heading}**\n\n" + "\n".join(entries(section))


def call(name, function):
    """The signature without its annotations, whose spelling depends on the versions of Python and NumPy."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls") and not parameter.name.startswith("_")
    ]
    line = f"{name}{inspect.Signature(parameters)}"
    return "```text\n" + textwrap.fill(line, WIDTH, subsequent_indent="    ", break_on_hyphens=False) + "\n```"


def members(owner, public):
    """The documented methods and properties of a class, but for those that a public base class shows."""
    shown = {base for parent in owner.__mro__[1:] if parent in public for base in parent.__mro__}
    found = {}
    for base in reversed([base for base in owner.__mro__ if is_ours(base) and base not in shown]):
        for name, member in vars(base).items():
            member = getattr(member, "__func__", member)
            is_callable = inspect.isfunction(member) and is_ours(member)
            if not name.startswith("_") and (is_callable or isinstance(member, PROPERTIES)) and member.__doc__:
                found[name] = member
    return sorted(found.items())


def title(module, name, item):
    """The word "class" keeps apart the anchors of `path` and `Path`."""
    return f"{'class ' if inspect.isclass(item) else ''}{module.__name__}.{name}"


def link(item, public):
    return f"[{item.__name__}](#{public[item].lower().replace('.', '').replace(' ', '-')})"


def entry(name, item, public):
    yield f"### {public[item]}"
    if inspect.isfunction(item):
        yield call(name, item)
        yield from described(item)
        return
    if name not in RETURNED and is_ours(item.__init__):
        yield call(name, item.__init__)
    yield from described(item)
    if parent := next((base for base in item.__mro__[1:] if base in public), None):
        yield f"It also has the members of {link(parent, public)}."
    for key, member in members(item, public):
        yield f"#### {name}.{key}"
        if not isinstance(member, PROPERTIES):
            yield call(key, member)
        yield from described(member)


def page():
    contents = {module: public_items(module) for module in modules()}
    public = {item: title(module, name, item) for module, items in contents.items() for name, item in items.items()}
    blocks = [HEAD]
    for module, items in contents.items():
        blocks += [
            f"## {module.__name__}",
            *described(module),
            ", ".join(link(item, public) for item in items.values()),
        ]
        for name, item in items.items():
            blocks += entry(name, item, public)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    if "--check" not in sys.argv[1:]:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/reference.md is out of date; run scripts/reference.py")
