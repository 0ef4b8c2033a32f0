"""Looks up and formats the messages of one language."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import yaml


class MessageCatalog:
    """The messages of `language`. `labels` maps column names to the user's display names.

    If `is_ledger`, a column such as `average` is known to be segmill's own indicator.
    """

    def __init__(
        self, language: str = "en", labels: Mapping[str, str] | None = None, is_ledger: bool = False
    ) -> None:
        self.language = language
        self._column_prefix = "ledger column" if is_ledger else "column"
        self._labels = {name.strip().casefold(): label for name, label in (labels or {}).items()}

    @classmethod
    def from_options(
        cls, options: Mapping[str, Any], language: str | None = None
    ) -> "MessageCatalog":
        """Return the catalog of a run with `options`, by default in that run's language."""
        language = language or options.get("language") or "en"
        return cls(language, options.get("labels"), bool(options.get("churn_days")))

    def format(self, key: str, /, **message_args: object) -> str:
        """Return the message `key` with its placeholders replaced by `message_args`."""
        return load_templates(self.language)[key].format(**message_args)

    def translate(self, text: str) -> str:
        """Return the translation of a stored English `text`, such as a reject reason."""
        return load_templates(self.language).get(f"stored {text}", text)

    def format_category(self, category: str) -> str:
        """Return a user's `category` unchanged, unless it is yes, no or one of segmill's labels."""
        return load_templates(self.language).get(f"category {category}", category)

    def format_column(self, name: str) -> str:
        """Return the display name of column `name`: its label, its message or its own words."""
        templates = load_templates(self.language)
        default = templates.get(f"column {name}", name.replace("_", " "))
        default = templates.get(f"{self._column_prefix} {name}", default)
        return self._labels.get(name.casefold(), default)

    def format_note(self, note: Mapping[str, object]) -> str:
        """Return a stored note as a sentence.

        `note["note"]` selects the message, and the other items are its arguments. A list is
        joined: as column names under `columns`, and otherwise after translation.
        """
        message_args = {
            name: self.join(value if name == "columns" else map(self.translate, value))
            if isinstance(value, list)
            else value
            for name, value in note.items()
        }
        return self.format(f"note {note['note']}", **message_args)

    def join(self, items: Iterable[str]) -> str:
        """Return `items` joined by the language's list separator."""
        return self.format("comma").join(items)


@cache
def load_templates(language: str) -> Mapping[str, str]:
    """Return the `str.format` template of every message of `language`, by key."""
    paths = files("segmill.messages").joinpath(language).iterdir()
    text = "\n".join(path.read_text("utf-8") for path in paths if path.name.endswith(".yaml"))
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
