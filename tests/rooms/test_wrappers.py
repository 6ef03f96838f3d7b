import inspect
import pickle

import pytest

from rooms import protocol
from rooms.protocol import Advising, Enterable, Timed
from rooms.wrappers import SimulatorWrapper, WorldWrapper, unwrapped

OPTIONAL = [(wrapper, offered) for wrapper in (WorldWrapper, SimulatorWrapper) for offered in wrapper.protocols]


def members(offered):
    return [name for name in vars(offered) if not name.startswith("_")]


class Plain:
    pass


class Entered:
    deadline = 7

    def reset_at(self, slots, seeds, entrances):
        return entrances


class Shifted(SimulatorWrapper):
    def wrap_reset_at(self, slots, seeds, entrances):
        return self.inner.reset_at(slots, seeds, entrances + 1)

    def advise(self, targets):
        return targets


class Untimed(WorldWrapper):
    hides = (Timed,)


def test_every_optional_protocol_is_forwarded():
    declared = {value for value in vars(protocol).values() if _is_optional(value)}
    assert Timed in declared
    # Its shortcuts would pass a wrapper's own `observe` and rewards by.
    assert declared - {offered for _, offered in OPTIONAL} == {protocol.Streamlined}


def _is_optional(value):
    return isinstance(value, type) and getattr(value, "_is_runtime_protocol", False)


@pytest.mark.parametrize(("wrapper", "offered"), OPTIONAL)
def test_a_wrapper_has_exactly_the_protocols_of_what_it_wraps(wrapper, offered):
    inner = Plain()
    vars(inner).update({name: f"the {name}" for name in members(offered)})
    outer = pickle.loads(pickle.dumps(wrapper(wrapper(inner))))
    assert [other for other in wrapper.protocols if isinstance(outer, other)] == [offered]
    # This is how Python 3.12 and later look a protocol's members up.
    assert all(inspect.getattr_static(outer, name) == f"the {name}" for name in members(offered))


def test_a_changed_method_exists_only_where_the_wrapped_one_does():
    twice = pickle.loads(pickle.dumps(Shifted(Shifted(Entered()))))
    assert twice.reset_at(None, None, 1) == 3
    assert not isinstance(Shifted(Plain()), Enterable)
    assert isinstance(Shifted(Plain()), Advising)


def test_a_hidden_protocol_is_found_on_the_unwrapped_world():
    world = Entered()
    outer = WorldWrapper(Untimed(world))
    assert not isinstance(outer, Timed)
    assert outer.unwrapped is unwrapped(outer) is unwrapped(world) is world
