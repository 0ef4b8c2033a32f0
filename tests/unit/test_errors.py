import pickle
import re

from helpers import REPOSITORY_ROOT
from hypothesis import given
from hypothesis import strategies as st
from segmill.cli.invocation import OPTIONS_BY_COMMAND
from segmill.cli.parameters import format_flag
from segmill.errors import InputError, format_option, render_options
from segmill.options.output import OutputOptions


def test_options_render_as_keywords_or_flags():
    options = [("k",), ("k_range",), ("missing", "n/a 1"), ("fresh", True), ("k", 0), ("join",)]
    error = InputError(" ".join(format_option(*option) for option in options))
    assert str(error) == "`k` `k_range` missing='n/a 1' fresh=True k=0 `join`"
    flags = render_options(error.template, format_flag)
    assert flags == "-k --k-range --missing 'n/a 1' --fresh -k 0 `join`"
    assert pickle.loads(pickle.dumps(error)).template == error.template


@given(st.text())
def test_any_option_value_round_trips(value):
    assert render_options(format_option("missing", value), lambda _, text: text) == value


def test_messages_name_only_declared_options():
    sources = [path.read_text("utf-8") for path in REPOSITORY_ROOT.glob("lib/**/*.py")]
    names = set(re.findall(r"""format_option\(\s*["'](\w+)""", "\n".join(sources)))
    declared = {n for t in (OutputOptions, *OPTIONS_BY_COMMAND.values()) for n in t.model_fields}
    assert len(names) > 30 and names - declared == {"previous"}
