"""Fixtures for the whole suite."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from cat_engine.cli.app import main
from tests.support import need

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Keep the tests, and the programs that they start, out of the user's own data folder."""
    home = tempfile.TemporaryDirectory()
    config.add_cleanup(home.cleanup)
    os.environ["CAT_ENGINE_HOME"] = home.name


@pytest.fixture(scope="session")
def data():
    """The folder of real data and other programs' results, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    need(folder.is_dir(), "the reference data in ../shared/data")
    return folder


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `cat-engine` in this process: `cli("bank", "show", path).out`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Ran(stop.value.code or 0, *capsys.readouterr())

    return run
