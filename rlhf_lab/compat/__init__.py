"""Keeps programs, configs and run folders of earlier releases working. Old names live only here.

- `names`: the tables of what was renamed, moved or removed.
- `imports`: old modules, classes, methods, attributes and arguments.
- `bases`: what the base classes no longer have.
- `removed`: what has no successor, or one that is called differently.
- `retired`, `actions`, `votes`, `estimators`, `audit*`: old code that we no longer call.
- `readers`: the old readers of tables, which old runs on text preferences keep.
- `config`: old keys, in overrides, in users' files and in stored configs.
- `wiring`: parts that take their arguments by name, as release 0.1 handed them out.
- `checkpoints`, `caches`, `answers`, `exports`: stored state.
"""
