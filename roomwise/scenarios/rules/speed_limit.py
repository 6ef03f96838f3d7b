"""Never make more than four moves in a row in one direction."""

from roomwise.scenarios import scenario, sync

MOVES = ("right", "down", "left", "up")
LIMIT = 4


@scenario
def speed_limit():
    heading, run = None, 0
    while True:
        move = yield sync(wait=MOVES, block=heading if run == LIMIT else ())
        heading, run = move, min(run + 1, LIMIT) if move == heading else 1
