import re
from typing import get_args

from segmill.messages.catalog import MessageCatalog, load_templates
from segmill.storage.format_v1.common import NoteKey


def find_placeholders(language):
    templates = load_templates(language)
    return {key: set(re.findall(r"{(\w+)}", template)) for key, template in templates.items()}


def test_chinese_has_every_english_message_with_the_same_placeholders():
    english, chinese = find_placeholders("en"), find_placeholders("zh")
    assert english["largest"] == {"name", "share"}
    assert {key: chinese.get(key) for key in english} == english


def test_every_stored_note_has_a_message():
    note_keys = {key for key in load_templates("en") if key.startswith("note ")}
    assert "note drifted" in note_keys
    assert note_keys == {f"note {key}" for key in get_args(NoteKey.__value__)}


def test_arguments_are_not_parsed_as_templates():
    assert MessageCatalog().format("trait number high", column="{0}") == "high {0}"


def test_a_label_overrides_the_catalog_which_overrides_the_column_name():
    messages = MessageCatalog("en", {" Monetary ": "revenue"})
    assert messages.format_column("MONETARY") == messages.format_column("monetary") == "revenue"
    assert messages.format_column("recency_days") == "days since last purchase"
    assert messages.format_column("yearly_kwh") == "yearly kwh"


def test_list_arguments_of_a_note_are_translated_and_joined():
    note = {"note": "left out", "reason": ["an id"], "columns": ["a", "b"]}
    assert MessageCatalog("en").format_note(note) == "Left out, as an id: a, b."
    assert MessageCatalog("zh").format_note(note) == "未使用的字段（编号）：a，b。"
