"""Stand-ins with the signatures of the tools that Plansmith replaces."""
