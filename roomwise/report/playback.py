"""A recorded episode as it is shown, by the page's player and in a GIF."""

import math
from dataclasses import dataclass

from rooms.protocol import Sprite
from roomwise.report.recording import Frame, Replay, find_agent
from roomwise.report.scene import Scene, View
from roomwise.report.sprites import AGENT, CAUGHT, HARMLESS
from roomwise.report.wording import ENDINGS
from synthesis.crossings import Ending

_WHOLE_MAP, _SIGHT = 70, 52
"""In sprites. A map up to the first wide is shown whole; on a larger one a view of the second follows the agent."""
_CLOSE_UP = 24


@dataclass(frozen=True)
class Moment:
    frame: Frame
    agent: Sprite
    sprites: list[Sprite]
    """The agent last, so that it is on top. When it is hit it is a ring, through which the cause shows."""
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
        others = [sprite for sprite in sprites if sprite is not agent]
        if frame is replay.frames[-1]:
            caption = f"{ENDINGS[replay.ending]} in {room}"
            if replay.ending == Ending.HIT:
                caption += _cause(agent, others)
        elif frame.event in ("hit", "timeout"):
            caption = f"{'A collision' if frame.event == 'hit' else 'The step limit'} costs a life in {room}"
        else:
            caption = f"In {room}, heading for {target.name}"
        if frame.event == "hit":
            shown = [*(sprite for sprite in others if sprite.kind not in HARMLESS), agent._replace(kind=CAUGHT)]
        else:
            shown = [*others, agent]
        found.append(Moment(frame, agent, shown, caption))
    return found


def _cause(agent: Sprite, others: list[Sprite]) -> str:
    """A world does not say what the agent hit, so this says only what was there."""
    near = [(math.dist(agent[1:], sprite[1:]), sprite.kind) for sprite in others if sprite.kind not in HARMLESS]
    if not near:
        return ""
    distance, kind = min(near)
    if distance < 1:
        return f": touching a {kind}"
    return f": the nearest thing is a {kind}, {distance:.3g} {'cell' if distance == 1 else 'cells'} away"


def close_up(scene: Scene, moment: Moment) -> View:
    """The agent's surroundings, moved to lie within the scene."""
    whole, side = scene.view, _CLOSE_UP * sprite_size(scene)
    height, width = min(whole.height, 0.75 * side), min(whole.width, side)
    top = min(max(whole.top, moment.agent.row - height / 2), whole.top + whole.height - height)
    left = min(max(whole.left, moment.agent.column - width / 2), whole.left + whole.width - width)
    return View(top, left, height, width)
