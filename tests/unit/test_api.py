import inspect
import pydoc
import subprocess
import sys

import pytest
import segmill
from segmill.jobs.registry import JOBS
from segmill.options.jobs import OPTIONS_BY_JOB

FUNCTION_NAMES = {name: name for name in OPTIONS_BY_JOB} | {"clv": "estimate_clv"}


def test_registry_and_option_declarations_list_the_same_jobs():
    assert {name: job.options_type for name, job in JOBS.items()} == OPTIONS_BY_JOB


def test_dir_lists_every_job_and_no_submodule():
    assert [name for name in dir(segmill) if not name.startswith("_")] == sorted(segmill.__all__)
    assert set(FUNCTION_NAMES.values()) < set(segmill.__all__)


@pytest.mark.parametrize("job_name", OPTIONS_BY_JOB)
def test_signature_and_help_show_every_option(job_name):
    function, fields = (
        getattr(segmill, FUNCTION_NAMES[job_name]),
        OPTIONS_BY_JOB[job_name].model_fields,
    )
    parameters = inspect.signature(function).parameters
    assert set(parameters) - {"data", "previous"} == set(fields)
    required = {name for name, p in parameters.items() if p.default is inspect.Parameter.empty}
    assert required == {"data", *(name for name, field in fields.items() if field.is_required())}
    help_text = pydoc.render_doc(function)
    assert [name for name in fields if f"        {name}: " not in help_text] == []
    assert "--" not in help_text and "<option" not in help_text


def test_signature_has_types_and_defaults():
    parameters = inspect.signature(segmill.segment).parameters
    assert parameters["k_range"].default == [3, 20]
    assert str(parameters["select"]) == "select: bool = False"
    assert "'kmeans', 'multipass', 'som', 'fuzzy'" in str(parameters["method"])


def test_errors_name_keywords():
    with pytest.raises(segmill.InputError, match="`first_k` requires method='multipass'"):
        segmill.segment("in.csv", first_k=50)
    with pytest.raises(segmill.InputError, match="Unknown option 'exlude'. Did you mean 'exclude'"):
        segmill.segment("in.csv", exlude="a")
    with pytest.raises(segmill.InputError, match="`previous` is a str"):
        segmill.segment("in.csv", previous="out/segments")


def test_command_help_imports_no_heavy_library():
    script = (
        "import sys; from segmill.cli.main import main; main(['segment', '--help']);"
        "print({'pyspark', 'numpy', 'pandas'} & set(sys.modules))"
    )
    stdout = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--k-range" in stdout and stdout.endswith("set()\n")
