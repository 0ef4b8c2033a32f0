"""The stored keys are independent of the runtime classes, and cover all of their fields."""

from dataclasses import fields, is_dataclass
from typing import get_args, get_type_hints

from segmill.jobs.registry import JOBS
from segmill.storage.format_v1 import OBJECT_FORMATS

SIDE_TABLE_FIELDS = {"address_groups", "meter_addresses"}


def find_stored_classes(type_hint):
    if not is_dataclass(type_hint):
        return {cls for argument in get_args(type_hint) for cls in find_stored_classes(argument)}
    hints = get_type_hints(type_hint)
    names = {field.name for field in fields(type_hint)} - SIDE_TABLE_FIELDS
    return {type_hint}.union(*(find_stored_classes(hints[name]) for name in names))


def test_every_model_field_has_a_stored_key():
    model_types = [model_type for job in JOBS.values() for model_type in job.model_types]
    classes = set().union(*map(find_stored_classes, model_types))
    runtime_fields = {
        cls.__name__: {field.name for field in fields(cls)} - SIDE_TABLE_FIELDS for cls in classes
    }
    declared_fields = {
        name: set(object_format.attribute_by_key.values())
        for name, object_format in OBJECT_FORMATS.items()
    }
    assert runtime_fields == declared_fields
