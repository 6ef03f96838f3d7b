"""The certificate methods by name. Each is imported on first use, so that reading a config stays quick."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, TypeAdapter

from rooms.errors import InputError
from rooms.protocol import World

if TYPE_CHECKING:
    from synthesis.certificates.protocol import CertificateMethod

METHODS = {
    "rollouts": "synthesis.certificates.rollouts:RolloutMethod",
    "compositional": "synthesis.certificates.compositional.method:CompositionalMethod",
}
GENERAL = "rollouts"
"""The method that is sound in every world."""
_AUTO = ("compositional", GENERAL)
"""`method = "auto"` takes the first of these that is sound in the world."""


def _known(name: object) -> str:
    names: Any = Literal[("auto", *METHODS)]
    return TypeAdapter(names).validate_python(name)


MethodName = Annotated[str, BeforeValidator(_known)]
"""The type of the config key: "auto", or a name in `METHODS`."""


def find_method(name: str) -> "CertificateMethod":
    if name not in METHODS:
        raise InputError(f"this release has no certificate method {name!r}")
    return resolve_name(METHODS[name])()


def choose_method(name: str, world: World) -> "CertificateMethod":
    """The method that a config asks for. It raises `InputError` if that would be unsound in this world."""
    if name == "auto":
        return next(method for method in map(find_method, _AUTO) if method.why_unsound(world) is None)
    method = find_method(name)
    if reason := method.why_unsound(world):
        raise InputError(f"the {name} certificate would not hold in this world: {reason}. Use --method {GENERAL}")
    return method
