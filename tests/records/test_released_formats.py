"""Files from earlier releases. Never rewrite them: add new ones for a new version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation
from helpers import Counting, all_variables, train
from own_tasks import SAVED_BY_VERSION_1, two_heads

import rlnb
from rlnb.loading import ALGORITHMS
from rlnb.memory import disk
from rlnb.records import checkpoint, population_file, runs
from rlnb.training import migrations

FIXTURES = Path(__file__).parent.parent / "fixtures"
CONVENTIONS_1 = FIXTURES / "checkpoint_v2/conventions_1"


def test_every_agent_has_one_in_the_current_version():
    found = FIXTURES.glob(f"checkpoint_v{checkpoint.VERSION}*/*.rlnb")
    assert {path.stem for path in found} == set(ALGORITHMS)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.rlnb")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_it_opens_whole(path):
    agent = rlnb.load(path)
    _, arrays = migrations.upgraded(*checkpoint.read(path))
    variables = all_variables(agent)
    for name in (name for name in arrays if name.startswith("state/")):
        np.testing.assert_array_equal(
            variables[name.removeprefix("state/")], arrays[name], err_msg=name
        )

    # What the release that wrote the file said of it.
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    assert agent.steps == expected["steps"]
    questions = {
        "value": agent.value,
        "probabilities": agent.action_probabilities,
        "planned_return": lambda x: agent.predict(x)[1]["planned_return"],
    }
    (asked,) = questions.keys() & expected.keys()
    assert questions[asked](expected["observation"]) == pytest.approx(expected[asked], rel=1e-4)
    sums = {str(step): sum(map(np.sum, x)) for step, x in agent.history.weights.items()}
    assert sums == pytest.approx(expected.get("weights", {}))
    assert agent.history.episodes.reward.tolist() == expected["rewards"]
    losses = agent.history.updates[expected.get("loss_name", "loss")]
    assert losses.tolist() == pytest.approx(expected["losses"])
    assert agent.history.changes.values.tolist() == expected["changes"]
    assert len(agent.history.evaluations) == expected["evaluations"]
    if "best" in expected:
        assert agent.best().steps == expected["best"]
    if path.stem == "DQN":
        assert len(train(agent, 100).history.updates) > len(expected["losses"])


@pytest.mark.parametrize("version", range(1, disk.VERSION + 1))
def test_a_replay_file_opens_whole(version, tmp_path):
    memory = rlnb.ReplayMemory.open(shutil.copy(FIXTURES / f"replay_v{version}.h5", tmp_path))
    batch = memory[:]
    assert batch.observation["observations"][..., 0].tolist() == [[1, 2], [2, 3], [4, 4], [4, 5]]
    assert batch.next_observation["observations"][:, 1, 0].tolist() == [3, 3.5, 5, 6]
    assert batch.observation["rewards"][:, 0].tolist() == [1, 2, 0, 4]
    assert (batch.action.tolist(), batch.terminated.tolist()) == ([0, 1, 0, 1], [0, 1, 0, 0])
    assert batch.next_action_mask.tolist() == [[True, False]] * 4
    assert memory.to_frame().priority.tolist() == pytest.approx([1, 1, 1, 9], abs=1e-3)
    assert memory.reward_terms == ({"sales": 2.0, "waste": -0.5} if version > 1 else {})


@pytest.mark.filterwarnings("ignore:Too few seeds")
@pytest.mark.parametrize("version", range(1, runs.VERSION + 1))
def test_a_sweep_opens_whole(version):
    folder = FIXTURES / f"sweep_v{version}"
    sweep, expected = rlnb.load_sweep(folder), json.loads((folder / "expected.json").read_text())
    assert json.loads(sweep.results.to_json(orient="records")) == expected["results"]
    assert sweep.plot().axes[0].lines[0].get_ydata() == pytest.approx(expected["curve"])
    assert rlnb.compare(folder, score="training").summary["mean"].tolist() == pytest.approx(
        expected["training"]
    )
    for name, curve in expected.get("curves", {}).items():
        assert sweep.plot(name).axes[0].lines[0].get_ydata() == pytest.approx(curve)


@pytest.mark.filterwarnings("ignore:.*normalize_observations")
@pytest.mark.parametrize("name", SAVED_BY_VERSION_1)
def test_version_1_keeps_its_network_and_scaling(name, tmp_path):
    folder, (env, model) = FIXTURES / "checkpoint_v1/own_tasks", SAVED_BY_VERSION_1[name]
    expected = json.loads((folder / "expected.json").read_text())[name]
    rlnb.load(folder / f"{name}.rlnb", env=env, model=model).fork().save(tmp_path / "again")
    agent, seen = (
        rlnb.load(tmp_path / "again", env=env, model=model, eager=True),
        expected["observations"],
    )
    np.testing.assert_allclose(agent.value(seen), expected["values"], rtol=1e-4)
    np.testing.assert_allclose(agent.predict(seen)[0], expected["actions"], rtol=1e-4)
    if "probabilities" in expected:
        found = agent.action_probabilities(seen)
        np.testing.assert_allclose(found, expected["probabilities"], atol=1e-5)
    assert agent.evaluate(3).mean == pytest.approx(expected["reward"])

    # The second release opened that file and saved it again, with `conventions=1`.
    resaved = rlnb.load(CONVENTIONS_1 / f"{name}.rlnb", env=env, model=model, eager=True)
    assert resaved.config == agent.config
    np.testing.assert_array_equal(resaved.value(seen), agent.value(seen))


def test_conventions_1_holds_for_a_policy_whose_settings_are_not_the_agents(tmp_path):
    """Its means are in the task's units, and are not scaled to the bounds of 16 and 28."""
    expected = json.loads((CONVENTIONS_1 / "expected.json").read_text())["cloning"]
    rlnb.load(CONVENTIONS_1 / "cloning.rlnb").fork().save(tmp_path / "again")
    agent = rlnb.load(tmp_path / "again", eager=True)
    assert agent.predict(expected["observation"])[0] == pytest.approx(expected["action"], rel=1e-4)


