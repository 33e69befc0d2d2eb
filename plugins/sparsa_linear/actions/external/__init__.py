"""Actions that appear when another solver library is installed."""
