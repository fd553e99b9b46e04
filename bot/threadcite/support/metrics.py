"""Prometheus metrics. Labels are names from the settings, never user input."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)

QUESTIONS = Counter("threadcite_questions", "Questions sent to the queue.", ["chat", "agent"])
OUTCOMES = Counter("threadcite_outcomes", "How turns ended.", ["chat", "agent", "outcome"])
THROTTLED = Counter("threadcite_throttled", "Calls turned away for now.", ["service"])
TAKEOVERS = Counter("threadcite_takeovers", "Turns taken up after a wait or from another process.")
OPEN_TURNS = Gauge("threadcite_open_turns", "Turns that this process holds.")
QUEUE_WAIT = Histogram(
    "threadcite_queue_wait_seconds", "From a question to its run.", ["agent"], buckets=_SECONDS
)
AGENT_TIME = Histogram(
    "threadcite_agent_seconds", "From a run's start to its report.", ["agent"], buckets=_SECONDS
)
DELIVERY_TIME = Histogram(
    "threadcite_delivery_seconds", "From a report to its last post.", ["chat"], buckets=_SECONDS
)
