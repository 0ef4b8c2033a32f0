"""Makes a process that Spark launched import PySpark from compiled files."""

import sys
from pathlib import Path


def prefer_installed_pyspark() -> None:
    """Remove Spark's archives from `sys.path`, if PySpark is installed at their location.

    Spark puts `pyspark.zip` first. It holds no bytecode, so each process would compile it again.
    """
    if "pyspark" in sys.modules:
        return
    for entry in list(sys.path):
        if Path(entry).parts[-4:] != ("pyspark", "python", "lib", "pyspark.zip"):
            continue
        package_directory = Path(entry).parents[2]
        search_directories = {Path(other).resolve() for other in sys.path}
        if package_directory.parent.resolve() in search_directories:
            sys.path[:] = [
                other for other in sys.path if not Path(other).is_relative_to(package_directory)
            ]
