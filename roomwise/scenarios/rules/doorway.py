"""Do not reverse in a doorway: for two moves after a door, never head back the way you came through it."""

from roomwise.scenarios import scenario, sync

OPPOSITE = {"right": "left", "down": "up", "left": "right", "up": "down"}


@scenario
def clear_the_doorway():
    back = ()
    while True:
        event = yield sync(wait=[*OPPOSITE, "door"])
        if event == "door":
            for _ in range(2):
                event = yield sync(wait=OPPOSITE, block=back)
        back = OPPOSITE[event]
