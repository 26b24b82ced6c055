"""What each lesson says of its results, speeds apart. Arguments are the lesson's variables."""

import inspect

import numpy as np

import rlnb


def check(lesson, variables):
    claims = globals()[lesson[3:]]
    claims(*(variables[name] for name in inspect.signature(claims).parameters))


def late_reward(agents, episodes=30):
    return np.mean([agent.history.episodes.reward.tail(episodes).mean() for agent in agents])


def first_agent(agent, myopic, q):
    assert agent.evaluate(100).mean >= 475
    assert late_reward([agent], 10) >= 475
    assert myopic.evaluate().mean < 300
    assert myopic.history.updates.mean_q.iloc[-1] < 3
    assert q.argmax(1)[[0, 2]].tolist() == [0, 1]


def exploration(runs, bandit):
    late = {
        name: np.mean([bandit.means.max() - a.history.episodes.reward[500:].mean() for a in agents])
        for name, agents in runs.items()
    }
    assert late["greedy"] > late["ε = 0.1"] > max(late["optimistic"], late["UCB, c = 1"]), late


def values_on_a_gridworld(axes):
    greedy = [float(ax.get_title("left").split()[-3]) for ax in axes]
    training = [float(ax.get_title("left").split()[1]) for ax in axes]
    assert greedy[0] == -13 > greedy[1], greedy
    assert training[1] > training[0], training


def dqn_from_scratch(plateaus, scores, random_score):
    assert 0.9 < plateaus[99] < 1.4, plateaus[99]
    assert plateaus[99] + 0.5 < plateaus[199] < plateaus[299] - 0.5
    assert np.mean(scores[-31:-1]) > 3 * random_score, scores[-31:]


def inside_dqn(runs):
    late = {name: late_reward(agents) for name, agents in runs.items()}
    assert late["no replay"] < late["DQN"], late
    assert min(late["8 steps"], late["all four"]) > 1.3 * late["DQN"], late
    assert max(a.history.updates.mean_q.max() for a in runs["no target network"]) > 100
    medians = runs["all four"][0].memory.to_frame().groupby("terminated").priority.median()
    assert medians[True] > medians[False], medians


def tuning_by_hand(agent, board, crowd, shorter):
    faster = board.agent
    assert shorter.gain_over(crowd).high < 0
    assert agent.history.updates.mean_q.max() < 5 < faster.history.updates.mean_q.iloc[-1]
    assert faster.evaluate().mean > 3 * agent.evaluate().mean
    assert late_reward([faster]) > 4 * late_reward([agent])


def policy_gradients(groups, pendulum, agent):
    clipped, free = groups.values()
    assert min(late_reward([one], 20) for one in clipped) > 200
    assert late_reward(clipped) > 1.5 * late_reward(free)
    assert pendulum.evaluate(30).mean > -300
    assert agent.evaluate(30).mean > 300


def debugging_an_agent(MyDQN, step, ended, hasty, lost, wild):
    assert rlnb.check(MyDQN).passed
    assert step.returns[ended].mean() > 2
    assert "Diverging Q" in repr(rlnb.diagnose(hasty))
    assert "No reward seen" in repr(rlnb.diagnose(lost))
    assert "✗" in repr(rlnb.diagnose(wild))


def seeds_sweeps_and_tuning(by_seed, runs):
    assert 0 < (by_seed.loc[0.002] > by_seed.loc[0.001]).sum() < 10
    means = runs.results.groupby("learning_rate").reward.mean()
    assert means.idxmax() in (1e-3, 1e-2), means


def your_own_task_and_model(at_random, agent, contest, orders, exported):
    trained = agent.evaluate(30)
    assert trained.missed < at_random.missed
    assert trained.wasted < at_random.wasted
    assert contest.summary["low"]["PPO"] > contest.summary["high"]["rule"], contest
    stocked = orders["8 of each in stock"]
    assert sum(stocked["Sat"]) > sum(stocked["Tue"]) == 0, orders
    assert exported[0].tolist() == agent.predict({"stock": [3, 0], "day": 5})[0].tolist()


def hidden_state(scores, remembering):
    assert scores["no memory"] == -1, scores
    assert min(scores["a history"], scores["the belief"]) > 0.9, scores
    state, actions = None, []
    for heard in 0, 1, 2, 1, 1, 1:
        action, state = remembering.predict(heard, state)
        actions.append(action)
    assert actions[:4] == [0] * 4, actions
    assert 2 in actions, actions


def learning_from_pixels(live, player):
    assert live.reward.mean() < -18
    assert player.evaluate(2).mean >= 0


def asynchrony_and_batching(lag, rows):
    assert 0 == lag[1] < lag[2] < lag[4] < lag[8], lag
    assert rows[1].prediction_batch < rows[4].prediction_batch < rows[12].prediction_batch


def visual_navigation(agent, fourth):
    own, other = (agent.evaluate(200, env=env).means["success_rate"] for env in (None, fourth))
    assert own > 0.9 > 0.6 > other, (own, other)


def the_virtual_rat(scaled, lengths, shares, rewarded):
    def costs(trials):
        return trials.summary()["mean"][["pro_cost", "anti_cost"]].to_numpy()

    assert (costs(scaled[1]) > costs(scaled[0.5])).all()
    assert (costs(scaled[0.5]) > costs(scaled[0]) + 0.5).all()
    assert (costs(lengths[5]) < costs(lengths[30])).all()
    assert (costs(shares[0]).argmax(), costs(shares[1]).argmax()) == (1, 0)
    assert rewarded.evaluate(50, deterministic=False).means["accuracy"] > 0.9
