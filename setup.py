"""Finds the packages, and adds the compiled probes to them. All else is in pyproject.toml."""

import runpy
import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

PROBES = Path(__file__).resolve().parent / "probes"


class BuildWithProbes(build_py):
    def run(self) -> None:
        package = Path(self.build_lib, "fumehood")
        # setuptools would ship whatever an earlier build left there, even a module since deleted.
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        target = PROBES if self.editable_mode else package / "probes"
        runpy.run_path(str(PROBES / "build.py"))["compile_probes"](target)


packages = find_packages(PROBES.parent, exclude=("benchmarks*", "demo*", "tests*"))
setup(packages=[f"fumehood.{name}" for name in packages], cmdclass={"build_py": BuildWithProbes})
