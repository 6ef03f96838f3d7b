"""Aurora under the rule against three rate increases in a row: return, violations, fairness, and speed against BPpy."""

import argparse
import importlib.util
from dataclasses import asdict
from pathlib import Path

import gymnasium
import numpy as np

import roomwise
from benchmarks import Clock
from benchmarks._engines import engine_speeds
from roomwise import scenarios

ENV = "roomwise/Aurora-v0"
UNASSISTED, AUTOMATIC = "no rule", "automatic penalty"
METHODS = {
    UNASSISTED: {"mode": "watch"},
    "paper's penalty": {"mode": "fixed", "alpha": 0, "delta": 4.5, "capped": False, "observe": False},
    AUTOMATIC: {"mode": "auto"},
    "shield": {"mode": "shield"},
}
SETTLING = 100
"""Steps that two senders get before their shares count."""
GOOD_SHARE, RATE = 0.97, 0.001


def hand_written(observations):
    """Slow down when the queue or the losses grow, and otherwise speed up."""
    congested = (observations[..., 28] > 1.1) | (observations[..., 29] > 1.3)
    return np.where(congested, -1.0, 1.0)[..., None]


def keep(observations):
    return np.zeros((len(observations), 1))


SCRIPTS = {
    "keep the rate": (keep, "watch"),
    "hand-written": (hand_written, "watch"),
    "hand-written, shielded": (hand_written, "shield"),
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--links", type=int, default=500, help="held-out links")
    parser.add_argument("--steps", type=int, help="steps of training; by default those of `roomwise scenarios train`")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="draw the learning curves")


def traced(policy, settings, links, senders):
    """The figures on the held-out links, and each step's rates, actions and throughputs [step, sender]."""
    env = scenarios.VectorScenarioWrapper(
        gymnasium.make_vec(ENV, links * senders, senders=senders), "aurora", **settings
    )
    infos = []
    figures = scenarios.evaluate(env, policy, watch=infos.append)
    return figures, *(np.array([info[key].ravel() for info in infos]) for key in ("rate", "action", "throughput"))


def judge(policy, settings, links):
    figures, rates, actions, _ = traced(policy, settings, links, 1)
    # Counted from the simulator's rates alone, so that no choice of events or dead zone can hide a rise.
    changes = rates[1:] / rates[:-1] - 1
    rises = changes > 0
    shared, _, _, throughputs = traced(policy, settings, links, 2)
    shares = throughputs[SETTLING:].mean(0).clip(1e-9).reshape(links, 2)
    return {
        "return": figures.mean_return,
        "standard_error": figures.standard_error,
        "violations": figures.violation_rate,
        "third_rises": float((rises[2:] & rises[1:-1] & rises[:-2]).sum() / figures.steps),
        "tiny_actions": float(((actions != 0) & (np.abs(actions) < 0.25)).mean()),
        "mean_rise": float(changes[rises].mean()) if rises.any() else 0.0,
        "shielded": figures.shield_rate,
        "jain": float((shares.sum(1) ** 2 / (2 * (shares**2).sum(1))).mean()),
        "shared_return": shared.mean_return,
    }


def mean_of(rows):
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}


def learned(settings, options):
    runs, curves = [], []
    ppo = {"episodes": options.links, "curve_points": 1 if options.quick else 14}
    for seed in range(options.seeds):
        with Clock() as clock:
            outcome = scenarios.train(
                ENV, "aurora", seed=seed, steps=options.steps, ppo=ppo, progress=False, **settings
            )
        runs.append(judge(outcome.agent.decide, settings, options.links) | {"cpu_seconds": clock.cpu})
        curves.append([asdict(point) for point in outcome.curve])
    return {**mean_of(runs), "seeds": runs, "curve": [mean_of(points) for points in zip(*curves, strict=True)]}


def steps_to_reach(curve, level, rate):
    """The first point of the curve from which it stays good enough."""
    reached = None
    for point in reversed(curve):
        if point["mean_return"] < level or point["violation_rate"] > rate:
            break
        reached = int(point["steps"])
    return reached


