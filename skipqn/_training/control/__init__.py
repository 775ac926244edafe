"""How long a fit runs, how strong its prior is, and the checks on its chains."""
