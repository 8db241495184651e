"""The background processes: the scheduler loop, and the RQ workers that run its jobs."""
