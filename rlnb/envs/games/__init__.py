"""Games for two players, written in TensorFlow."""
