"""The state of one application, and the flowchart that the agent follows."""
