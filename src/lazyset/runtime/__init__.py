"""Threads, worker processes and forks, and the scheduler that hands them tasks."""
