"""An environment's observations as the bits, numbers and images that a policy sees, and back again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rooms.errors import Breach
from rooms.protocol import Observation

MAX_VALUES = 2**20
"""In one observation, with each discrete value counted as one bit for every value that it can take."""

_CHANNELS = 16
"""An array of bytes whose first axis is this short, and its shortest, is an image with the channels first."""

_MAX_BOUND = 2**16
"""Bounds beyond this stand for "unbounded", and say nothing of the scale."""

_MAX_PLACE = 64
"""The most numbers that an observation may have for them to say where a door is."""

Path = tuple[str | int, ...]
Form = Literal["choice", "bits", "numbers", "image", "planes", "frames"]


def _leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def is_text(space: spaces.Space) -> bool:
    """Whether it is `Text`, or a space of strings of another library's, such as Minigrid's mission."""
    return space.dtype is not None and space.dtype.kind in "US"


def without_text(space: spaces.Space) -> spaces.Space:
    """`space` with one stand-in for all text, so that spaces which differ only there are equal."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, without_text(part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(without_text, space))
    return spaces.Text(1) if is_text(space) else space


def _form(space: spaces.Space) -> Form | None:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return "choice"
    if isinstance(space, spaces.MultiBinary):
        return "bits"
    if not isinstance(space, spaces.Box):
        return None
    if space.dtype.kind in "biu" and space.low.min() >= 0 and space.high.max() <= 1:
        return "bits"
    if space.dtype == np.uint8 and len(space.shape) == 4:
        return "frames"
    if space.dtype != np.uint8 or len(space.shape) not in (2, 3):
        return "numbers"
    first, *rest = space.shape
    return "planes" if len(rest) == 2 and first < min(rest) and first <= _CHANNELS else "image"


@dataclass(frozen=True)
class _Part:
    """One array of an observation."""

    path: Path
    space: Any
    form: Form

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @cached_property
    def key(self) -> str:
        return "/".join(["observation", *map(str, self.path)])

    @cached_property
    def counts(self) -> np.ndarray:
        return np.ravel(self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec)

    @cached_property
    def size(self) -> int:
        return int(self.counts.sum(dtype=float) if self.form == "choice" else np.prod(self.space.shape))

    @cached_property
    def scale(self) -> np.ndarray:
        """Powers of two, so that nothing is rounded, which bring numbers bounded by `_MAX_BOUND` to within 1."""
        bound = np.maximum(np.abs(self.space.low.astype(float)), np.abs(self.space.high.astype(float))).ravel()
        bounded = (bound >= 1 / _MAX_BOUND) & (bound <= _MAX_BOUND)
        return np.exp2(-np.ceil(np.log2(np.where(bounded, bound, 1)))).astype(np.float32)

    def seen(self) -> spaces.Space:
        if self.form in ("choice", "bits"):
            return spaces.MultiBinary(self.size)
        if self.form == "numbers":
            return spaces.Box(-np.inf, np.inf, (self.size,))
        return spaces.Box(0, 255, self.encode(np.zeros((1, *self.space.shape), np.uint8)).shape[1:], np.uint8)

    def gather(self, observations: Sequence[Any]) -> np.ndarray:
        """This part of each observation, as one array of the declared shape."""
        try:
            for key in self.path:
                observations = [observation[key] for observation in observations]
            values = np.array(observations)
        except (LookupError, TypeError, ValueError):
            values = np.array([None])
        if values.dtype.kind not in "biuf":
            problem = "is missing or is not an array of numbers of one shape"
        elif values.shape[1:] != self.space.shape:
            problem = f"has the shape {values.shape[1:]}"
        else:
            return values
        raise Breach(f"{self.name} {problem}", f"Return what observation_space declares: {self.space}")

    def _require_whole(self, values: np.ndarray, low: Any, high: Any) -> None:
        if values.dtype.kind == "f" and (values != np.round(values)).any() or ((values < low) | (values > high)).any():
            raise Breach(f"{self.name} lies outside {self.space}", "Correct the value, or observation_space")

    def encode(self, values: np.ndarray) -> np.ndarray:
        flat = values.reshape(len(values), -1)
        if values.dtype.kind == "f" and not (np.abs(flat) <= np.finfo(np.float32).max).all():
            raise Breach(
                f"{self.name} holds {'NaN' if np.isnan(flat).any() else 'infinity'}",
                "Return finite numbers, and report a state that has blown up with info['bad'] = True",
            )
        if self.form == "numbers":
            return flat.astype(np.float32) * self.scale
        if self.form == "choice":
            counts, chosen = self.counts, flat - np.ravel(self.space.start)
            self._require_whole(chosen, 0, counts - 1)
            bits = np.zeros((len(flat), self.size), np.uint8)
            np.put_along_axis(bits, chosen.astype(np.int64) + (counts.cumsum() - counts).astype(np.int64), 1, axis=1)
            return bits
        if self.form == "bits":
            self._require_whole(flat, 0, 1)
            return flat.astype(np.uint8)
        if values.dtype != np.uint8:
            self._require_whole(flat, 0, 255)
        images = values if self.form == "image" else np.moveaxis(values, 1, 3)
        return images.reshape(*images.shape[:3], -1).astype(np.uint8, copy=False)

    def decode(self, rows: np.ndarray) -> np.ndarray:
        if self.form == "choice":
            pieces = np.split(rows, self.counts.cumsum()[:-1].astype(np.int64), axis=1)
            rows = np.stack([piece.argmax(1) for piece in pieces], axis=1) + np.ravel(self.space.start)
        elif self.form == "numbers":
            rows = rows / self.scale
        elif self.form in ("planes", "frames"):
            rows = np.moveaxis(rows.reshape(*rows.shape[:3], self.space.shape[0], -1), 3, 1)
        return rows.reshape(len(rows), *self.space.shape).astype(self.space.dtype)


