note small groups: "Set aside in segment 0: {count} of the customers, far from the rest and too few to be a segment. The {k} segments are made from everyone else. See --min-size."
