"""Checks cases and times them beside a peer, for `bench` and `tune`. docs/performance.md gives the method."""
