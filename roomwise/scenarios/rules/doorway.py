"""Do not reverse in a doorway: for two moves after a door, never head back the way you came through it."""

from roomwise.scenarios import scenario, sync

OPPOSITE = {"right": "left", "down": "up", "left": "right", "up": "down"}


@scenario
def clear_the_doorway():
    last, back, moves_left = None, (), 0
    while True:
        event = yield sync(wait=[*OPPOSITE, "door"], block=back if moves_left else ())
        if event == "door":
            back, moves_left = OPPOSITE.get(last, ()), 2
        else:
            last, moves_left = event, max(moves_left - 1, 0)
