"""An agent's run and its loops, and what its verbs do: training, evaluating, saving, forking."""
