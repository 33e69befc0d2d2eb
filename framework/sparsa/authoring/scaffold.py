"""Write a new plugin package, from the framework's template and the problem's."""

import importlib.util
import keyword
import re
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sparsa.core.resolution import get_flowchart_for_role
from sparsa_registry import Catalogue, Flowchart

DISTRIBUTION_PATTERN = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")


def write_plugin(output_directory: Path, kind: str | None, catalogue: Catalogue) -> list[Path]:
    """Write a plugin for the flowchart `kind`, and return the paths of its files.

    The name of `output_directory` is the distribution's name. Without the prefix `sparsa-`, it is
    also the name of the first component.
    """
    templates = {f.name: f.template for f in catalogue.every(Flowchart) if f.template}
    kind = kind or get_flowchart_for_role("default", catalogue).name
    if kind not in templates:
        raise ValueError(f"There is no template for {kind!r}. Choose from: {', '.join(templates)}.")
    package = output_directory.name.replace("-", "_")
    name = package.removeprefix("sparsa_")
    if not DISTRIBUTION_PATTERN.fullmatch(output_directory.name) or keyword.iskeyword(package):
        raise ValueError(
            f"{output_directory.name!r} cannot name a package. "
            "Use lower-case letters, digits and hyphens, as in sparsa-mine."
        )
    if output_directory.exists():
        raise ValueError(f"{output_directory} exists already. Choose another name.")
    if importlib.util.find_spec(package) or any(c.name == name for c in catalogue):
        raise ValueError(f"The name {name} is taken by something installed. Choose another.")

    loaders = (
        PackageLoader(*templates[kind].split(":")),
        PackageLoader("sparsa.authoring", "template"),
    )
    environment = Environment(
        loader=ChoiceLoader(loaders), undefined=StrictUndefined, keep_trailing_newline=True
    )
    written_paths = []
    for source in environment.list_templates(["jinja"]):
        text = environment.get_template(source).render(
            distribution=output_directory.name, package=package, name=name
        )
        path = output_directory / source.removesuffix(".jinja").replace("PACKAGE", package)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        written_paths.append(path)
    return written_paths
