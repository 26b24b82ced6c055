"""What users of Stable-Baselines3 paste in."""

import numpy as np
import pytest
from helpers import assert_identical, small_dqn, train, weights
from optree import tree_map

import rlnb
from rlnb.backend.frameworks import tf

PPO = {"seed": 0, "n_envs": 2, "n_steps": 16, "batch_size": 8, "n_epochs": 3, "hidden": 8}


def net_arch(**parts):
    return {"policy_kwargs": {"net_arch": parts}}


def test_tau_moves_the_target_part_of_the_way():
    agent = train(small_dqn(learning_rate=0.01, tau=0.25, target_update_interval=4), 40)
    before = np.concatenate([w.numpy().ravel() for w in agent.target_network.weights])
    train(agent, 4)
    after = np.concatenate([w.numpy().ravel() for w in agent.target_network.weights])
    assert abs(weights(agent) - before).max() > 0.01
    np.testing.assert_allclose(after, 0.75 * before + 0.25 * weights(agent), atol=1e-6)


@pytest.mark.thorough
def test_gradient_steps_of_minus_one_is_one_for_each_step():
    agent = train(small_dqn(gradient_steps=-1, n_envs=2, train_freq=(3, "step")), 60)
    assert agent.step().updates == 6


@pytest.mark.thorough
@pytest.mark.parametrize("eager", [False, True])
def test_target_kl_ends_an_update_early(eager):
    agent = rlnb.PPO("CartPole-v1", learning_rate=0.01, eager=eager, **PPO)
    assert agent.step().updates == 12
    agent.set(target_kl=1e-9)  # the first minibatch has not moved yet, and the second has
    step = agent.step()
    assert step.updates == 2
    assert step.figures["learning_rate"] == pytest.approx(0.01)


def test_clip_range_vf_stops_the_push_on_the_value():
    agent = rlnb.PPO("CartPole-v1", clip_range_vf=0.5, eager=True, **PPO)
    rollout = tree_map(tf.constant, agent.collect())
    with agent._run.learner.live():
        batch = agent.experience(rollout)
        # V has gone up by 2 since, which counts as 0.5, and the returns are 3 above the old V.
        batch = batch._replace(old_value=batch.old_value - 2, returns=batch.old_value + 1)
        assert float(agent.loss(batch)[1]["value_loss"]) == pytest.approx(2.5**2)


def test_policy_kwargs():
    class ReLU:
        pass

    def widths(agent):
        return sorted(layer.units for layer in agent.model.layers[1:])

    assert widths(rlnb.DQN("CartPole-v1", policy_kwargs={"net_arch": [5, 7]})) == [2, 5, 7]
    keywords = {"net_arch": {"pi": [5], "vf": [7, 9]}, "activation_fn": ReLU}
    agent = rlnb.PPO("CartPole-v1", policy_kwargs=keywords)
    assert (widths(agent), agent.config.activation) == ([1, 2, 5, 7, 9], "relu")


@pytest.mark.parametrize("cls", [rlnb.SAC, rlnb.TD3])
def test_the_actor_and_the_critics_may_have_layers_of_their_own(cls):
    def widths(network):
        return [layer.units for layer in network.model.layers if hasattr(layer, "units")][:-1]

    agent = cls("Pendulum-v1", buffer_size=200, **net_arch(pi=[5], qf=[7, 9]))
    assert widths(agent.actor) == [5]
    assert [widths(critic) for critic in agent.critics + agent.target_critics] == [[7, 9]] * 4


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [  # where PyTorch 2.13's optimisers take the weights, with Stable-Baselines3's arguments
        ({"rms_prop_eps": 1e-5}, [0.1728544, -0.5741715]),
        ({"use_rms_prop": True}, [0.1728544, -0.5741715]),
        ({"use_rms_prop": False}, [-0.01128177, -0.1725802]),
    ],
)
def test_a2cs_optimisers_take_the_same_steps(keywords, expected):
    optimizer = rlnb.A2C.Settings(**keywords).optimizer
    position, moments = tf.zeros(2), (tf.zeros(2), tf.zeros(2))
    for count, gradient in enumerate([[1e-4, 1.0], [-3e-4, 0.5], [2e-5, -2.0]], 1):
        direction, moments = optimizer.direction(tf.constant(gradient), moments, float(count))
        position -= 0.1 * direction
    np.testing.assert_allclose(position, expected, rtol=1e-4)


def test_sacs_targets_move_once_in_target_update_interval_gradient_steps():
    small = {"hidden": 4, "batch_size": 4, "buffer_size": 50, "learning_starts": 0, "n_envs": 1}
    agent = rlnb.SAC("Pendulum-v1", seed=0, target_update_interval=3, eager=True, **small)
    moved = []
    for _ in range(5):
        before = agent.target_critics[0].weights[0].numpy()
        train(agent, 1)
        moved.append(bool((agent.target_critics[0].weights[0].numpy() != before).any()))
    assert moved == [True, False, False, True, False]


def test_keywords_that_are_translated():
    assert rlnb.TD3.Settings(action_noise=None).action_noise == 0
    assert rlnb.SAC.Settings(action_noise=None) == rlnb.SAC.Settings()
    for given, meant in ("auto", (1, True)), ("auto_0.1", (0.1, True)), (0.2, (0.2, False)):
        config = rlnb.SAC.Settings(ent_coef=given)
        assert (config.temperature, config.learn_temperature) == meant
    config = rlnb.PPO.Settings(**net_arch(pi=[5]))
    assert (config.hidden, config.value_hidden) == ((5,), ())


