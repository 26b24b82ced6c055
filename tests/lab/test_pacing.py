"""How often the dashboard trains and draws, by a clock that the test moves."""

from types import SimpleNamespace

import pytest
from helpers import small_dqn, train

from rlnb.lab import screen, trainer


@pytest.fixture
def clock(monkeypatch):
    def sleep(seconds):
        clock.now += seconds + 1e-9

    clock = SimpleNamespace(now=100.0, perf_counter=lambda: clock.now, sleep=sleep)
    for module in screen, trainer:
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_a_slow_first_drawing_does_not_hold_up_the_second(clock):
    throttle = screen.Throttle(share=0.01, gap=0.3)
    due = []
    for _ in range(2):
        with throttle.timing():
            clock.sleep(2)
        due.append(throttle.is_due(spare_time=False))
    assert due == [True, False]


@pytest.mark.parametrize("lead", [0, 1000], ids=["level", "catching up"])
def test_an_agent_keeps_to_the_speed_whether_or_not_the_others_train(clock, lead):
    agents = [small_dqn() for _ in range(3)]
    for other in agents[1:] if lead else []:
        train(other, lead)
    pacer, started = trainer.Trainer(speed=100), clock.now
    while pacer.advance(agents, until=500):
        pass
    assert clock.now - started == pytest.approx(5, abs=0.6)
