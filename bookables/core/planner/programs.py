"""Small integer programs, and the solver for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# In CP-SAT's own unit of work, which does not depend on the machine or its load.
WORK_LIMIT = 0.12

Terms = list[tuple[int, int]]


@dataclass
class Program:
    """Variables are numbered from 0, and run from 0 to their `tops`."""

    tops: list[int] = field(default_factory=list)
    hints: dict[int, int] = field(default_factory=dict)
    # Each is (variable, factor) terms, whose sum lies between two bounds.
    rows: list[tuple[Terms, int, int]] = field(default_factory=list)
    # To be minimised. With none, any solution will do.
    costs: Terms = field(default_factory=list)

    def variable(self, top: int = 1) -> int:
        self.tops.append(top)
        return len(self.tops) - 1

    def at_most(self, terms: Terms, bound: int) -> None:
        if sum(self.tops[index] * factor for index, factor in terms if factor > 0) > bound:
            least = sum(self.tops[index] * factor for index, factor in terms if factor < 0)
            self.rows.append((terms, min(least, bound), bound))

    def exactly(self, terms: Terms, value: int) -> None:
        self.rows.append((terms, value, value))


Solver = Callable[[Program], Sequence[int] | None]


def cp_sat(program: Program) -> Sequence[int] | None:
    """The best solution found within the work limit. The same program gives the same one."""
    # Most processes never need it. `cp_model` would also import pandas, which takes 0.6 s.
    from ortools.sat.python import cp_model_helper as sat

    proto = sat.CpModelProto()
    for top in program.tops:
        proto.variables.add().domain.extend([0, top])
    for terms, least, most in program.rows:
        row = proto.constraints.add().linear
        row.vars.extend([index for index, _ in terms])
        row.coeffs.extend([factor for _, factor in terms])
        row.domain.extend([least, most])
    proto.solution_hint.vars.extend(list(program.hints))
    proto.solution_hint.values.extend(list(program.hints.values()))
    if program.costs:
        proto.objective.vars.extend([index for index, _ in program.costs])
        proto.objective.coeffs.extend([factor for _, factor in program.costs])
    options = sat.SatParameters()
    options.num_workers, options.max_deterministic_time = 1, WORK_LIMIT
    # On programs this small, these cost more time than they save.
    options.linearization_level = 1 if program.costs else 0
    options.cp_model_probing_level = options.symmetry_level = 0
    options.max_presolve_iterations = 1
    options.catch_sigint_signal = False
    solver = sat.SolveWrapper()
    solver.set_parameters(options)
    response = solver.solve(proto)  # type: ignore[no-untyped-call]
    if response.status not in (sat.CpSolverStatus.OPTIMAL, sat.CpSolverStatus.FEASIBLE):
        return None
    return list(response.solution)
