"""The control loop: readings in, guarded server counts out."""
