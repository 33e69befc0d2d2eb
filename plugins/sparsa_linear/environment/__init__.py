"""A linear system as the environment of the agent."""
