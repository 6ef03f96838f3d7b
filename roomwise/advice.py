"""What to tell a user whose training never saw a crossing succeed."""

from latent.policies import Trained
from rooms.errors import NothingLearned
from roomwise.job import Job

_BY_FAILURE = {
    "timeout": "Most ran out of time. Allow more, with --room-steps and with the environment's own time limit.",
    "bad": 'Most ended in a bad state. With outcome = "reward", so does a success whose last step pays nothing.',
}


def require_success(job: Job, trained: Trained) -> Trained:
    """`trained`, or `NothingLearned` if there is no success to build on. Users' own policies are always measured."""
    training, curves = job.config.training, trained.curves
    if not training.early_stop or job.config.policies or not curves or any(point["success"] for point in curves):
        return trained
    failures = {point.get("failure") for point in curves}
    tips = [
        "Check that the exit can be reached, and that the environment then sets info['exit'].",
        *(tip for failure, tip in _BY_FAILURE.items() if failure in failures),
        "Give the environment a reward that leads toward the exit, such as the distance gained, and set reward_scale "
        "in the map so that an episode's rewards add up to about 1.",
        "Cut the task into rooms with nearer exits, or give a policy of your own under [policies].",
        f"Search for longer, with --resume --steps {4 * training.steps}.",
    ]
    head = f"No crossing succeeded in {trained.steps:,} steps of training, so there is nothing to certify. What to try:"
    raise NothingLearned("\n".join([head, *(f"  - {tip}" for tip in tips)]))
