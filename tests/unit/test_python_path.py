import os
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest

SCRIPT = """
from segmill.python_path import prefer_installed_pyspark
prefer_installed_pyspark()
from importlib.util import find_spec
print(find_spec("pyspark").origin)
"""


@pytest.mark.parametrize("is_installed_spark", [True, False])
def test_only_the_installed_sparks_zip_is_bypassed(tmp_path, is_installed_spark):
    spark_home = Path(pyspark.__file__).parent
    if not is_installed_spark:
        (tmp_path / "pyspark").symlink_to(spark_home)
        spark_home = tmp_path / "pyspark"
    zip_path = spark_home / "python/lib/pyspark.zip"
    search_path = os.pathsep.join([str(zip_path), os.environ.get("PYTHONPATH", "")])
    origin = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], env=os.environ | {"PYTHONPATH": search_path}, text=True
    )
    expected = pyspark.__file__ if is_installed_spark else f"{zip_path}/pyspark/__init__.py"
    assert origin.strip() == expected
