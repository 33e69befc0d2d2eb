"""The learners, the policies that they produce, and the built-in rewards."""
