"""The benchmark cases, by job. Each takes a `BenchmarkContext` and returns `ResultRow`s."""
