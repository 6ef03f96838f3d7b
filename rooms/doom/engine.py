"""One ViZDoom process."""

import math
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from rooms.doom.rules import ACTIONS, MONSTERS, TICS
from rooms.doom.sandbox import ANSWER_SECONDS, Sandbox
from rooms.doom.wad import CELL
from rooms.errors import InputError
from rooms.grid.layout import Cell

_VARIABLES = ("POSITION_X", "POSITION_Y", "ANGLE", "VELOCITY_X", "VELOCITY_Y", "HEALTH", "AMMO2")
_BUTTONS = ("MOVE_FORWARD", "TURN_LEFT_RIGHT_DELTA", "ATTACK")
_PRESSES = [[float(action.walks), -action.turn / TICS, float(action.shoots)] for action in ACTIONS]
_KINDS = {name.title(): kind for kind, name in enumerate(MONSTERS)}
_RAISING_TICS = 16
"""How long the agent takes to raise its gun. Monsters are placed after that."""

START_SECONDS = 30

_STARTING = threading.Lock()
"""Engines start one at a time. ViZDoom forks, and two forks at once deadlock in the handler that OpenBLAS registers
for them. A fork also holds open any launcher that is being written, which then cannot be run."""


class Crashed(Exception):
    """The engine's process has gone, or did not answer in time."""


class Player(NamedTuple):
    """Positions are in cells, and velocities in map units a tic."""

    row: float
    column: float
    angle: float
    """Degrees anticlockwise from the map's right."""
    ahead: float
    leftward: float
    health: float
    ammunition: float

    @property
    def cell(self) -> Cell:
        return round(self.row), round(self.column)


class Spawn(NamedTuple):
    cell: Cell
    kind: int
    eighths: int
    """The monster's heading, in eighths of a turn."""


def load_vizdoom() -> ModuleType:
    try:
        import vizdoom
    except ImportError:
        raise InputError("the Doom world needs ViZDoom; in the checkout, run: pip install '.[doom]'") from None
    return vizdoom


class DoomEngine:
    """Plays the level in `wad`. Any method may raise `Crashed`; after that only `close` works."""

    def __init__(self, wad: bytes) -> None:
        self._vizdoom = load_vizdoom()
        self._game = self._vizdoom.DoomGame()
        self._state: Any = None
        started: Future[None] = Future()
        # A launch that deadlocks has no process to kill, so it runs in a thread that can be abandoned.
        launch = threading.Thread(target=self._launch, args=(started,), daemon=True)
        with _STARTING:
            self.sandbox = Sandbox(self._vizdoom.exe_path)
            try:
                self._configure(wad)
                launch.start()
                if not wait([started], START_SECONDS).done:
                    raise Crashed(f"it did not answer within {START_SECONDS} s")
                started.result()
            except BaseException:
                self.sandbox.close(stopped=False)
                # The kill makes `init` return. If it did so during interpreter shutdown, the process would abort.
                if launch.is_alive():
                    launch.join(ANSWER_SECONDS)
                raise
        self.close = weakref.finalize(self, _stop, self._game, self.sandbox)

    def _configure(self, wad: bytes) -> None:
        vizdoom, game = self._vizdoom, self._game
        (self.sandbox.folder / "level.wad").write_bytes(wad)
        game.set_vizdoom_path(str(self.sandbox.launcher))
        game.set_doom_scenario_path(str(self.sandbox.folder / "level.wad"))
        game.set_doom_config_path(str(self.sandbox.folder / "engine.ini"))
        game.set_window_visible(False)
        game.set_screen_resolution(vizdoom.RES_160X120)
        game.set_screen_format(vizdoom.RGB24)
        game.set_render_hud(False)
        game.set_render_decals(False)
        game.set_render_particles(False)
        game.set_objects_info_enabled(True)
        game.set_available_buttons([getattr(vizdoom, name) for name in _BUTTONS])
        game.set_available_game_variables([getattr(vizdoom, name) for name in _VARIABLES])

    def _launch(self, started: Future[None]) -> None:
        try:
            started.set_result(self._game.init())
        except Exception as error:
            started.set_exception(Crashed(str(error)))

    @contextmanager
    def _watched(self) -> Iterator[None]:
        vizdoom = self._vizdoom
        try:
            with self.sandbox.awaiting():
                yield
        except (vizdoom.ViZDoomUnexpectedExitException, vizdoom.ViZDoomErrorException) as error:
            raise Crashed(str(error)) from error

    def begin(self, seed: int, cell: Cell, angle: float, monsters: list[Spawn]) -> Player:
        """Begin an episode on `cell`, facing `angle` degrees anticlockwise from right. `seed` has 32 bits."""
        game = self._game
        with self._watched():
            game.set_seed(seed)
            game.new_episode()
            game.send_game_command("special Thing_ChangeTID 0 1")
            game.send_game_command(f"warp {cell[1] * CELL} {-cell[0] * CELL}")
            # The gun's sway outlasts an episode and fades only in frames that are drawn, so these are drawn.
            for _ in range(_RAISING_TICS):
                game.make_action([0.0, 0.0, 0.0], 1)
            # The engine ignores turning in an episode's first tics, so it comes last.
            game.make_action([0.0, ((180 - angle) % 360 - 180) / 2, 0.0], 2)
            for monster in monsters:
                self.summon(monster)
            game.make_action([0.0, 0.0, 0.0], 2)
            return self._read_player()

    def summon(self, monster: Spawn) -> None:
        """Have a monster appear in the next tics, unless another stands on its cell."""
        (row, column), kind, eighths = monster
        self._game.send_game_command(f"summon Summoner 0 0 0 {row} {column} {eighths} {kind}")

    def act(self, action: int) -> Player | None:
        """Take one step, and return None if the agent died in it."""
        with self._watched():
            self._game.make_action(_PRESSES[action], TICS)
            return None if self._game.is_player_dead() else self._read_player()

    def _read_player(self) -> Player:
        self._state = self._game.get_state()
        x, y, angle, east, north, health, ammunition = self._state.game_variables.tolist()
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        return Player(
            -y / CELL, x / CELL, angle, east * cos + north * sin, north * cos - east * sin, health, ammunition
        )

    @property
    def screen(self) -> np.ndarray:
        """uint8 RGB, 120 by 160. The engine gives nothing after death, so this stays the last living view."""
        return self._state.screen_buffer

    def monsters(self) -> np.ndarray:
        """float64 [monster, 3]: the row, column and kind of each living monster."""
        found = [
            (-thing.position_y / CELL, thing.position_x / CELL, kind)
            for thing in self._state.objects
            if (kind := _KINDS.get(thing.name)) is not None
        ]
        return np.array(found, np.float64).reshape(-1, 3)


def _stop(game: Any, sandbox: Sandbox) -> None:
    # `close` holds the GIL, so a hung engine must be detected and killed before it.
    with suppress(Exception), sandbox.awaiting():
        game.advance_action()
    game.close()
    sandbox.close()
