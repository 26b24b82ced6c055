"""Thompson sampling with a linear model (Agrawal and Goyal 2013), for contextual bandits.

It keeps LinUCB's regression, and reads it as a belief: the weights of each action are normal, with
the mean θ and the covariance σ² A⁻¹. Repeat:
    draw weights for each action from that belief
    take the action that is best by those weights
    see the reward, and update the regression as LinUCB does

So it takes each action as often as it believes that action to be the best. Drawn weights give a
reward that is normal too, with the deviation σ √(xᵀ A⁻¹ x). So it draws that one number instead.
"""

import rlnb
from rlnb.core import Random, Tensor


class LinearThompson(rlnb.LinUCB):
    """Takes each action with the chance that it is the best, by a linear model of each."""

    presets = "LinearThompson"

    def bonus(self, uncertainty: Tensor, random: Random) -> Tensor:
        return self.config.exploration_coef * uncertainty * random.normal(uncertainty.shape)
