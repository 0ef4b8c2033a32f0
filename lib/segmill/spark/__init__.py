"""The Spark session, and the engine that runs kernels over blocks of rows."""
