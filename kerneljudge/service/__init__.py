"""The contest service. It never imports torch: an executor does all the judging.

An upload passes `intake` into the `queue`. The `dispatcher` hands it to the executor, and
`verdicts` decides what its author may see. Runs are only ever added: `scores` decides which of
them count, and `standings` ranks those. `reruns` are the organiser's rescores and finals.
`contest` holds these together, `web` serves them, and `admin` is the organiser's side.
"""
