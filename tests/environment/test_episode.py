from pathlib import Path

import pytest

from ghnorth.environment.episode import Episode, run_episode
from ghnorth.environment.run import Run
from ghnorth.errors import InputError
from ghnorth.gym_env import GreenhouseEnv
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth.results.storage.directory import lock_directory
from ghnorth.trace import ANSWERED, Ending
from support.live_page import PageClient


def create_episode():
    return Episode(Run(load_scenario("baseline", {"days": 3}).scenario, seed=0))


def irrigate_zone_one(greenhouse):
    greenhouse.irrigate(1, 5)


def test_step_same_calls_gives_trace_of_run_episode():
    episode = create_episode()
    rounds = [episode.reset()]
    while rounds[-1]:
        irrigate_zone_one(episode.greenhouse)
        rounds.append(episode.step())
    assert [item and item.number for item in rounds] == [1, 2, 3, None]
    assert episode.run.trace == run_episode(create_episode(), irrigate_zone_one).trace


def test_step_between_rounds_runs_after_round_ends_and_before_time_passes():
    episode, states = create_episode(), []
    episode.reset()
    run, minute = episode.run, episode.run.world.clock.minute
    episode.step(between_rounds=lambda: states.append((run.round, run.world.clock.minute)))
    assert states == [(None, minute)]


@pytest.mark.parametrize(("ending", "expected"), [(ANSWERED, []), (Ending("stuck"), ["fallback"])])
def test_step_with_fallback_calls_it_only_for_unanswered_round(ending, expected):
    episode = create_episode()
    episode.fallback = irrigate_zone_one
    episode.reset()
    episode.step(ending)
    assert [event.by for event in episode.run.trace if event.event == "call"] == expected


def save_gym_episode():
    env = GreenhouseEnv(days=1)
    env.reset(seed=0)
    env.step([10] * 6)
    env.save("out")


def save_live_run():
    page = PageClient()
    page.post_and_wait("/step", pace="round")
    page.post_and_wait("/save")


@pytest.mark.parametrize("save", [save_gym_episode, save_live_run])
def test_save_interactive_run_writes_report_under_lock(save, monkeypatch):
    locked_directories = []

    def check_lock(results, directory):
        with pytest.raises(InputError, match="Another ghnorth"), lock_directory(directory):
            pass
        locked_directories.append(directory)

    for module in ("web.live", "reports.report"):
        monkeypatch.setattr(f"ghnorth.{module}.write_report", check_lock)
    save()
    assert [Path(path, "metrics.csv").exists() for path in locked_directories] == [True]
