import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import roomwise
from synthesis.certificates.protocol import fresh_seeds

HALL = "#########\n#I  X  G#\n#########\n"


@pytest.fixture
def hall(tmp_path):
    (tmp_path / "hall.txt").write_text(HALL)
    return tmp_path / "hall.txt"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (HALL.replace("I ", "I?"), [], "bad.txt, line 2, column 3: unknown symbol '?'"),
        (HALL.replace("I", " "), [], "bad.txt: the map has no start"),
        (HALL.replace("G", " "), [], "goal"),
        (HALL.replace("X", "#"), [], "bad.txt: no way through the map's rooms meets the goal"),
        ("", [], "bad.txt: the map is empty"),
        (b"\x89PNG\x00\xff", [], "bad.txt, line 1: the file is binary"),
        (None, [], "bad.txt: no such file"),
        (HALL, ["--spec", "G goal"], "co-safe"),
        (HALL, ["--spec", "F kitchen"], "kitchen"),
        (HALL, ["--lives", "0"], "--lives should be greater than or equal to 1"),
        (HALL, ["--target", "95"], "--target should be less than 1"),
        (HALL, ["--target", "0.9999999999"], "episodes"),
        (HALL, ["--start", "0,0"], "is on a wall"),
        (HALL, ["--start", "1"], "ROW,COL"),
        (HALL, ["--set", "slip"], "TABLE.KEY=VALUE"),
        (HALL, ["--workers", "0"], "--workers must be from 1"),
        (HALL, ["--device", "cuda:99", "--workers", "1"], "CUDA devices"),
        (HALL, ["--method", "compositional"], "carry over"),
        (HALL, ["--config", "absent.toml"], "absent.toml: cannot read the file"),
        (HALL, ["--scenarios", "absent.py"], "absent.py"),
        (HALL, ["--set", "latent.name=way"], "did you mean 'wae'?"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(cli, tmp_path, content, options, message):
    if content is not None:
        (tmp_path / "bad.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    ended = cli("run", tmp_path / "bad.txt", "--out", tmp_path / "out", "--json", *options)
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err and "Traceback" not in ended.err
    assert not (tmp_path / "out").exists()


def test_json_is_the_result_file_and_a_seed_repeats(cli, tiny, tiny_run, tmp_path):
    ended = cli("run", "--config", tiny, "--out", tmp_path / "out", "--workers", 1, "--json")
    assert ended.status == 0 and "train" in ended.err
    result = ended.json
    assert result == json.loads((tmp_path / "out/result.json").read_text())
    assert result["predicted"].keys() >= {"probability", "value", "optimum"}
    assert result["measured"].keys() >= {"probability", "value", "episodes", "timeouts"}
    assert result["certified"].keys() >= {"probability", "collision", "confidence", "method"}
    assert result["pac"].keys() >= {"transition_loss", "value_gap", "vacuous"}
    assert result["training"]["steps"] >= 3000 and result["training"]["seconds"] > 0
    assert result | {"training": None} == roomwise.Run(tiny_run).result | {"training": None}
    assert (tmp_path / "out/report.html").exists() and not (tmp_path / "out/checkpoint.safetensors").exists()


def test_train_needs_no_goal_and_its_policies_serve_another_map(cli, tiny, hall, tmp_path):
    (tmp_path / "yard.txt").write_text(HALL.replace("G", " "))
    trained = cli(
        "train",
        tmp_path / "yard.txt",
        "--config",
        tiny,
        "--lives",
        2,
        "--out",
        tmp_path / "a",
        "--workers",
        1,
        "--json",
    )
    assert trained.status == 0 and trained.json["training"]["steps"] >= 3000
    ended = cli("synthesize", hall, "--policies", tmp_path / "a", "--out", tmp_path / "b", "--workers", 1)
    assert ended.status == 0
    assert all(word in ended.out for word in ("predicted", "measured", "certified", "r0>r1", "Weakest room"))
    run = roomwise.Run(tmp_path / "b")
    assert run.config.world["lives"] == 2
    assert run.outcome.training.steps == 0 and run.outcome.training.inherited_steps >= 3000
    assert run.trained().policies.fingerprint() == roomwise.load_policies(tmp_path / "a").fingerprint()


def test_the_stored_command_repeats_the_run(cli, tiny_run, hall, tmp_path):
    options = {"start": (1, 2), "spec": "F goal", "world": {"slip": 0.25}, "seed": 3}
    first = roomwise.synthesize(hall, tiny_run, tmp_path / "a", workers=1, progress=False, **options)
    program, *words = shlex.split(shlex.join(roomwise.Run(tmp_path / "a").command))
    assert program == "roomwise"
    shutil.rmtree(tmp_path / "a")
    assert cli(*words, "--workers", 1, "--json").json == first.to_dict()


def test_a_map_s_own_settings_stay_behind(tiny_run, hall, tmp_path):
    first = roomwise.synthesize(
        hall, tiny_run, start=(1, 2), deadline=9, target=0.5, lives=2, workers=1, progress=False
    )
    config = roomwise.synthesize(hall, first, workers=1, progress=False).job.config
    assert config.world["lives"] == 2
    with pytest.raises(roomwise.InputError, match="give the MAP to plan on; the policies were made on hall.txt"):
        roomwise.synthesize(None, first)
    assert (config.world.get("start"), config.goal.deadline, config.certificate.target) == (None, None, None)


def test_policies_for_other_observations_are_refused(cli, tiny_run, tmp_path):
    ended = cli(
        "synthesize", "--policies", tiny_run, "--set", "world.view=bitmap", "--out", tmp_path / "b", "--workers", 1
    )
    assert ended.status == 2 and "was made for observations" in ended.err
    assert not (tmp_path / "b").exists()


def test_a_sure_thing_gets_the_exact_bound_of_its_episodes(hall, tiny):
    world = roomwise.world(hall)
    result = roomwise.synthesize(world, roomwise.baseline(world, "shortest"), config=tiny, workers=1, progress=False)
    assert result.measured.probability == 1
    # With no failure in n episodes the bound is delta ** (1 / n). The first attempt has half of 0.01, for two bounds.
    assert result.certified.probability == pytest.approx(0.0025 ** (1 / 100))
    assert "at least 0.9418" in str(result) and "at most 0.0582" in str(result)


def test_certify_uses_fresh_episodes_and_a_smaller_budget_each_time(cli, run_copy):
    first, second = (cli("certify", run_copy, "--episodes", 150, "--workers", 1, "--json").json for _ in range(2))
    assert [found["certified"]["attempt"] for found in (first, second)] == [2, 3]
    assert second["certified"]["delta"] == pytest.approx(0.01 / 12)
    assert second["measured"]["episodes"] == 150 and second["measured"]["examples"] != first["measured"]["examples"]
    assert second["certified"]["controller"] == first["certified"]["controller"]
    assert second == roomwise.Run(run_copy).result


def test_verify_labels_learned_and_refitted_values(cli, run_copy):
    ended = cli("verify", run_copy, "--workers", 1)
    assert ended.status == 0
    assert all(word in ended.out for word in ("refitted", "learned", "measured", "random code", "action alone"))
    assert cli("verify", run_copy, "--workers", 1, "--json").json["rooms"][0]["refitted"].keys() == {
        "probability",
        "value",
    }


def test_map_gives_the_counts_and_a_picture(cli, hall, tmp_path):
    facts = cli("map", hall, "--json", "--picture", tmp_path / "hall.png").json
    assert [facts[key] for key in ("rooms", "doors", "width", "height", "free_cells")] == [2, 1, 9, 3, 7]
    assert (tmp_path / "hall.png").read_bytes().startswith(b"\x89PNG")
    assert "#I  +" in cli("map", hall).out


def test_export_writes_each_format_and_replaces_nothing_unasked(cli, tiny_run, tmp_path):
    leg = roomwise.Run(tiny_run).outcome.predicted.route[0].leg
    wanted = {
        "mdp": ["--format", "prism"],
        "dtmc": ["--format", "prism", "--planned"],
        "@type: dtmc": ["--format", "drn", "--entrance", leg.entrance, "--exit", leg.target],
        '"rules"': ["--format", "plan"],
    }
    for word, options in wanted.items():
        assert cli("export", tiny_run, *options, "--out", tmp_path / "file", "--force").status == 0
        assert word in (tmp_path / "file").read_text().lower()
    assert "--force" in cli("export", tiny_run, "--format", "drn", "--out", tmp_path / "file").err
    assert cli("export", tiny_run, "--format", "drn", "--out", tiny_run / "plan.json", "--force").status == 2


def test_bench_compares_with_the_baselines(cli, tiny_run, tiny, hall):
    (row,) = cli("bench", hall, "--policies", tiny_run, "--config", tiny, "--lives", 2, "--workers", 1, "--json").json[
        "rows"
    ]
    assert (row["map"], row["lives"], row["shortest"], row["dodger"]) == ("hall", 2, 1.0, 1.0)
    assert row["certified"] <= row["measured"]


def test_a_loaded_controller_does_what_was_measured(tiny_run):
    run = roomwise.Run(tiny_run)
    controller, world, measured = roomwise.load(tiny_run), run.world(), run.outcome.measured
    seeds = fresh_seeds(world, controller.policies, controller.plan, seed=0, attempt=1)(0, measured.episodes)
    simulator = world.simulator(len(seeds))
    controller.reset(simulator.reset(np.arange(len(seeds)), seeds))
    while controller.running.any():
        step = simulator.step(controller.act(simulator.observe(controller.targets)), controller.targets)
        controller.advance(step.exit, step.failed)
    assert controller.succeeded.sum() == measured.successes


def test_what_native_code_prints_stays_out_of_stdout(cli, tmp_path):
    (tmp_path / "loud.py").write_text(
        "import os, roomwise\nos.write(1, b'native noise')\nprint('python noise')\nmake = roomwise.world"
    )
    ended = cli("map", "--world", f"{tmp_path}/loud.py:make", "--json")
    assert ended.json["rooms"] == 9
    assert "native noise" in ended.err and "python noise" in ended.err


def test_every_command_and_option_is_documented():
    import typer

    from roomwise.cli import build

    page = "".join(path.read_text() for path in Path(__file__).parents[2].glob("docs/*.md"))
    commands = typer.main.get_command(build()).commands
    words = {f"roomwise {name}" for name in commands}
    words |= {found.opts[0] for command in commands.values() for found in command.params if found.opts[0][0] == "-"}
    assert sorted(word for word in words if word not in page) == []
