"""The compiled loops of the baselines and of logistic regression."""
