"""Returns and advantages. Every tensor is [time, environment]; flags are 0.0 or 1.0."""

from rlnb.backend.flow import scan
from rlnb.backend.frameworks import Tensor, tf
from rlnb.maths.shapes import check_same_shape


def discounted_sum(values: Tensor, discounts: Tensor) -> Tensor:
    """S[t] = values[t] + discounts[t] × S[t + 1], with nothing after the last step."""
    check_same_shape(values=values, discounts=discounts)
    length = values.shape[0]

    def step_back(later: Tensor, i: Tensor) -> tuple[Tensor, Tensor]:
        t = length - 1 - i
        total = tf.gather(values, t) + tf.gather(discounts, t) * later
        return total, total

    return scan(step_back, tf.zeros_like(values[0]), length)[1][::-1]


def n_step_returns(
    reward: Tensor, next_value: Tensor, terminated: Tensor, truncated: Tensor, gamma: Tensor
) -> Tensor:
    """G[t] = r[t] + γ G[t + 1].

    Where the rewards run out before the task does, at a truncation or at the rollout's last
    step, V(s') stands in for the rest (Sutton and Barto 2018, section 7.1).
    """
    check_same_shape(reward=reward, next_value=next_value, terminated=terminated)
    runs_out = tf.concat([truncated[:-1], tf.ones_like(truncated[-1:])], axis=0)
    discount = gamma * (1 - terminated)
    return discounted_sum(reward + discount * runs_out * next_value, discount * (1 - runs_out))


def generalized_advantages(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: Tensor,
    gae_lambda: Tensor,
) -> Tensor:
    """A[t] = δ[t] + γ λ A[t + 1], where δ = r + γ V(s') − V(s) (Schulman et al. 2016).

    λ = 0 gives the one-step TD error, and λ = 1 the n-step return less V(s).
    """
    check_same_shape(reward=reward, value=value, next_value=next_value, terminated=terminated)
    td_error = reward + gamma * (1 - terminated) * next_value - value
    return discounted_sum(td_error, gamma * gae_lambda * (1 - terminated) * (1 - truncated))


def v_trace(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: Tensor,
    gae_lambda: Tensor,
    ratio: Tensor,
) -> Tensor:
    """A[t] = ρ[t] (δ[t] + γ λ A[t + 1]), where ρ = min(1, ratio) (Espeholt et al. 2018).

    These are advantages for steps that an older policy μ took, and `ratio` is π(a|s) / μ(a|s). A
    step that π would now seldom take counts for little, and so does all that followed from it.
    With the paper's two limits both at 1, as here, V + A is also its target for the value.
    """
    check_same_shape(reward=reward, value=value, next_value=next_value, ratio=ratio)
    td_error, rho = reward + gamma * (1 - terminated) * next_value - value, tf.minimum(ratio, 1.0)
    goes_on = (1 - terminated) * (1 - truncated)
    return discounted_sum(rho * td_error, rho * gamma * gae_lambda * goes_on)
