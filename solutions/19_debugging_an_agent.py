import rlnb


class MendedA2C(rlnb.A2C):
    def advantages(self, rollout, value, next_value):
        discount = self.config.gamma * (1 - rollout.terminated)
        return rollout.reward + discount * next_value - value
