"""rlnb's own Adam against Keras's, on the compiled loop, in CPU seconds.

Each is measured in two new processes: one with an empty cache, and one with what that has left.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

STEPS = {"DQN": 200_000, "PPO": 750_000}


def measure(name: str, whose: str) -> None:
    import rlnb
    from rlnb.backend.frameworks import keras

    cls = getattr(rlnb, name)
    rate = cls("CartPole-v1").config.learning_rate
    optimizer = keras.optimizers.Adam() if whose == "Keras" else "adam"
    started = time.process_time()
    agent = cls("CartPole-v1", seed=0, optimizer=optimizer, learning_rate=rate, health_every=None)
    agent.learn(2000, display=False)
    ready = time.process_time()
    agent.learn(STEPS[name], display=False)
    print(json.dumps([ready - started, STEPS[name] / (time.process_time() - ready)]))


def main() -> None:
    print("| Agent | Adam | Cold start, s | Warm start, s | Steps a CPU second |")
    print("|---|---|--:|--:|--:|")
    for name in STEPS:
        for whose in "rlnb", "Keras":
            with tempfile.TemporaryDirectory() as cache:
                command = [sys.executable, __file__, name, whose]
                env = os.environ | {"RLNB_CACHE": cache}
                outputs = [subprocess.check_output(command, env=env) for _ in range(2)]
            (cold, first), (warm, second) = map(json.loads, outputs)
            speed = (first + second) / 2
            print(f"| {name} | {whose} | {cold:.1f} | {warm:.2f} | {speed:,.0f} |", flush=True)


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
