"""One run of d3rlpy for offline.py: python offline_d3rlpy.py TASK LOGS.npz SEED UPDATES

It has no discrete IQL, so there it runs DiscreteCQL. It gets rlnb's networks, batch, learning rate
and τ, as its own defaults are for far longer runs. The expectile is 0.7 in both.
"""

import json
import sys
import time

import d3rlpy
import numpy as np
import torch
from d3rlpy import preprocessing
from offline_logs import score


def algorithm(is_continuous: bool) -> d3rlpy.algos.QLearningAlgoBase:
    layers = d3rlpy.models.VectorEncoderFactory([64, 64])
    shared = {"batch_size": 256, "observation_scaler": preprocessing.StandardObservationScaler()}
    if not is_continuous:
        return d3rlpy.algos.DiscreteCQLConfig(
            encoder_factory=layers, learning_rate=1e-3, target_update_interval=50, **shared
        ).create()
    return d3rlpy.algos.IQLConfig(
        actor_encoder_factory=layers,
        critic_encoder_factory=layers,
        value_encoder_factory=layers,
        actor_learning_rate=1e-3,
        critic_learning_rate=1e-3,
        tau=0.02,
        action_scaler=preprocessing.MinMaxActionScaler(),
        reward_scaler=preprocessing.ReturnBasedRewardScaler(multiplier=1000.0),  # as in the paper
        **shared,
    ).create()


def main(task: str, file: str, seed: str, updates: str) -> None:
    torch.set_num_threads(1)
    d3rlpy.seed(int(seed))
    logs = dict(np.load(file))
    started = time.process_time()
    steps = logs["observation"], logs["action"], logs["reward"], logs["terminated"]
    data = d3rlpy.dataset.MDPDataset(*steps, timeouts=logs["truncated"] & ~logs["terminated"])
    agent = algorithm(logs["action"].dtype.kind == "f")
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    agent.fit(data, n_steps=int(updates), n_steps_per_epoch=int(updates), **quiet)
    seconds = time.process_time() - started
    print(json.dumps([score(task, agent.predict), seconds]))


if __name__ == "__main__":
    main(*sys.argv[1:])
