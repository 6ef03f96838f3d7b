"""Aurora must not raise its sending rate three times in a row (Yerushalmi et al.)."""

from roomwise.scenarios import Signs, scenario, sync

ACTIONS = Signs("Decrease", "Keep", "Increase", dead_zone=0.25)
EVERY_ACTION = ("Decrease", "Keep", "Increase")


@scenario
def no_third_increase():
    increases = 0
    while True:
        event = yield sync(wait=EVERY_ACTION, block="Increase" if increases == 2 else ())
        increases = min(increases + 1, 2) if event == "Increase" else 0
