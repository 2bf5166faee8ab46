"""The cases that a command works on, and how they are read from workload tables and flags."""
