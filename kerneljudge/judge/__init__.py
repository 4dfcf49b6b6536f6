"""Trusted: runs a Job and gives a Result.

    caller -- judge --control socket-- supervisor -- init -- worker
                \\------- channel, host memory, GPU arena -------/

The judge loads the problem and holds the seeds, the private inputs, the checker and the clock.
Other processes can't read its memory. The supervisor and init (see `sandbox.supervisor`) build the
sandbox and run none of the submission. The worker has no capabilities, and is hostile from the
moment it imports the submission. It is sent pickles. It sends back only JSON and logs, both capped
in size, and the bytes of tensors.
"""
