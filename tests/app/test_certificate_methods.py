"""A new certificate method is one class and one line in the registry."""

import math

import pytest

import roomwise
from synthesis.certificates.protocol import CertificateMethod, Certification
from synthesis.certificates.registry import METHODS


class HoeffdingMethod(CertificateMethod):
    explanation = "By hoeffding: the measured frequencies, widened by a square root."
    runs_episodes = True

    def certify(self, attempt):
        measured = attempt.measure(attempt.settings.certificate.episodes)
        margin = math.sqrt(-math.log(attempt.budget.per_bound(attempt.world)) / (2 * measured.episodes))
        bounds = {
            "probability": max(measured.probability - margin, 0),
            "collision": min(measured.collisions / measured.episodes + margin, 1),
        }
        certificate = attempt.certificate("hoeffding", ("Episodes are independent.",), attempt.budget.delta, **bounds)
        return Certification(certificate, measured, attempt.store)


def test_a_registered_method_certifies_and_is_shown(monkeypatch, tiny):
    world = roomwise.GridWorld(roomwise.parse_layout("#######\n#I...G#\n#######\n"))
    options = {"config": tiny, "workers": 1, "progress": False, "method": "hoeffding", "episodes": 200}
    policies = roomwise.baseline(world, "shortest")
    with pytest.raises(roomwise.InputError, match="'auto', 'rollouts' or 'compositional'"):
        roomwise.synthesize(world, policies, **options)

    monkeypatch.setitem(METHODS, "hoeffding", f"{__name__}:HoeffdingMethod")
    result = roomwise.synthesize(world, policies, **options)
    # Every episode succeeds. The first attempt has half of 0.01, and each of its two bounds half of that.
    assert result.certified.probability == pytest.approx(1 - math.sqrt(math.log(400) / 400))
    assert "by the hoeffding method, from 200 fresh episodes" in str(result)


def test_a_registered_method_reaches_the_command_line_and_the_report(monkeypatch, cli, run_copy):
    monkeypatch.setitem(METHODS, "hoeffding", f"{__name__}:HoeffdingMethod")
    ended = cli("certify", run_copy, "--method", "hoeffding", "--workers", 1, "--json")
    assert (ended.json["certified"]["method"], ended.json["certified"]["attempt"]) == ("hoeffding", 2)
    assert "By <b>hoeffding</b>: the measured" in (run_copy / "report.html").read_text("utf-8")
