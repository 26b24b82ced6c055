def linear_value(weights, features):
    return weights @ features


def semi_gradient_step(weights, features, target, rate):
    return weights + rate * (target - weights @ features) * features
