"""The built-in learners. This module imports nothing, so that plugin discovery is fast."""

LEARNERS = {
    "hybrid": (
        "hybrid",
        "fit_hybrid",
        "A queueing model and a forecast, with weights learned by replay",
    ),
    "forecast": (
        "hybrid",
        "fit_without_search",
        "A queueing model and a forecast, with fixed weights",
    ),
    "sarsa": (
        "sarsa",
        "fit_sarsa",
        "Batch SARSA on Q(λ, n), or with a start-up time Q(λ, n_prev, n)",
    ),
}
"""The module, the fitting function and the summary of each learner, by name."""
