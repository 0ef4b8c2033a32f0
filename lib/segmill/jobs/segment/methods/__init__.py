"""The clustering methods. Each module has a model class and a function that fits it."""
