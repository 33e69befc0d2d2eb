"""The collection of experience, and the fitting of a policy file to it."""
