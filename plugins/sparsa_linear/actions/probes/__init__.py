"""Actions that predict a cost and change nothing."""
