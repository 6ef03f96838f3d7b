"""Never move straight back the way you came."""

from roomwise.scenarios import scenario, sync

OPPOSITE = {"right": "left", "down": "up", "left": "right", "up": "down"}


@scenario
def no_u_turn():
    back = ()
    while True:
        event = yield sync(wait=[*OPPOSITE, "hit"], block=back)
        back = OPPOSITE.get(event, ())
