"""All that crosses the trust boundary between judge and worker."""
