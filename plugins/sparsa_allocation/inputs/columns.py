"""Names of the feature columns that a policy receives. `Situation` documents each one."""

SLA_PARAMETERS = (
    "interval",
    "server_cost",
    "latency_target",
    "penalty",
    "outage_penalty",
    "startup",
)
READING_COLUMNS = ("time", "rate", "latency", "unserved", "ready", "pending", "customers")
ESTIMATE_COLUMNS = ("capacity", "service_rate", "think_time")
CURRENT_COLUMNS = ("app", *SLA_PARAMETERS, *READING_COLUMNS, *ESTIMATE_COLUMNS)

RATE_HISTORY_LENGTH = 120
LATENCY_HISTORY_LENGTH = 9
HISTORY_COLUMNS = (
    *(f"rate-{age}" for age in range(RATE_HISTORY_LENGTH)),
    *(f"{name}-{age}" for name in ("load", "latency") for age in range(LATENCY_HISTORY_LENGTH)),
)
