"""The virtual rat: how networks, or real animals, switch between the Pro and Anti rules."""

from rlnb.lab.rat.activity import activity
from rlnb.lab.rat.sessions import measure
from rlnb.lab.rat.study import train
from rlnb.lab.rat.trials import Trials, plot_costs

__all__ = ["Trials", "activity", "measure", "plot_costs", "train"]
