"""Private: the kinds of simulated noise. Each module here is imported, and registers its own."""
