"""Error rates and confidence intervals."""
