"""The trusted side: rounds, checks, statistics and verdicts.

    runner --POPCORN_FD-- judge --control socket-- keeper -- init -- worker
                            \\------- channel, host memory, GPU arena -------/

The judge loads the problem and holds the seeds, the private inputs, the checker and the clock. It
is not dumpable. The keeper and init (see `worker.keeper`) build the sandbox and run none of the
submission. The worker has no capabilities and is hostile from the moment it imports the
submission. It is sent pickles; from it come only capped JSON, capped logs and tensors' bytes.
"""
