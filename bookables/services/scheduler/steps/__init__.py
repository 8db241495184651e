"""The steps: the code that a worker runs for each kind of task.

A step reads from the database what should be true, compares it with the node, and fixes the
difference. It must be safe to run twice, late, or after a crash halfway through. It never sleeps:
it returns `Wait`, and is later run again from its top.

A step needs the write lock to change rows, but must not hold the lock during a slow call to a node.
So a step that calls a node is a generator, and uses `yield from` as other code uses `await`. In
`info = yield from step.read_domain()`, or `yield from call_host(Host.attach, ...)`:

- The step runs inside a `writing` block that the runner opened, up to the `yield`, which hands
  the call to the job.
- The runner commits what the step has changed so far, and releases the lock.
- The job makes the call on another thread.
- The runner opens a new `writing` block and resumes the step with the call's result, or raises
  the call's `HostError` at the `yield`.

So every `yield from` can be a commit, and anything in the database may have changed after it.
Pausing steps in this way lets one transaction serve many of them, as when a whole class starts at
once. `context` has what a step calls, `runner` resumes steps, and `bookables.jobs.job` makes the
calls.
"""
