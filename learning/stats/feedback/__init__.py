"""The mathematics of thumbs: decay, Beta posteriors, Thompson sampling, DPO and rules."""
