"""The instances of one environment, lent out a lane at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rooms.breach import Breach
from rooms.gym.banks import Bank, Options, Outcome, PlainBank, VectorBank, take_step
from rooms.gym.makers import Maker
from rooms.gym.schema import Recipe

MAX_ACTIONS = 1024


class Spaces(NamedTuple):
    observations: Any
    actions: Any


class Lane(NamedTuple):
    bank: Bank
    number: int


def open_bank(maker: Maker, recipe: Recipe) -> Bank:
    env = maker(recipe.arguments)
    return VectorBank(env) if isinstance(env, VectorEnv) else PlainBank(env)


def spaces_of(bank: Bank) -> Spaces:
    if not isinstance(bank.observation_space, spaces.Space):
        raise Breach("it declares no observation_space", "Set it in __init__ to one of gymnasium.spaces")
    if not isinstance(bank.action_space, spaces.Discrete) or bank.action_space.n > MAX_ACTIONS:
        raise Breach(
            f"its action_space is {bank.action_space}, not Discrete with up to {MAX_ACTIONS:,} actions",
            "Offer a fixed set of moves, for instance with gymnasium.wrappers.DiscretizeAction",
        )
    return Spaces(bank.observation_space, bank.action_space)


def _by_bank(lanes: Sequence[Lane]) -> dict[Bank, list[int]]:
    groups: dict[Bank, list[int]] = {}
    for index, lane in enumerate(lanes):
        groups.setdefault(lane.bank, []).append(index)
    return groups


class Pool:
    """It opens another instance whenever every lane is taken."""

    def __init__(self, maker: Maker, recipe: Recipe, expected: Spaces) -> None:
        self.maker, self.recipe, self.expected = maker, recipe, expected
        self.banks: list[Bank] = []
        self.free: list[Lane] = []
        self.instances: set[int] = set()

    def take(self) -> Lane:
        if not self.free:
            self._open()
        return self.free.pop()

    def _open(self) -> None:
        bank = open_bank(self.maker, self.recipe)
        self.banks.append(bank)
        if id(bank.env.unwrapped) in self.instances:
            raise Breach("the factory returned the same environment twice", "Make a new one in every call")
        self.instances.add(id(bank.env.unwrapped))
        if len(self.banks) == 1 and (found := spaces_of(bank)) != self.expected:
            raise Breach(
                f"its spaces {tuple(found)} differ from the first room's {tuple(self.expected)}",
                "Give every room the same observation_space and action_space, padding where one has less to say",
            )
        self.free += [Lane(bank, number) for number in reversed(range(bank.lanes))]

    def reset(self, lanes: Sequence[Lane], seeds: Sequence[int], options: Sequence[Options]) -> list[Any]:
        observations: dict[int, Any] = {}
        for bank, group in _by_bank(lanes).items():
            numbers = [lanes[index].number for index in group]
            found = bank.reset(numbers, [seeds[index] for index in group], [options[index] for index in group])
            observations.update(zip(group, found, strict=True))
        return [observations[index] for index in range(len(lanes))]

    def step(self, lanes: Sequence[Lane], actions: Sequence[int]) -> list[Outcome]:
        if isinstance(self.banks[0], PlainBank):
            return [take_step(lane.bank.env, action) for lane, action in zip(lanes, actions, strict=True)]
        outcomes: dict[int, Outcome] = {}
        for bank, group in _by_bank(lanes).items():
            found = bank.step([lanes[index].number for index in group], [actions[index] for index in group])
            outcomes.update(zip(group, found, strict=True))
        return [outcomes[index] for index in range(len(lanes))]

    def close(self) -> None:
        while self.banks:
            self.banks.pop().env.close()
