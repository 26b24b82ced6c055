"""The work that `speed.py` times, in each library's own words."""

from typing import Any, NamedTuple

Settings = dict[str, Any]


class Workload(NamedTuple):
    algorithm: str
    steps: int  # timed, after the warm-up
    n_envs: int
    shared: Settings  # what has the same name in rlnb and Stable-Baselines3
    rlnb: Settings
    sb3: Settings | None = None  # None leaves the peer out
    rejax: Settings | None = None
    sbx: Settings | None = None
    loops: tuple[str, ...] = ("compiled", "hosted")
    env: str = "CartPole-v1"
    warm_up: int = 2048


ACTOR_CRITIC = {"gamma": 0.99, "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5}
PLAIN = {"hidden": (64, 64), "normalize_rewards": False}

DQN = Workload(
    "DQN",
    steps=20_480,
    n_envs=1,
    shared={
        "learning_rate": 1e-3,
        "gamma": 0.99,
        "batch_size": 32,
        "train_freq": 4,
        "gradient_steps": 1,
        "buffer_size": 100_000,
        "learning_starts": 1000,
        "target_update_interval": 250,
        "max_grad_norm": 10,
    },
    rlnb={"hidden": (64, 64), "epsilon": 0.1, "double": False, "td_steps": 1, "td_loss": "huber"},
    sb3={"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1},
    rejax={
        "num_envs": 4,  # it updates after every step, so 4 environments make that 1 update in 4
        "agent_kwargs": {"activation": "relu"},
        "batch_size": 32,
        "buffer_size": 100_000,
        "fill_buffer": 1000,
        "target_update_freq": 250,
        "polyak": 0.0,
        "ddqn": False,
        "eps_start": 0.1,
        "eps_end": 0.1,
    },
)
A2C = Workload(
    "A2C",
    steps=40_000,
    n_envs=8,
    shared=ACTOR_CRITIC
    | {"learning_rate": 7e-4, "n_steps": 5, "gae_lambda": 1.0, "normalize_advantage": False},
    rlnb=PLAIN | {"optimizer": "rmsprop"},
    sb3={},
)


def ppo(n_envs: int, n_steps: int, **more: Any) -> Workload:
    """4 epochs of 4 minibatches."""
    both = {"gae_lambda": 0.95, "ent_coef": 0.0, "vf_coef": 0.5}
    shared = {"learning_rate": 1e-3, "n_steps": n_steps, "n_epochs": 4, "clip_range": 0.2}
    shared["batch_size"] = n_envs * n_steps // 4
    rejax = {"num_envs": n_envs, "num_steps": n_steps, "num_epochs": 4, "num_minibatches": 4}
    return Workload(
        "PPO",
        n_envs=n_envs,
        shared=ACTOR_CRITIC | both | shared,
        rlnb=PLAIN,
        rejax=both | rejax | {"agent_kwargs": {"activation": "tanh"}},
        **more,
    )


def off_policy(algorithm: str, width: int, steps: int, env: str = "Pendulum-v1") -> Workload:
    """An update for each step, with a batch as large as a layer is wide."""
    shared = {"learning_rate": 1e-3, "gamma": 0.98, "tau": 0.005, "batch_size": width}
    shared |= {"buffer_size": 100_000, "learning_starts": 500, "train_freq": 1, "gradient_steps": 1}
    peers = {"policy_kwargs": {"net_arch": [width] * 2}}
    ours = {"temperature": 1.0} if algorithm == "SAC" else {"action_noise": 0.1}
    loops = ("compiled", "hosted") if env == "Pendulum-v1" else ("hosted",)
    ours |= {"hidden": (width,) * 2}  # type: ignore[dict-item]
    return Workload(algorithm, steps, 1, shared, ours, peers, None, peers, loops, env, 700)


WORKLOADS = {
    "DQN": DQN,
    "DQN-16": DQN._replace(
        shared=DQN.shared | {"train_freq": 16, "gradient_steps": 4}, rejax=None, loops=("hosted",)
    ),
    "A2C": A2C,
    "PPO": ppo(8, 128, steps=102_400, sb3={}, loops=("compiled", "compiled-1", "hosted")),
    "PPO-4096": ppo(4096, 16, steps=20 * 65_536, warm_up=65_536, loops=("compiled",)),
    "SAC": off_policy("SAC", 64, 1500),
    "SAC-256": off_policy("SAC", 256, 600)._replace(loops=("hosted",), sbx=None),
    "TD3": off_policy("TD3", 64, 1500),
    "Pong": DQN._replace(
        env="ALE/Pong-v5",
        steps=800,
        warm_up=200,
        shared=DQN.shared | {"learning_rate": 1e-4, "buffer_size": 10_000, "learning_starts": 100},
        rlnb=DQN.rlnb
        | {
            "convolutions": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
            "hidden": 512,
            "dueling": False,
            "prioritized": False,
            "subtract_background": False,
        },
        rejax=None,
        loops=("hosted",),
    ),
}
# Long enough to learn something, so it is run only when it is named.
ON_REQUEST = {"MuJoCo": off_policy("SAC", 64, 14_300, "InvertedPendulum-v5")._replace(sbx=None)}
