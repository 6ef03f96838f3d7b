"""Checking the contents of a user's file against a table of settings."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from rooms.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], data: object, file: str | Path | None) -> Model:
    """`data` as a `model`, or an `InputError` that names the first key at fault."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        key = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{key}: {cause}" if key else cause, file) from None
