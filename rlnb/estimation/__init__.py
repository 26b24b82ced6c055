"""`estimate`: what a policy would earn, judged from episodes that another policy played."""
