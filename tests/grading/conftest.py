import shutil
import sys
from unittest.mock import patch

import pytest

import ghnorth
from ghnorth.cli import main
from ghnorth.grading.starter import STARTER_DIRECTORY
from support.mock_servers import irrigate_zone_three, mock_ollama

DEFAULT_REPLIES = irrigate_zone_three(10)


@pytest.fixture(scope="session")
def create_submission(tmp_path_factory):
    """A function that writes results of two days and two seeds, with a mock model server."""

    def run_comparison(*controllers, replies=DEFAULT_REPLIES, **options):
        output_directory = tmp_path_factory.mktemp("results")
        with mock_ollama(replies):
            ghnorth.compare(
                controllers, **{"days": 2, "seeds": 2, "out": output_directory} | options
            )
        return output_directory

    return run_comparison


@pytest.fixture(scope="session")
def valid_submission(create_submission):
    return create_submission(
        "cron",
        "agent",
        "agent:model=mock,label=real",
        f"{STARTER_DIRECTORY / 'controller.py'}:my_script:label=script",
        f"{STARTER_DIRECTORY / 'controller.py'}:my_agent:model=mock,label=loop",
    )


@pytest.fixture
def submission_copy(valid_submission, tmp_path):
    return shutil.copytree(valid_submission, tmp_path / "submission")


@pytest.fixture
def run_cli(capsys):
    def run_main(*arguments):
        with (
            patch.object(sys, "argv", ["ghnorth", *map(str, arguments)]),
            pytest.raises(SystemExit) as exit_info,
        ):
            main()
        return exit_info.value.code, "".join(capsys.readouterr())

    return run_main
