"""Packages the tool alone. polywheel-ops is built by the tool, from `[tool.polywheel]`."""

from setuptools import find_namespace_packages, setup

setup(
    package_dir={"": "python"},
    packages=find_namespace_packages(
        "python", include=["polywheel", "polywheel.*"], exclude=["*.__pycache__"]
    ),
    package_data={"": ["*"]},
    exclude_package_data={"": ["*.pyc"]},
    options={"build": {"build_base": "build/setuptools"}},
)
