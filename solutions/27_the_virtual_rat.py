def switch_cost(rule, hit):
    switched, later = rule[1:] != rule[:-1], hit[1:]
    return later[~switched].mean() - later[switched].mean()
