"""The built-in actions, one algorithm to a file. `records` registers them."""