class Codec:
    """Discrete values become one-hot bits, arrays of bytes with two to four axes images, and the rest numbers.

    Text is dropped.
    """

    def __init__(self, native: spaces.Space) -> None:
        self.native = native
        self.parts = []
        self.dropped = [_Part(path, space, "numbers").name for path, space in _leaves(native) if is_text(space)]
        for path, space in _leaves(native):
            if is_text(space):
                continue
            form = _form(space)
            self.parts.append(_Part(path, space, form or "numbers"))
            if form is None:
                raise Breach(
                    f"{self.parts[-1].name} is a {type(space).__name__}, which a network cannot read",
                    "Turn it into numbers, or drop it with gymnasium.wrappers.FilterObservation",
                )
        size = sum(part.size for part in self.parts)
        if not 0 < size <= MAX_VALUES:
            raise Breach(
                f"an observation has {size:,} values, and must have 1 to {MAX_VALUES:,}",
                "Shrink images with gymnasium.wrappers.ResizeObservation, and give large counts as a Box",
            )
        self.space = spaces.Dict({part.key: part.seen() for part in self.parts})

    @cached_property
    def place_scale(self) -> np.ndarray:
        """What each number of a `place` is multiplied by when it is encoded."""
        scales = np.concatenate([np.zeros(0, np.float32), *(p.scale for p in self.parts if p.form == "numbers")])
        return scales if len(scales) <= _MAX_PLACE else scales[:0]

    def numbers(self, observation: Observation) -> np.ndarray:
        """float32 [n, size]: the parts of an encoded observation that are neither discrete nor images."""
        empty = np.zeros((len(observation[self.parts[0].key]), 0), np.float32)
        return np.concatenate([empty, *(observation[p.key] for p in self.parts if p.form == "numbers")], 1)

    def place(self, observation: Observation) -> np.ndarray:
        """The `numbers` in the environment's own units, or none if they are too many to be a place."""
        return self.numbers(observation)[:, : len(self.place_scale)] / self.place_scale

    def blank(self, size: int) -> Observation:
        """An observation of zeros with `size` rows."""
        dtypes = {part.key: np.float32 if part.form == "numbers" else np.uint8 for part in self.parts}
        return {key: np.zeros((size, *(self.space[key].shape or ())), dtype) for key, dtype in dtypes.items()}

    def encode(self, observations: Sequence[Any]) -> Observation:
        """One row for each of the environment's observations."""
        return {part.key: part.encode(part.gather(observations)) for part in self.parts}

    def decode(self, observation: Observation) -> Any:
        """The rows as a batch of the environment's observations, laid out as a vector environment's are."""
        return _nest(self.native, {part.path: part.decode(observation[part.key]) for part in self.parts})


def _nest(space: spaces.Space, arrays: Mapping[Path, np.ndarray], path: Path = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nest(part, arrays, (*path, key)) for key, part in space.items() if not is_text(part)}
    if isinstance(space, spaces.Tuple):
        return tuple(_nest(part, arrays, (*path, key)) for key, part in enumerate(space))
    return np.full(len(next(iter(arrays.values()))), "") if is_text(space) else arrays[path]
