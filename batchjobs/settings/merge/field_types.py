"""What a type annotation means for reading a value: which keys are names, which text is time."""

import dataclasses
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from functools import cached_property, lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, NewType, get_args, get_origin

from pydantic import BaseModel, JsonValue, Secret, SecretBytes, SecretStr
from typing_extensions import is_typeddict

from batchjobs.common.wording import normal_key
from batchjobs.triggers import Trigger

Name = NewType("Name", str)
"""A mapping's key that is a name, whose spelling does not matter, rather than the user's data."""

SECRET_TYPES = (Secret, SecretStr, SecretBytes)


class Entry(NamedTuple):
    """One named field of a table."""

    name: str
    shape: "Shape"
    default: Callable[[], object] = lambda: None


class Shape:
    """The union of some annotations. Its parts are found on demand, as a model may hold itself."""

    def __init__(self, *annotations: Any) -> None:
        self._members = [member for each in annotations for member in _members(each)]
        classes = {get_origin(member) or member for member in self._members}
        self._classes = [each for each in classes if isinstance(each, type)]
        self.models = [each for each in self._classes if issubclass(each, BaseModel)]
        self.is_trigger = any(issubclass(each, Trigger) for each in self.models)
        self.is_untyped = Any in classes
        self.is_optional = NoneType in classes
        self._is_secret = any(issubclass(each, SECRET_TYPES) for each in self._classes)
        self.is_text = self._is_secret or str in classes
        self.is_number = classes - {NoneType} in ({int}, {float}, {int, float})
        self.is_duration = classes - {NoneType} == {timedelta}
        self.may_be_duration = timedelta in classes
        self.is_flag = classes - {NoneType} == {bool}
        self.choices = [c for m in self._members if get_origin(m) is Literal for c in get_args(m)]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """The named fields, by normal key."""
        return {normal_key(key): entry for each in self._classes for key, entry in _entries(each)}

    @cached_property
    def values(self) -> "Shape | None":
        """The shape of the values under keys that the user chooses, if there can be any."""
        if self.is_untyped or any(m.model_config.get("extra") == "allow" for m in self.models):
            return UNTYPED
        mappings = self._arguments_of(Mapping)
        return Shape(*(each[-1] for each in mappings)) if mappings else None

    @cached_property
    def keys_are_names(self) -> bool:
        return any(each[0] is Name for each in self._arguments_of(Mapping))

    @cached_property
    def items(self) -> "Shape | None":
        """The shape of the items, if this can be a list."""
        if self.is_untyped:
            return UNTYPED
        lists = self._arguments_of(Collection, but_not=(Mapping, str, bytes))
        return Shape(*(a for each in lists for a in each if a is not ...)) if lists else None

    @cached_property
    def is_table(self) -> bool:
        return bool(self.entries or self.values)

    @cached_property
    def holds_secrets(self) -> bool:
        return any(shape and shape._is_secret for shape in (self, self.items, self.values))

    def at(self, key: str | int) -> "Shape":
        """Of a field, an item of a list, or the value under a key that the user chose."""
        if entry := self.entries.get(normal_key(str(key))):
            return entry.shape
        return (self.items if isinstance(key, int) else self.values) or UNTYPED

    def takes(self, cls: type) -> bool:
        return self.is_untyped or any(each in cls.__mro__ for each in self._classes)

    def _arguments_of(self, base: type, but_not: tuple[type, ...] = ()) -> list[tuple[Any, ...]]:
        return [
            get_args(member) or (Any,)
            for member in self._members
            if (origin := get_origin(member) or member) in self._classes
            and issubclass(origin, base)
            and not (issubclass(origin, but_not) or is_typeddict(origin))
        ]


@lru_cache(maxsize=1024)
def shape_of(*models: type) -> Shape:
    return Shape(*models)


def _members(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if annotation is JsonValue or annotation is object:
        yield Any
    elif origin is Annotated:
        yield from _members(get_args(annotation)[0])
    elif origin in (typing.Union, UnionType):
        for each in get_args(annotation):
            yield from _members(each)
    elif isinstance(annotation, NewType):
        yield from _members(annotation.__supertype__)
    elif type(annotation).__name__ == "TypeAliasType":
        yield from _members(annotation.__value__)
    else:
        yield annotation


def _entries(cls: type) -> Iterator[tuple[str, Entry]]:
    if issubclass(cls, BaseModel):
        for name, field in cls.model_fields.items():
            entry = Entry(name, Shape(field.annotation), _default_of(field))
            yield name, entry
            if isinstance(field.validation_alias, str):
                yield field.validation_alias, entry
    elif dataclasses.is_dataclass(cls) or is_typeddict(cls):
        for name, annotation in typing.get_type_hints(cls).items():
            yield name, Entry(name, Shape(annotation))


def _default_of(field: Any) -> Callable[[], object]:
    if field.default_factory and not field.default_factory_takes_validated_data:
        return lambda: field.default_factory()
    return lambda: field.default


UNTYPED = Shape(Any)
