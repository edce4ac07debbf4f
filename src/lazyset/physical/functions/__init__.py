"""Running users' Python functions: calling them, collecting what they return, and deciding when they run."""
