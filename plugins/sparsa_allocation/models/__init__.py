"""Models of latency, demand and cost, which policies and learners share."""
