"""What an agent's verbs do: training, playing, saving and forking."""