def test_an_earlier_checkpoint_is_saved_again_as_todays_with_its_best(tmp_path):
    old = rlnb.load(FIXTURES / "checkpoint_v1/QLearning.rlnb")
    old.save(tmp_path / "again")
    header, _ = checkpoint.read(tmp_path / "again")
    assert header["version"] == checkpoint.VERSION
    assert header["best"]["models"] == header["models"]
    assert header["best"]["settings"]["mask_source"] == "info"
    assert "conventions" not in json.dumps(header)
    again = rlnb.load(tmp_path / "again")
    np.testing.assert_array_equal(again.best().table, old.best().table)


def test_version_3_keeps_the_tasks_parameters_the_rewards_terms_and_the_health():
    folder = FIXTURES / "checkpoint_v3/task_settings"
    expected = json.loads((folder / "expected.json").read_text())["task_settings"]
    agent = rlnb.load(folder / "task_settings.rlnb")
    parameters = agent.task_parameters
    assert (parameters["env__length"], parameters["env__gravity"]) == (0.75, 5)
    assert agent.history.changes.values.tolist() == expected["changes"]
    assert list(agent.history.health["step"]) == [40]
    steps = agent.memory[:]
    assert set(steps.reward[steps.weight > 0]) == {2}  # also those that were paid 0.5


def test_version_3_keeps_hindsight():
    folder = FIXTURES / "checkpoint_v3/hindsight"
    expected = json.loads((folder / "expected.json").read_text())["DQN"]
    agent = rlnb.load(folder / "DQN.rlnb", eager=True)
    assert agent.value(expected["observation"]) == pytest.approx(expected["value"], rel=1e-4)
    assert agent.step().notes["relabelling"]["chosen"].any()


@pytest.mark.parametrize("name", ["DQN", "QRDQN"])
def test_version_3_keeps_recurrent_layers_and_their_stored_states(name):
    folder = FIXTURES / "checkpoint_v3/recurrent"
    expected = json.loads((folder / "expected.json").read_text())[name]
    agent = rlnb.load(folder / f"{name}.rlnb", eager=True)
    assert agent.value(expected["observation"]) == pytest.approx(expected["value"], rel=1e-4)
    assert agent.memory[:].extras["state"].any(axis=1).mean() > 0.5


def test_version_3_keeps_the_test_task_the_frozen_layers_and_its_replay_file(tmp_path):
    folder = shutil.copytree(FIXTURES / "checkpoint_v3/own_tasks", tmp_path / "own_tasks")
    expected = json.loads((folder / "expected.json").read_text())["own_model"]
    model = two_heads("softmax")
    model.layers[-1].trainable = False
    agent = rlnb.load(folder / "own_model.rlnb", model=model, eager=True)
    assert agent.value(expected["observation"]) == pytest.approx(expected["value"], rel=1e-4)
    assert len(agent.model.non_trainable_weights) == 2

    with rlnb.load(folder / "replay_file.rlnb") as agent:
        assert len(agent.memory) == 60
        assert agent._run.files.missing_replay == ""  # as the file's digest is the saved one

    agent = rlnb.load(FIXTURES / "checkpoint_v3/QLearning.rlnb")
    assert (
        agent._run.eval_task.tensor_env.arguments()
        == rlnb.Gridworld("S..G\n....\n....").arguments()
    )


@pytest.mark.parametrize(
    ("stored", "is_first_release"),
    [
        ({"version": 1}, True),
        ({"version": 2}, True),  # begun by the first release, and added to by the second
        ({"version": 2, "conventions": 2, "fixed": {"conventions": 1}}, True),
        ({"version": 2, "conventions": 2}, False),
        ({"version": 3}, False),
    ],
)
def test_an_earlier_sweep_implies_the_settings_of_its_runs(stored, is_first_release):
    known = rlnb.PPO.Settings.kinds()
    header = migrations.upgraded_sweep({"fixed": {}} | stored, known)
    assert "conventions" not in json.dumps(header)
    config = rlnb.PPO.Settings(**header.get("implied", {}))
    assert config.adapt_to_task != is_first_release
    assert (config.log_std_units == "actions") == is_first_release
    rewritten = header | {"version": runs.VERSION}
    assert migrations.upgraded_sweep(rewritten, known) == rewritten


def test_a_wrappers_statistics_are_restored():
    env = NormalizeObservation(Counting(4))
    rlnb.load(FIXTURES / "checkpoint_v2/own_tasks/normalised.rlnb", env=env)
    assert (*env.obs_rms.mean, *env.obs_rms.var) == pytest.approx((2, 2), abs=0.05)  # of 0 to 4


@pytest.mark.parametrize("version", range(1, population_file.VERSION + 1))
def test_a_population_opens_whole(version):
    population = rlnb.load_population(FIXTURES / f"population_v{version}.rlnb")
    assert population.labels == ["gamma=0.5"] * 2 + ["gamma=0.25"] * 2
    assert (population.seeds, population.steps) == ([3, 4, 3, 4], 2000)
    # The map is in the file, and its goal is three steps from the start.
    assert [member.value(0) for member in population] == [0.25, 0.25, 0.0625, 0.0625]
    assert population.evaluate(1).rewards.tolist() == [1] * 4
    assert all(history.episodes.length.sum() > 1800 for history in population.histories)
