import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ("rooms", "latent", "synthesis", "roomwise")


def test_a_wheel_holds_every_file_and_works_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)

    def files(root):
        return {path.relative_to(root) for package in PACKAGES for path in (root / package).rglob("*.*")}

    wanted = files(source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", site, source], check=True)
    assert files(site) == wanted

    def output(*words):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *words], cwd=tmp_path, env=environment, text=True)

    assert output("-c", "import rooms; print(rooms.__file__)").startswith(str(site))
    assert "rooms: 9" in output(site / "bin/roomwise", "map")
