"""The database's tables and constraints, with one module for each subject.

Importing this package imports every module in it, so that SQLAlchemy knows all the tables.

Times are stored in UTC. Most come from the site's clock, which tests can move. Those that a comment
says are in *real time* come from the computer's own clock, because they measure how long a process
or a node has been quiet.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
