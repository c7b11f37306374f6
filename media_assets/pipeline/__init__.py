"""The graph of nodes and the build planner."""
