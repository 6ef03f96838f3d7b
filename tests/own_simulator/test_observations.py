import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st

from rooms.errors import Breach
from rooms.gym.observations import Codec
from rooms.protocol import row_of

LEAVES = st.sampled_from(
    [
        spaces.Discrete(5, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[1, 0], [-3, 7]]),
        spaces.MultiBinary((2, 3)),
        spaces.Box(0, 1, (4,), np.bool_),
        spaces.Box(-300, 700, (2, 2)),
        spaces.Box(-np.inf, np.inf, ()),
        spaces.Box(-5, 90, (3,), np.int64),
        spaces.Box(0, 255, (6,), np.uint8),
        spaces.Box(0, 255, (9, 8), np.uint8),
        spaces.Box(0, 255, (9, 8, 3), np.uint8),
        spaces.Box(0, 255, (3, 9, 8), np.uint8),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["a", "moves", "allowed"]), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(SPACES)
def test_a_policy_sees_what_is_declared_and_nothing_is_lost(space):
    space.seed(0)
    codec, samples = Codec(space), [space.sample() for _ in range(3)]
    rows = codec.encode(samples)
    assert {key: (part.shape, part.dtype) for key, part in rows.items()} == {
        key: (part.shape, part.dtype) for key, part in codec.blank(3).items()
    }
    for index, sample in enumerate(samples):
        back = row_of(codec.decode(rows), index)
        assert data_equivalence(spaces.flatten(space, back), spaces.flatten(space, sample), exact=True)


def test_known_encodings():
    def encoded(space, value):
        (rows,) = Codec(space).encode([value]).values()
        return rows[0]

    assert encoded(spaces.MultiDiscrete([2, 3], start=[0, -1]), [1, 0]).tolist() == [0, 1, 0, 1, 0]
    assert encoded(spaces.Box(np.float32([0, -np.inf]), np.float32([100, 3])), [64, 2]).tolist() == [0.5, 2]
    assert encoded(spaces.Box(0, 255, (3, 9, 8), np.uint8), np.zeros((3, 9, 8))).shape == (9, 8, 3)


@pytest.mark.parametrize(
    ("space", "value", "words"),
    [
        (spaces.Box(0, 1, (2,)), [0, np.nan], "holds NaN"),
        (spaces.Box(0, 1, (2,)), [0, 1e300], "holds infinity"),
        (spaces.Box(0, 1, (2,)), [0, 0, 0], r"has the shape \(3,\)"),
        (spaces.Box(0, 1, (2,)), None, "not an array of numbers"),
        (spaces.Discrete(3), 3, "lies outside"),
        (spaces.Discrete(3), 1.5, "lies outside"),
        (spaces.Box(0, 255, (2, 2), np.uint8), np.full((2, 2), 0.5), "lies outside"),
        (spaces.Dict(x=spaces.Discrete(3)), {"y": 1}, r"observation\['x'\] is missing"),
        (spaces.Dict(seen=spaces.Sequence(spaces.Discrete(2))), {}, r"observation\['seen'\] is a Sequence"),
        (spaces.Discrete(10**12), 0, "1,000,000,000,000 values"),
    ],
)
def test_a_wrong_observation_is_named(space, value, words):
    with pytest.raises(Breach, match=words):
        Codec(space).encode([value])
