"""The benchmark. Run it through scripts/bench."""
