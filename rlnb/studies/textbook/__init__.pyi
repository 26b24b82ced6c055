from .figures import baird as baird
from .figures import dyna_maze as dyna_maze
from .figures import lambda_walk as lambda_walk
from .figures import maximization_bias as maximization_bias
from .figures import mountain_car as mountain_car
from .figures import n_step_walk as n_step_walk
