"""The features and properties of a matrix that a few compiled passes over it can compute."""
