"""Metadata is in pyproject.toml. Here conf/ joins the package, for the demo and the playbooks."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages("lib"), "segmill.conf"],
    package_dir={"segmill": "lib/segmill", "segmill.conf": "conf"},
)
