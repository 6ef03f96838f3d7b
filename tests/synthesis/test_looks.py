"""An attempt with a target stops early, and its bound still holds."""

import numpy as np
import pytest
from scipy.stats import binom

from rooms.errors import InputError
from synthesis.certificates.looks import look_sizes
from synthesis.intervals import lower_bound
from synthesis.settings import CertificateSettings
from tests.synthesis.test_certificate import ONE, PLAN, QUICK, RISKY, certify


def attempt(**settings):
    given = QUICK.model_copy(update={"certificate": CertificateSettings(**settings)})
    return certify(RISKY, ONE, PLAN, given, seed=0, attempt=1)


def chance_of_passing(truth, target, sizes, share):
    """Exactly, by following the distribution of the failures among those that have not passed yet."""
    waiting, done, passed = np.ones(1), 0, 0.0
    for size in sizes:
        waiting = np.convolve(waiting, binom.pmf(np.arange(size - done + 1), size - done, 1 - truth))
        passes = lower_bound(size - np.arange(size + 1), size, share) >= target
        passed, waiting, done = passed + waiting[passes].sum(), waiting * ~passes, size
    return passed


@pytest.mark.parametrize("target", [0.5, 0.9, 0.99])
def test_a_controller_at_the_target_passes_within_the_error_and_a_better_one_mostly_does(target):
    sizes = look_sizes(CertificateSettings(target=target, episodes=5000), 0.01)
    assert chance_of_passing(target, target, sizes, 0.01 / len(sizes)) <= 0.01
    assert chance_of_passing(target, target, sizes, 0.01) > 0.01, "without the split it would be unsound"
    assert chance_of_passing(1 - 0.3 * (1 - target), target, sizes, 0.01 / len(sizes)) > 0.95


def test_sizes_follow_from_the_settings():
    assert look_sizes(CertificateSettings(), 0.0025) == (10_000,)
    assert look_sizes(CertificateSettings(target=0.95, looks=1), 0.0025) == (10_000,)
    first, *_, last = look_sizes(CertificateSettings(target=0.95), 0.0025)
    assert (first, last) == (1000, 10_000)
    first = look_sizes(CertificateSettings(target=0.99999), 0.0025)[0]
    assert 0.99999**first <= 0.0025 / 8 < 0.99999 ** (first - 1)
    with pytest.raises(InputError, match="more than the limit"):
        look_sizes(CertificateSettings(target=1 - 1e-12), 0.0025)


def test_an_easy_target_takes_one_look_and_pays_for_all():
    certificate, measured = attempt(target=0.5)
    assert measured.episodes == certificate.looks[0] == 1000
    assert certificate.probability == pytest.approx(lower_bound(measured.successes, 1000, 0.005 / 2 / 8))


def test_a_later_look_counts_a_whole_prefix_of_the_same_episodes():
    certificate, measured = attempt(target=0.695)
    assert certificate.meets(0.695) and measured.episodes in certificate.looks[1:-1]
    assert measured.successes == attempt(episodes=measured.episodes)[1].successes


def test_a_hopeless_target_is_given_up_after_the_usual_episodes():
    certificate, measured = attempt(target=0.99, episodes=1000)
    assert 1000 <= measured.episodes < certificate.looks[-1] and not certificate.meets(0.99)
