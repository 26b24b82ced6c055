"""Many runs at once: sweeps, comparisons and tuning."""
