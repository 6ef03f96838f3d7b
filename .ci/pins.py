"""Prints each dependency in pyproject.toml pinned to its lower bound, those of the users' extras too."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
for requirement in map(Requirement, project["dependencies"] + extras):
    (lowest,) = [bound.version for bound in requirement.specifier if bound.operator == ">="]
    if requirement.name != "torch":  # another release of it is a download of gigabytes
        print(f"{requirement.name}[{','.join(requirement.extras)}]=={lowest}".replace("[]", ""))
