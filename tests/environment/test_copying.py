import copy
import pickle

import gymnasium
import pytest

from ghnorth.environment.greenhouse import Greenhouse
from ghnorth.gym_env import GreenhouseEnv
from support.runs import start_run

FACTORIES = {
    "Run": start_run,
    "World": lambda: start_run().world,
    "Greenhouse": lambda: Greenhouse(start_run()),
    "GreenhouseEnv": lambda: GreenhouseEnv(days=2),
}


@pytest.mark.parametrize("copy_function", [copy.copy, copy.deepcopy, pickle.dumps])
@pytest.mark.parametrize("class_name", FACTORIES)
def test_copy_simulation_object_raises_type_error(class_name, copy_function):
    with pytest.raises(TypeError, match=f"^{class_name} cannot be copied or pickled"):
        copy_function(FACTORIES[class_name]())


def test_deepcopy_wrapped_environment_raises_type_error():
    with pytest.raises(TypeError, match="GreenhouseEnv cannot be copied"):
        copy.deepcopy(gymnasium.make("GHNorth-v0", days=2))


@pytest.mark.parametrize(("mode", "vector_kwargs"), [("sync", {}), ("async", {"context": "spawn"})])
def test_vector_environment_step_matches_single_environments(mode, vector_kwargs):
    actions = [[10] * 6, [0] * 6]
    expected_rewards = []
    for seed, action in enumerate(actions):
        env = GreenhouseEnv(days=2)
        env.reset(seed=seed)
        expected_rewards.append(env.step(action)[1])
    envs = gymnasium.make_vec("GHNorth-v0", 2, mode, vector_kwargs, days=2)
    try:
        envs.reset(seed=0)
        assert envs.step(actions)[1].tolist() == expected_rewards
    finally:
        envs.close()
