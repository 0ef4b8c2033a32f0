"""Decision trees on binned features: CART, pruning, AdaBoost and its tuning."""