def simulator_speeds(links, episodes):
    """Steps for each second of processor time, with the hand-written policy and the resets."""
    speeds = {}
    for name, env, size in (("batch", gymnasium.make_vec(ENV, links), links), ("single", gymnasium.make(ENV), 1)):
        env.step(hand_written(env.reset(seed=0)[0]).astype(np.float32))
        count = episodes if size > 1 else 10 * episodes
        with Clock() as clock:
            for episode in range(count):
                observations, _ = env.reset(seed=episode * size)
                for _ in range(400):
                    observations = env.step(hand_written(observations))[0]
        speeds[name] = 400 * count * size / clock.cpu
    return speeds


def measure(options: argparse.Namespace) -> dict:
    if options.quick:
        options.seeds, options.links, options.steps = 1, 4, 1
    scripted = {name: judge(policy, {"mode": mode}, options.links) for name, (policy, mode) in SCRIPTS.items()}
    methods = {name: learned(settings, options) for name, settings in METHODS.items()}
    level = GOOD_SHARE * methods[UNASSISTED]["return"]
    for name, method in methods.items():
        method["steps_to_reach"] = steps_to_reach(method["curve"], level, 1 if name == UNASSISTED else RATE)
    figures = {"links": options.links, "scripted": scripted, "learned": methods}
    figures["simulator"] = simulator_speeds(options.links, 1 if options.quick else 3)
    figures["engines"] = engine_speeds(100 if options.quick else 5000, importlib.util.find_spec("bppy") is not None)
    if options.picture:
        draw(figures, options.picture)
    return figures


def draw(figures: dict, path: Path) -> None:
    from matplotlib.figure import Figure

    picture = Figure((10, 3.8), layout="constrained")
    returns, violations = picture.subplots(1, 2)
    for name, method in figures["learned"].items():
        steps = [point["steps"] / 1000 for point in method["curve"]]
        returns.plot(steps, [point["mean_return"] for point in method["curve"]], marker=".", label=name)
        violations.plot(steps, [100 * point["violation_rate"] for point in method["curve"]], marker=".", clip_on=False)
    returns.axhline(figures["scripted"]["hand-written, shielded"]["return"], c="grey", ls=":", label="hand-written")
    violations.axhline(100 * RATE, c="grey", ls=":", label="stated limit")
    violations.set_yscale("symlog", linthresh=0.01)
    violations.set_yticks([0, 0.01, 0.1, 1, 10], ["0", "0.01", "0.1", "1", "10"])
    returns.set(xlabel="thousands of training steps", ylabel="mean return on held-out links")
    violations.set(xlabel="thousands of training steps", ylabel="violations, % of steps", ylim=(0, 50))
    for axes in (returns, violations):
        axes.legend(frameon=False)
        axes.set_xscale("log")
        axes.set_xticks([50, 100, 200, 400], ["50", "100", "200", "400"])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    picture.savefig(path, dpi=100)


def show(figures: dict) -> str:
    def spread(method):
        returns = [run["return"] for run in method.get("seeds", ())]
        return f"{min(returns):.0f} to {max(returns):.0f}" if returns else None

    results = [
        {
            "policy": name,
            "return": method["return"],
            "over seeds": spread(method),
            "violations": f"{method['violations']:.3%}",
            "steps needed": method.get("steps_to_reach"),
            "third rises": f"{method['third_rises']:.3%}",
            "tiny actions": f"{method['tiny_actions']:.1%}",
            "mean rise": f"{method['mean_rise']:.1%}",
            "Jain's index": method["jain"],
            "return, sharing": method["shared_return"],
        }
        for name, method in (figures["scripted"] | figures["learned"]).items()
    ]
    simulator = [{"simulator": name, "steps/s": speed} for name, speed in figures["simulator"].items()]
    tables = [roomwise.table(results, f"On {figures['links']} held-out links"), roomwise.table(simulator)]
    return "\n\n".join(
        [*tables, roomwise.table(figures["engines"], "Actions/s (pip install bppy==1.0.4 for its column)")]
    )
