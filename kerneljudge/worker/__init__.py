"""The hostile side: its loop, its sandbox and the pool that starts it."""
