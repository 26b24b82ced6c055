from .sessions import measure as measure
from .study import train as train
from .trials import Trials as Trials
from .trials import plot_costs as plot_costs
from .units import activity as activity
