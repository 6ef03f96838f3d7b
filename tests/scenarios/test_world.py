import pickle
from dataclasses import replace

import cloudpickle
import numpy as np
import pytest

import roomwise
from rooms import protocol
from rooms.checker import check_world
from rooms.protocol import ALLOWED, MOVES, NONE, world_actions
from roomwise.scenarios import (
    Program,
    RuledWorld,
    ScenarioError,
    ScenarioSettings,
    Sensor,
    compile_rules,
    read_program,
    scenario,
    sync,
)
from roomwise.scenarios.runtime.world import SIGNALS

RIGHT, DOWN, LEFT, UP = range(4)
CORRIDOR = "##########\n#I  X   G#\n##########\n"


@pytest.fixture
def corridor(tmp_path):
    (tmp_path / "corridor.txt").write_text(CORRIDOR)
    return tmp_path / "corridor.txt"


def ruled(world, rules, **settings):
    return RuledWorld(world, read_program(rules) if isinstance(rules, str) else rules, ScenarioSettings(**settings))


def walk(world, moves):
    """The steps of one episode that always aims for the first target."""
    simulator = world.simulator(1)
    entrance, steps = simulator.reset(np.arange(1), np.arange(1))[0], []
    for move in moves:
        steps.append(simulator.step(np.array([move]), np.array([world.graph.targets(entrance)[-1]])))
        entrance = entrance if steps[-1].exit[0] == NONE else steps[-1].exit[0]
    return steps


def test_rule_state_carries_across_a_door(corridor):
    bare, moves = roomwise.world(corridor), [RIGHT, RIGHT, RIGHT, LEFT, UP, DOWN]
    both = Program([*read_program("no-u-turn").scenarios, *read_program("doorway").scenarios])
    steps = walk(ruled(bare, both, mode="fixed", delta=0.25), moves)
    assert steps[2].exit[0] != NONE
    assert [step.broken[0] for step in steps] == [0, 0, 0, 0b11, 0, 0b01]
    charged = [plain.reward[0] - step.reward[0] for plain, step in zip(walk(bare, moves), steps, strict=True)]
    assert charged == pytest.approx([0, 0, 0, 0.5, 0, 0.25])


def test_the_mask_is_in_the_policys_frame_and_the_automaton_agrees():
    world, random = ruled(roomwise.world("rooms-9"), "no-u-turn", mode="shield"), np.random.default_rng(0)
    simulator, table, slots = world.simulator(32), world.automaton(), np.arange(32)
    targets = np.array([random.choice(world.graph.targets(start)) for start in simulator.reset(slots, slots)])
    last, state = np.full(32, -10), np.full(32, table.start)
    for _ in range(12):
        seen, running = simulator.observe(targets), targets != NONE
        assert (seen[ALLOWED] == (abs(seen[MOVES] - last[:, None]) != 2))[running].all()
        turned = state[:, None], seen[MOVES]
        assert (seen["rules"] == np.c_[table.blocked[turned], table.requested[turned], table.memory[state]])[
            running
        ].all()
        last = world_actions(seen, (random.random((32, 4)) * seen[ALLOWED]).argmax(1))
        step, state = simulator.step(last, targets), table.after[state, last]
        assert not step.broken.any()
        targets[step.failed | (step.exit != NONE)] = NONE
    assert running.sum() > 8


def wary():
    while True:
        yield sync(wait="Forward is right")
        yield sync(wait=["right", "down", "left", "up"], block="left")


WARY = Program([scenario(wary)], [Sensor("Forward is right", lambda seen: seen[MOVES][:, 0] == RIGHT)])


@pytest.mark.parametrize("tables", [True, False])
def test_looking_at_another_target_leaves_the_rules_as_they_were(tmp_path, tables):
    (tmp_path / "map.txt").write_text("#######\n#a I G#\n#######\n")
    bare = roomwise.world(tmp_path / "map.txt")
    rules = compile_rules(WARY, ruled(bare, WARY).rules.actions, SIGNALS, tables=tables)
    simulator = ruled(bare, rules, mode="shield").simulator(1)
    simulator.reset(np.arange(1), np.arange(1))
    east, west = (np.flatnonzero([label in exit.labels for exit in bare.graph.exits]) for label in ("goal", "a"))
    assert [simulator.observe(target)[ALLOWED].sum() for target in (east, west, east, east)] == [3, 4, 3, 3]
    assert simulator.step(np.array([LEFT]), west).broken[0] == 0
    assert simulator.step(np.array([LEFT]), east).broken[0] == 1


