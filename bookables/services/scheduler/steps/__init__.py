"""What a worker does for each kind of task.

A step reads what is wanted, looks at the host, and closes the difference. It may run twice, late,
or after a crash halfway. It never sleeps: it answers `Wait`, and is run again.

A step runs under the write lock, and yields for each call to its host. Its changes are committed
before the call is made, and it reads afresh after it.
"""
