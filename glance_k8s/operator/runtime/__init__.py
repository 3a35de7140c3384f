"""Everything that talks to the cluster."""