def test_the_wrapper_keeps_the_protocol_and_just_the_abilities_that_stay_true(corridor):
    bare = roomwise.world(corridor, world={"independent": True})
    world = pickle.loads(cloudpickle.dumps(ruled(bare, WARY)))
    assert check_world(world).breaches == []
    assert bare.dependence() is None and "scenarios" in world.dependence()
    for ability in (protocol.Mapped, protocol.Practising, protocol.Scripted, protocol.Timed, protocol.Costly):
        assert isinstance(world, ability) == isinstance(bare, ability)
    for ability in (protocol.Enterable, protocol.Advising, protocol.Sketching, protocol.Filming):
        assert isinstance(world.simulator(1), ability) == isinstance(bare.simulator(1), ability)
    assert {other.rule_names for other in world.practice(0)} == {("wary",)}


def test_the_fingerprint_covers_the_rules_and_the_shield_but_not_the_penalty(corridor):
    bare = roomwise.world(corridor)
    worlds = [bare, ruled(bare, "no-u-turn"), ruled(bare, "doorway"), ruled(bare, "no-u-turn", mode="shield")]
    assert len({world.fingerprint() for world in worlds}) == 4
    assert ruled(bare, "no-u-turn", mode="fixed", delta=3).fingerprint() == worlds[1].fingerprint()


def test_rules_for_other_actions_are_refused(corridor):
    with pytest.raises(ScenarioError, match="be this world's: right, down, left, up"):
        ruled(roomwise.world(corridor), replace(WARY, actions=["north"]))


@pytest.mark.parametrize(("limit", "kept"), [(6, False), (7, True)])
def test_the_certificate_counts_only_episodes_that_keep_the_rules(corridor, tiny, limit, kept):
    """The corridor takes seven moves to the right, of which the one out of its door is forced."""

    @scenario
    def brief():
        for _ in range(limit):
            yield sync(wait="right")
        yield sync(block="right")

    world = ruled(roomwise.world(corridor), Program([brief]), mode="watch")
    result = roomwise.synthesize(
        world, policies=roomwise.baseline(world, "shortest"), config=tiny, target=0.5, workers=1, progress=False
    )
    assert result.measured.probability == 1 and result.met == kept
    assert (result.certified.compliant > 0.9) == kept and (result.certified.compliant == 0) != kept


def test_a_run_under_a_shield_from_the_command_line(cli, corridor, tiny, tmp_path):
    rules = tmp_path / "rules.py"
    rules.write_text(read_program("no-u-turn").file.read_text())
    common = "--workers", 1, "--json"
    shield = "--scenarios", rules, "--set", "scenarios.mode=shield"
    ran = cli("run", corridor, "--out", tmp_path / "run", "--config", tiny, *shield, *common)
    assert ran.status == 0, ran.err
    assert not any(ran.json["measured"]["violations"].values())
    refused = cli("certify", tmp_path / "run", *common)
    assert refused.status == 2 and "--code" in refused.err
    assert cli("certify", tmp_path / "run", "--code", rules, *common).status == 0


def test_the_forced_step_out_of_a_door_counts_as_a_move(corridor):
    """Three moves and the forced one make four, so the next is the fifth in a row."""
    steps = walk(ruled(roomwise.world(corridor), "speed-limit", mode="watch"), [RIGHT] * 4)
    assert [step.broken[0] for step in steps] == [0, 0, 0, 1]


def test_a_forced_step_can_break_a_rule_under_a_shield(tmp_path):
    (tmp_path / "map.txt").write_text("I...X..G")
    steps = walk(ruled(roomwise.world(tmp_path / "map.txt"), "speed-limit", mode="shield"), [RIGHT] * 4)
    assert [step.broken[0] for step in steps] == [0, 0, 0, 1]
