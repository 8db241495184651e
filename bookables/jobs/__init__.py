"""The scheduler loop, and the RQ workers that it feeds."""
