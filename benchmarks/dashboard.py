"""What the dashboard costs, and how soon a control takes effect. Run it on an idle machine.

In a real kernel, which sends every picture to its client, an agent trains in turn with
`learn(display=False)` and under the dashboard.
"""

import sys

import nbformat
from nbclient import NotebookClient

SECONDS, ROUNDS = 5, 5
AGENTS = {
    "DQN, compiled": 'rlnb.DQN("CartPole-v1", seed=0)',
    "PPO, compiled": 'rlnb.PPO("CartPole-v1", seed=0)',
    "DQN, hosted": 'rlnb.DQN("CartPole-v1", seed=0, loop="hosted")',
    "Q-learning, gridworld": 'rlnb.QLearning("rlnb/FourRooms-v0", seed=0)',
    "A3C": 'rlnb.A3C("CartPole-v1", seed=0)',
}


def measure(name: str, agent: object) -> str:
    import statistics
    import time

    import rlnb

    assert isinstance(agent, rlnb.DQN | rlnb.PPO | rlnb.QLearning | rlnb.A3C)
    board, ratios, delays = rlnb.dashboard(agent), [], []
    board.run(5000)  # compiles
    for _ in range(ROUNDS):
        first, started = agent.steps, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < SECONDS:
            agent.learn(max(2000, int((agent.steps - first) / (elapsed + 0.1))), display=False)
        plain = (agent.steps - first) / elapsed

        first, started = agent.steps, time.perf_counter()
        board.start()
        for gamma in [0.98, 0.99] * 2:
            time.sleep(SECONDS / 4)
            moved, board.controls["gamma"].value = time.perf_counter(), gamma
            while agent.config.gamma != gamma:
                time.sleep(0.005)
            delays.append(time.perf_counter() - moved)
        ratios.append((agent.steps - first) / (time.perf_counter() - started) / plain)
        board.pause()
        board._turns.join()  # noqa: SLF001
    board.close()
    cost, delay = 1 - statistics.median(ratios), statistics.median(delays)
    return f"| {name} | {plain:,.0f} | {cost:.0%} | {delay:.2f} | {max(delays):.2f} |"


def main() -> None:
    print("| Agent | Steps a second without it | Cost | Delay, median, s | Longest, s |")
    print("|---|--:|--:|--:|--:|")
    for name, code in AGENTS.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        cell = (
            f"import rlnb, runpy; print(runpy.run_path({__file__!r})['measure']({name!r}, {code}))"
        )
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
        NotebookClient(notebook, timeout=600).execute()
        print(notebook.cells[0].outputs[-1].text, end="", flush=True)


if __name__ == "__main__":
    main()
