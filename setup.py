"""Ships the top-level configs/ folder inside the package. All else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["dinodental", "dinodental.*"]), "dinodental.configs"],
    package_dir={"dinodental": "dinodental", "dinodental.configs": "configs"},
    package_data={"dinodental.configs": ["*/*.yaml"], "dinodental.reporting": ["*.html"]},
    include_package_data=False,
)
