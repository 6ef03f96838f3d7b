"""format-1/ was written by release 0.1.0. Later releases must open it as it is, so it is never made again."""

import shutil
from pathlib import Path

import pytest

import roomwise
from synthesis.certificates.protocol import fingerprint


@pytest.fixture
def old(tmp_path):
    return roomwise.Run(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old"))


def test_its_certificate_is_still_about_its_controller_and_world(old):
    certified, controller = old.outcome.certified, roomwise.load(old)
    assert old.manifest.format == 1 and old.stale() == []
    assert certified.controller == fingerprint(controller.plan, controller.policies)
    assert certified.world == old.world().fingerprint()


def test_its_controller_still_earns_its_bound(old):
    before = old.outcome.certified.probability
    assert roomwise.certify(old, episodes=500, workers=1, progress=False).measured.probability >= before > 0.5


@pytest.mark.parametrize(
    "words",
    [
        ["show"],
        ["report"],
        ["verify", "--workers", 1],
        ["export", "--format", "prism", "--out", "model.prism"],
        ["run", "--resume", "--steps", 31_000, "--workers", 1, "--out"],
    ],
    ids=lambda words: words[0],
)
def test_each_command_takes_it(cli, old, words, monkeypatch):
    monkeypatch.chdir(old.path.parent)
    assert cli(*words, old.path).status == 0
