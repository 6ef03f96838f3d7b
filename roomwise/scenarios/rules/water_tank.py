"""When the water is low, add three measures of hot and three of cold, in turn so that the temperature stays even."""

from roomwise.scenarios import scenario, sensor, sync

ACTIONS = ("Wait", "AddHot", "AddCold")


@sensor("WaterLow")
def water_low(observations):
    return observations[:, 0] < 0.4


def refill(event):
    while True:
        yield sync(wait="WaterLow")
        for _ in range(3):
            yield sync(request=event)


@scenario(reward=0.05)
def add_hot():
    yield from refill("AddHot")


@scenario(reward=0.05)
def add_cold():
    yield from refill("AddCold")


@scenario
def stability():
    while True:
        yield sync(wait="AddHot", block="AddCold")
        yield sync(wait="AddCold", block="AddHot")
