"""The benchmarks and the soak. docs/performance.md gives the method."""