def test_a_users_own_setting_is_not_translated():
    class Own(rlnb.SAC.Settings):
        ent_coef = rlnb.setting(0.5)
        action_noise = rlnb.setting(0.5, check=rlnb.core.Number(optional=True))
        rms_prop_eps = rlnb.setting(0.5)

    given = {"ent_coef": 0.1, "action_noise": None, "rms_prop_eps": 0.1}
    assert Own(**given).to_dict() == Own().to_dict() | given


# The keywords of Stable-Baselines3 2.9's constructors, apart from env and seed.
EVERY = "policy learning_rate gamma n_steps tensorboard_log verbose device _init_setup_model"
ON_POLICY = """gae_lambda ent_coef vf_coef max_grad_norm use_sde sde_sample_freq normalize_advantage
    rollout_buffer_class rollout_buffer_kwargs stats_window_size"""
OFF_POLICY = """buffer_size learning_starts batch_size tau train_freq gradient_steps
    replay_buffer_class replay_buffer_kwargs optimize_memory_usage stats_window_size"""
KEYWORDS = {
    "PPO": f"{ON_POLICY} batch_size n_epochs clip_range clip_range_vf target_kl",
    "A2C": f"{ON_POLICY} rms_prop_eps use_rms_prop",
    "DQN": f"""{OFF_POLICY} target_update_interval max_grad_norm
        exploration_fraction exploration_initial_eps exploration_final_eps""",
    "SAC": f"""{OFF_POLICY} action_noise ent_coef target_update_interval target_entropy
        use_sde sde_sample_freq use_sde_at_warmup""",
    "TD3": f"{OFF_POLICY} action_noise policy_delay target_policy_noise target_noise_clip",
    "DDPG": f"{OFF_POLICY} action_noise",
}


@pytest.mark.parametrize("name", KEYWORDS)
def test_every_keyword_works_or_says_what_to_write(name):
    def answer(keyword):
        value = {"tensorboard_log": "logs", "device": "cpu"}.get(keyword, 1)
        is_flag = keyword in ("normalize_advantage", "use_rms_prop")
        try:
            getattr(rlnb, name).Settings(**{keyword: True if is_flag else value})
        except TypeError as error:
            return "advice" if "Here, write" in str(error) else keyword
        return "works"

    assert {answer(x) for x in f"{EVERY} {KEYWORDS[name]}".split()} == {"works", "advice"}


def test_a_function_gets_the_progress_that_remains_in_this_call_of_learn():
    agent = small_dqn(learning_rate=lambda left: 0.01 * left**2, log_every=4)
    updates = train(agent, 200).history.updates
    left = 1 - (updates["step"] - 4) / 200  # at the start of each iteration
    np.testing.assert_allclose(updates["learning_rate"], 0.01 * left**2, rtol=1e-4)
    assert train(agent, 200).history.updates["learning_rate"][len(updates)] == pytest.approx(0.0025)


def test_with_a_budget_it_spans_that_and_is_saved(tmp_path):
    def make():
        return small_dqn(learning_rate=lambda left: 0.01 * left**2, budget=200)

    train(make(), 100).save(tmp_path / "agent")
    assert_identical(train(rlnb.DQN.load(tmp_path / "agent"), 100), train(make(), 200))


def test_load_is_for_the_class(tmp_path):
    (agent := small_dqn()).save(path := tmp_path / "agent")
    assert rlnb.DQN.load(path, "CartPole-v1", gamma=0.5).config.gamma == 0.5
    with pytest.raises(TypeError, match=r"Write agent = rlnb.DQN.load\(path\)"):
        agent.load(path)
    with pytest.raises(TypeError, match="The file holds a DQN"):
        rlnb.PPO.load(path)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: rlnb.PPO("MlpPolicy", "CartPole-v1"), r"write rlnb.PPO\(env\)"),
        (lambda: rlnb.PPO("MlpPolicy", env="CartPole-v1"), r"write rlnb.PPO\(env\)"),
        (lambda: rlnb.PPO("CartPole-v1", verbose=1), "write print_every="),
        (lambda: rlnb.A2C("CartPole-v1", rms_prop_eps=1e-5, optimizer="sgd"), "leave one out"),
        (lambda: rlnb.A2C("CartPole-v1", rms_prop_eps=-1), "rms_prop_eps must be a number"),
        (lambda: rlnb.SAC("Pendulum-v1", ent_coef="auto_high"), "ent_coef must be a number"),
        (lambda: rlnb.SAC("Pendulum-v1", ent_coef=0.1, temperature=1), "leave one out"),
        (lambda: rlnb.SAC("Pendulum-v1", **net_arch(pi=[4], vf=[4])), "dict of pi and qf"),
        (lambda: rlnb.PPO("Pendulum-v1", **net_arch(pi=[4], qf=[4])), "dict of pi and vf"),
        (lambda: rlnb.DQN("CartPole-v1", **net_arch(pi=[4], vf=[4])), "a list of sizes;"),
        (lambda: small_dqn(n_steps=3), "write td_steps="),
        (lambda: small_dqn(exploration_fraction=0.1), "write epsilon=rlnb.linear"),
        (lambda: small_dqn(train_freq=(1, "episode")), "counts steps"),
        (lambda: small_dqn(policy_kwargs={"net_arch": [4]}), "leave one out"),
        (lambda: small_dqn(policy_kwargs={"optimizer_class": 0}), "write optimizer="),
        (lambda: small_dqn(learning_rate=lambda: 0), "share of training that remains"),
        (lambda: small_dqn(learning_rate=lambda left: left - 0.5), "Each value of learning_rate"),
        (lambda: small_dqn().learn(total_timesteps=10), r"write learn\(100_000\)"),
        (lambda: small_dqn().learn(10, step=1), "unexpected keyword argument 'step'"),
    ],
)
def test_anything_else_says_what_to_write(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake()
