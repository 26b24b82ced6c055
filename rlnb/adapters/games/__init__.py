"""Games of turns, from PettingZoo or in tensors, and PettingZoo's teams."""
