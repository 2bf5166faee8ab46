"""`estoc bench`: checks products and times them beside a peer. docs/performance.md gives the method."""
