"""Ships the top-level configs/ and projects/ folders inside the package. All else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(include=["dinodental", "dinodental.*"]),
        *(f"dinodental.{name}" for name in find_packages(include=["configs", "projects", "projects.*"])),
    ],
    package_dir={"dinodental": "dinodental", "dinodental.configs": "configs", "dinodental.projects": "projects"},
    package_data={
        "dinodental.configs": ["*/*.yaml"],
        "dinodental.reporting": ["templates/*.*"],
        "dinodental.web": ["page.html", "**/*.js", "styles/*.css", "vendor/*"],
        "dinodental": ["pretrained/*.onnx", "pretrained/*/*"],
    },
    include_package_data=False,
)
