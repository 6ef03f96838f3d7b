"""A recorded episode as it is shown, by the page's player and in a GIF."""

from dataclasses import dataclass

from rooms.protocol import Sprite
from roomwise.report.recording import Frame, Replay, find_agent
from roomwise.report.scene import Scene
from roomwise.report.sprites import AGENT
from roomwise.report.wording import ENDINGS

_WHOLE_MAP, _SIGHT = 70, 52
"""In sprites. A map up to the first wide is shown whole; on a larger one a view of the second follows the agent."""


@dataclass(frozen=True)
class Moment:
    frame: Frame
    agent: Sprite
    sprites: list[Sprite]
    """The agent last, so that it is on top."""
    caption: str


def sprite_size(scene: Scene) -> float:
    return 1.0 if scene.ground else 0.08 * scene.span


def sight(scene: Scene) -> float:
    """How wide a view is that follows the agent."""
    return _SIGHT * sprite_size(scene)


def follows(scene: Scene) -> bool:
    return max(scene.view.width, scene.view.height) > _WHOLE_MAP * sprite_size(scene)


def moments(scene: Scene, replay: Replay) -> list[Moment]:
    """Where the world does not say where the agent is, it is shown at its room's centre or on the exit just passed."""
    graph, found = scene.graph, []
    for frame in replay.frames:
        target = graph.exits[frame.target]
        sprites = frame.sprites if scene.ground else []
        place = scene.exits[frame.target] if frame.event == "door" else scene.rooms[target.room]
        agent = find_agent(sprites) or Sprite(AGENT, *place.round(2).tolist())
        room = graph.rooms[target.room].name
        if frame is replay.frames[-1]:
            caption = f"{ENDINGS[replay.ending]} in {room}"
        elif frame.event in ("hit", "timeout"):
            caption = f"{'A collision' if frame.event == 'hit' else 'The step limit'} costs a life in {room}"
        else:
            caption = f"In {room}, heading for {target.name}"
        found.append(Moment(frame, agent, [*(sprite for sprite in sprites if sprite is not agent), agent], caption))
    return found
