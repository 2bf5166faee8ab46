"""`estoc bench`: checks cases and times them beside a peer. docs/performance.md gives the method."""
