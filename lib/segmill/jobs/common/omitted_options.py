"""Names the options that shaped the previous run's result, and that a new run does not repeat.

They are not inherited, so that a command or a config file fully states its run.
"""

from collections.abc import Mapping
from typing import Any

from segmill.options.inputs import ReadOptions
from segmill.storage.format_v1.common import Note

# Any option of a group replaces the others.
_OPTION_GROUPS = (
    ("features", "exclude"),
    ("tiers", "tier_shares", "tier_bounds"),
    *(
        (name,)
        for name in (
            *("weights", "min_size", "split", "combine", "order_by"),
            *("method", "merge", "scale", "pca", "select", "textbook"),
            *("horizon_days", "discount_rate", "margin"),
        )
    ),
)


def list_omitted_option_notes(
    previous_options: Mapping[str, Any], options: ReadOptions
) -> list[Note]:
    """Return a note for each option that was not the default before, and is not given now."""
    defaults = {name: field.default for name, field in type(options).model_fields.items()}
    return [
        {"note": "option omitted", "name": "--" + name.replace("_", "-")}
        for group in _OPTION_GROUPS
        if options.model_fields_set.isdisjoint(group)
        for name in group
        if name in defaults and previous_options.get(name, defaults[name]) != defaults[name]
    ]
